"""Recalibration, decomposition, tests and bands."""

from tcal.calibration._by_feature import CalibrationByFeature, calibration_by
from tcal.calibration._decompose import Decomposition, decompose
from tcal.calibration._difference import (
    DominanceTest,
    MurphyDifference,
    dominance_test,
    murphy_difference,
)
from tcal.calibration._estimate import Estimate
from tcal.calibration._parts import (
    DecompositionIntervals,
    MurphyDecomposition,
    decomposition_intervals,
    murphy_decomposition,
)
from tcal.calibration._recalibrate import Recalibration, recalibrate
from tcal.calibration._reliability import Reliability, reliability
from tcal.calibration._score_test import ScoreTest, determination, score_test, skill_score
from tcal.calibration._test import CalibrationTest, calibration_test
from tcal.calibration._witness import Witness

__all__ = [
    "CalibrationByFeature",
    "CalibrationTest",
    "Decomposition",
    "DecompositionIntervals",
    "DominanceTest",
    "Estimate",
    "MurphyDecomposition",
    "MurphyDifference",
    "Recalibration",
    "Reliability",
    "ScoreTest",
    "Witness",
    "calibration_by",
    "calibration_test",
    "decompose",
    "decomposition_intervals",
    "determination",
    "dominance_test",
    "murphy_decomposition",
    "murphy_difference",
    "recalibrate",
    "reliability",
    "score_test",
    "skill_score",
]
