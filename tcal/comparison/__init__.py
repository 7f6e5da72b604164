"""Which forecast is better: score tests, Murphy differences and tables of many models."""

from tcal.comparison._across_levels import lacks_order, levels_by_group
from tcal.comparison._columns import Column, Columns
from tcal.comparison._compare import compare
from tcal.comparison._contest import Part
from tcal.comparison._inputs import Losses
from tcal.comparison._keys import Key, combine, describe, split
from tcal.comparison._leaderboard import Comparison
from tcal.comparison._murphy_difference import (
    DominanceTest,
    MurphyDifference,
    dominance_test,
    murphy_difference,
    murphy_difference_of,
)
from tcal.comparison._notes import (
    SERIAL_LEVEL,
    about_serial_correlation,
    about_the_columns,
    about_the_data,
    about_the_failure,
    groups_in,
)
from tcal.comparison._relative_scores import relative_scores
from tcal.comparison._score_test import ScoreTest, score_test
from tcal.comparison._skill import determination, skill_score
from tcal.comparison._standings import Group, Standing, serial_correlation

__all__ = [
    "SERIAL_LEVEL",
    "Column",
    "Columns",
    "Comparison",
    "DominanceTest",
    "Group",
    "Key",
    "Losses",
    "MurphyDifference",
    "Part",
    "ScoreTest",
    "Standing",
    "about_serial_correlation",
    "about_the_columns",
    "about_the_data",
    "about_the_failure",
    "combine",
    "compare",
    "describe",
    "determination",
    "dominance_test",
    "groups_in",
    "lacks_order",
    "levels_by_group",
    "murphy_difference",
    "murphy_difference_of",
    "relative_scores",
    "score_test",
    "serial_correlation",
    "skill_score",
    "split",
]
