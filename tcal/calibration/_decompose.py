"""score = miscalibration − discrimination + uncertainty.

With S the mean loss, ẑ the recalibrated predictions and r the functional of all outcomes:
MCB = S(z) − S(ẑ), DSC = S(r) − S(ẑ) and UNC = S(r).
"""

from collections.abc import Iterable
from functools import cached_property

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Partitions, Rows, check_rows, resolution_for
from tcal._engine import (
    DROWNED,
    Loss,
    LossLike,
    SortedRows,
    as_loss,
    bind,
    bind_loss,
    check_loss,
    functional_value,
)
from tcal._results import Table, Tabular, about_the_proviso
from tcal.calibration._partitioned_decomposition import partitioned_scores
from tcal.core import Array, InputError, domain_of


@attrs.frozen(eq=False, repr=False)
class Decomposition(Tabular):
    """The parts of a score, none negative. `resolution` is None unless z was put in bins."""

    score: float
    miscalibration: float
    discrimination: float
    uncertainty: float
    loss: Loss
    resolution: int | None
    _sorted: SortedRows | None

    @classmethod
    def _of(
        cls, scores: Iterable[float], loss: Loss, resolution: int | None, rows: SortedRows | None
    ) -> "Decomposition":
        score, recalibrated, uncertainty = map(float, scores)
        if not np.isfinite(uncertainty):
            raise InputError(
                "Even the best constant has an infinite loss on these outcomes, so the score has "
                "no decomposition. Rescale y if it overflows, or choose a measure with less mass."
            )
        # The best fit is no worse than these two, so only rounding or bins can put it above them.
        recalibrated = min(recalibrated, score, uncertainty)
        parts = (score, score - recalibrated, uncertainty - recalibrated, uncertainty)
        return cls(*parts, loss, resolution, rows)

    @property
    def _rows(self) -> SortedRows:
        if self._sorted is None:
            raise _refusal("the shift needs all rows in memory, and these are partitioned")
        return self._sorted

    @property
    def determination(self) -> float:
        """R* = (DSC − MCB)/UNC, which is R² for the squared error. NaN if y has no uncertainty."""
        gain = self.discrimination - self.miscalibration
        return gain / self.uncertainty if self.uncertainty > 0 else np.nan

    @cached_property
    def shift(self) -> float:
        """The smallest constant that, added to the predictions, makes mean V cross zero."""
        rows = self._rows
        bound = bind(self.loss.functional, rows.y).shifted(rows.z)
        allowed, room = domain_of(self.loss.functional), bound.domain
        lower, upper = (functional_value(bound, rows.weights, upper=u) for u in (False, True))
        shift = min(max(0.0, lower), upper)
        if (shift == room.lower and rows.mean(bound.at(shift)) > 0) or (
            shift == room.upper and rows.mean(bound.at(shift, right=True)) < 0
        ):
            raise _refusal(f"no shift within the domain {allowed} makes mean V cross zero")
        return shift

    @cached_property
    def unconditional(self) -> float:
        """The part of the miscalibration that the constant `shift` removes."""
        return self._gain(self._rows.z, self._shifted)

    @cached_property
    def conditional(self) -> float:
        """The part of the miscalibration that is left after the constant `shift`."""
        return self._gain(self._shifted, self._rows.recalibrated(self.loss.functional))

    def _gain(self, before: Array, after: Array) -> float:
        return max(self._rows.mean(bind_loss(self.loss, self._rows.y).excess(before, after)), 0.0)

    @cached_property
    def _shifted(self) -> Array:
        rows, domain = self._rows, self.loss.domain
        shifted = rows.z + self.shift
        if domain.excludes(shifted[[0, -1]]).any():
            raise _refusal(
                f"the shift {self.shift:.4g} takes predictions out of the domain {domain}"
            )
        score = bind_loss(self.loss, rows.y).mean(shifted, rows.weights)
        if np.isinf(score):
            raise _refusal(f"the loss is infinite after the shift {self.shift:.4g}")
        if score > self.score * (1 + 1e-9):
            raise _refusal(
                f"the shift {self.shift:.4g} raises the loss from {self.score:.5g} to {score:.5g}"
            )
        return shifted

    def table(self) -> Table:
        parts = ("score", "miscalibration", "discrimination", "uncertainty")
        binned = [
            f"At a resolution of {self.resolution} bins of the predictions, which can only "
            "understate miscalibration and discrimination."
        ]
        columns = {part: [getattr(self, part)] for part in parts}
        notes = binned if self.resolution else []
        return Table(columns, notes=notes + about_the_proviso(self.loss.functional))


def decompose(
    y: ArrayLike,
    z: ArrayLike,
    loss: LossLike,
    *,
    weights: ArrayLike | None = None,
    resolution: int | None = None,
) -> Decomposition:
    """Split the mean loss (Gneiting and Resin, "Regression diagnostics meets forecast evaluation").

    `decomposition_intervals` adds intervals, and `murphy_decomposition` splits each threshold.

    Args:
        y: The outcomes.
        z: The predictions.
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        weights: Case weights.
        resolution: The number of bins of z on which a Dask collection is recalibrated, 512 by
            default.

    Returns:
        The `.score`, which is `.miscalibration` − `.discrimination` + `.uncertainty`.

    >>> decompose([0, 0], [1, 2], "poisson").miscalibration
    3.0
    """
    loss = as_loss(loss)
    if bins := resolution_for(resolution, y, z, weights):
        scores = partitioned_scores(loss, Partitions.of(y, z, weights), bins)
        return Decomposition._of(scores, loss, bins, None)
    rows = check_rows(y, {"z": z}, weights=weights)
    check_loss(loss, rows, "z")
    return decompose_of(loss, rows, rows["z"])


def decompose_of(loss: Loss, rows: Rows, z: Array) -> Decomposition:
    """The decomposition of checked predictions."""
    ordered = SortedRows.of(rows, z)
    bound = bind_loss(loss, ordered.y)
    level = functional_value(bound.bound, ordered.weights)
    rivals = (ordered.z, ordered.recalibrated(loss.functional), np.broadcast_to(level, len(z)))
    scores = [bound.mean(predictions, ordered.weights) for predictions in rivals]
    parts = Decomposition._of(scores, loss, None, ordered)
    if min(parts.miscalibration, parts.discrimination) > DROWNED * parts.uncertainty:
        return parts
    # A far outcome adds the same huge loss to all three scores, so take the differences by row.
    own, constant = (parts._gain(each, rivals[1]) for each in rivals[::2])
    return attrs.evolve(parts, miscalibration=own, discrimination=constant)


def _refusal(reason: str) -> InputError:
    return InputError(
        f"The miscalibration has no unconditional and conditional parts here: {reason}. "
        "Use .miscalibration as a whole."
    )
