"""One working variance for several groups of rows, so that each borrows from the others."""

from collections.abc import Sequence
from itertools import pairwise

import attrs
import numpy as np

from tcal._data import Rows
from tcal._inference._cells import Cells
from tcal._inference._evidence import Evidence
from tcal._inference._spread import group_levels, row_spread
from tcal._inference._totals import Totals
from tcal._inference._working import Spread
from tcal.core import Array, IdentificationFunction


@attrs.frozen(eq=False)
class Pooled:
    """One group's scores and their spread, in the order of its rows."""

    evidence: Evidence
    spread: Spread


def pool(
    functional: IdentificationFunction, rows: Rows, z: Array, sizes: Sequence[int]
) -> list[Pooled]:
    """For groups of these `sizes`, whose rows follow each other."""
    groups = Cells(np.arange(len(z)), np.append(0, np.cumsum(sizes)))
    evidence = Evidence.of(
        functional, rows.y, z, rows.weights, slack=rows.tie_slack(z), outcomes=rows.outcomes
    )
    totals = Totals.of(evidence, groups)
    spread = row_spread(evidence, z, groups, totals)
    factors, freedom = group_levels(spread.summed(groups), totals)
    spread = spread.scaled(np.repeat(factors, groups.sizes))
    parts = (groups.order[start:stop] for start, stop in pairwise(groups.edges))
    return [
        Pooled(evidence.in_order(part), attrs.evolve(spread.take(part), freedom=own))
        for part, own in zip(parts, freedom.tolist(), strict=True)
    ]
