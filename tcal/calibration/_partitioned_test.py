"""The calibration test for Dask collections.

One pass finds bins of z and a second fills them. A third measures the variance unless it is known,
and a last one the errors if the test rejects.
"""

from functools import partial

import attrs
import numpy as np

from tcal._data import Outcomes, OutcomesLike, Partitions, Rows
from tcal._engine import SortedRows, bind, check_functional
from tcal._inference import (
    OUT_OF_SAMPLE,
    Cells,
    Contrasts,
    Evidence,
    Moments,
    Totals,
    cell_count,
    cell_spread,
    merged_edges,
    moments_of,
    scan,
    slopes_of_mean,
)
from tcal._numerics import Sketch, ratio
from tcal._results import NOTABLE
from tcal.calibration._failures import Curve, Span, failing_spans
from tcal.calibration._verdict import CalibrationTest, blind_directions
from tcal.core import Array, IdentificationFunction, Seed


def partitioned_test(
    functional: IdentificationFunction,
    partitions: Partitions,
    outcomes: OutcomesLike | None,
    resolution: int,
    rng: Seed,
) -> CalibrationTest:
    survey, partitions = partitions.survey(partial(_Survey.of, functional, outcomes))
    tops = survey.sketch.values
    if len(tops) > resolution:
        tops = np.unique(survey.sketch.sample(resolution + 1)[1:])
    binned = partitions.reduce(partial(_Binned.of, functional, survey, tops[:-1]))
    held = np.flatnonzero(binned.sums[0])
    fine = Totals(*binned.sums[:, held])
    bins = np.append(0, np.cumsum(fine.rows)).astype(np.intp)
    sums = (each * (survey.unit / fine.w.sum()) for each in (fine.left, fine.right))
    curve = Curve(bins, binned.lowest[held], binned.highest[held], *sums)

    edges = merged_edges(bins, cell_count(int(bins[-1])))
    starts = np.searchsorted(bins, edges[:-1])
    totals = fine.merged(starts)
    moments = partial(_moments, functional, survey, curve.highest[starts[1:] - 1], totals)
    spread = cell_spread(totals, lambda: Moments(*partitions.reduce(moments)))
    found = scan(totals, spread, Contrasts.along(totals.rows), rng=rng)
    spans, errors = failing_spans(found, edges, curve), []
    if spans and found.pvalue <= NOTABLE:
        errors = ratio(*partitions.reduce(partial(_sums_and_slopes, functional, spans))).tolist()
    stated = ["rows are independent", survey.assumption, f"and {OUT_OF_SAMPLE}"]
    return CalibrationTest(
        functional,
        found.statistic,
        found.pvalue,
        blind_directions(found.blind),
        ", ".join(filter(None, stated)),
        survey.assumption,
        resolution,
        curve,
        spans,
        errors,
    )


@attrs.frozen(eq=False)
class _Survey:
    """What the partitions must agree on before their sums can add up."""

    sketch: Sketch
    outcomes: Outcomes
    unit: float
    assumption: str

    @classmethod
    def of(
        cls, functional: IdentificationFunction, outcomes: OutcomesLike | None, rows: Rows
    ) -> "_Survey":
        check_functional(functional, rows := rows.declaring(outcomes), "z")
        evidence = Evidence.of(functional, rows.y, rows["z"], None, outcomes=rows.outcomes)
        return cls(Sketch.of(rows["z"]), rows.outcomes, evidence.unit, evidence.assumption)

    def __add__(self, other: "_Survey") -> "_Survey":
        outcomes = self.outcomes if self.outcomes == other.outcomes else Outcomes()
        assumption = self.assumption * (self.assumption == other.assumption)
        return _Survey(self.sketch + other.sketch, outcomes, max(self.unit, other.unit), assumption)

    def __mul__(self, factor: float) -> "_Survey":
        return self

    def cut(
        self, functional: IdentificationFunction, tops: Array, rows: Rows
    ) -> tuple[Evidence, Cells, Array]:
        """A partition's scores in order, its cells up to each of `tops`, and its predictions."""
        ordered = SortedRows.of(rows, rows["z"])
        edges = np.r_[0, np.searchsorted(ordered.z, tops, "right"), len(rows)]
        evidence = Evidence.of(
            functional,
            ordered.y,
            ordered.z,
            ordered.weights,
            slack=rows.tie_slack(ordered.z),
            outcomes=self.outcomes,
        )
        return evidence.in_unit(self.unit), Cells(ordered.order, edges), ordered.z


@attrs.frozen(eq=False)
class _Binned:
    sums: Array
    lowest: Array
    highest: Array

    @classmethod
    def of(
        cls, functional: IdentificationFunction, survey: _Survey, tops: Array, rows: Rows
    ) -> "_Binned":
        evidence, cells, z = survey.cut(functional, tops, rows)
        held = cells.sizes > 0
        lowest = np.where(held, z.take(cells.edges[:-1], mode="clip"), np.inf)
        highest = np.where(held, z[cells.edges[1:] - 1], -np.inf)
        return cls(np.array(Totals.of(evidence, cells)), lowest, highest)

    def __add__(self, other: "_Binned") -> "_Binned":
        lowest = np.minimum(self.lowest, other.lowest)
        return _Binned(self.sums + other.sums, lowest, np.maximum(self.highest, other.highest))

    def __mul__(self, factor: float) -> "_Binned":
        return self  # the survey has put all weights on one scale


def _moments(
    functional: IdentificationFunction, survey: _Survey, tops: Array, totals: Totals, rows: Rows
) -> Array:
    evidence, cells, _ = survey.cut(functional, tops, rows)
    return np.array(moments_of(evidence, cells, totals))


def _sums_and_slopes(functional: IdentificationFunction, spans: list[Span], rows: Rows) -> Array:
    """For one Newton step towards each span's error, which is exact where V is linear."""
    bound, z = bind(functional, rows.y), rows["z"]
    terms = np.array(
        [rows.weighted(bound.at(z)), rows.weighted(slopes_of_mean(bound, z, rows.weights))]
    )
    masks = ((low <= z) & (z <= high) for _, _, (low, high), _ in spans)
    return np.array([terms[:, mask].sum(axis=1) for mask in masks]).T
