"""Which rows each fit learns from, and which it scores."""

from itertools import pairwise
from typing import Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Rows, check_rows, first_column, group_codes
from tcal._numerics import as_generator
from tcal.core import Array, Indices, InputError, Seed, as_count
from tcal.semiparametric._default import Covariates

Method: TypeAlias = Literal["online", "one-step", "smooth", "plugin"]
Folds: TypeAlias = int | ArrayLike | None

LEAST_ROWS = 10
_BURN_IN = 0.15
_BATCHES = 8
_FOLDS = 5
_PROBE_ROWS = 2000
_NONE = np.empty(0, dtype=np.intp)


@attrs.frozen(eq=False)
class Split:
    """One fit learns from `train` and scores `test`, which are places in an order of the rows.

    An online fit also predicts some `past` rows, which set its weight, and some `future` rows that
    no fit learns from, on which the fits are compared.
    """

    train: Indices
    test: Indices
    past: Indices = _NONE
    future: Indices = _NONE

    @property
    def predicted(self) -> Indices:
        return np.concatenate([self.test, self.past, self.future])

    def parts(self, values: Array) -> tuple[Array, Array, Array]:
        """Values at `predicted`, as those of the test, past and future rows."""
        first, second = len(self.test), len(self.test) + len(self.past)
        return values[:first], values[first:second], values[second:]


def shuffled(rows: Rows, rng: Seed) -> Covariates:
    """X with a random order of its rows.

    The outcomes enter even a given seed, since one fixed shuffle gives every sorted file the same
    bias. They enter standardised and rounded, so that units and origin do not change the shuffle.
    """
    X, y = rows.others["X"], first_column(rows.y)
    if len(y) < LEAST_ROWS:
        raise InputError(f"Learning needs at least {LEAST_ROWS} rows, but y has {len(y)}.")
    if (size := np.abs(y).max()) and not 1e-140 < size < 1e140:
        raise InputError(f"y is of size {size:.0e}, whose variance no float holds. Rescale it.")
    # The irrational factor keeps round numbers from the boundaries of the rounding.
    pattern = np.rint((y - y.min()) / (np.ptp(y) or 1) * (np.pi * 1000))
    seeds = [each.integers(2**63) for each in (as_generator(rng), as_generator(None, pattern))]
    generator = np.random.default_rng(seeds)
    return Covariates(X, generator.permutation(len(y)), int(generator.integers(2**31)))


def make_splits(
    method: Method, shuffle: Indices, folds: Folds, y: ArrayLike
) -> tuple[Indices, list[Split]]:
    """An order of the rows, and the method's splits of it.

    Data put in that order once are then read in sequence by every fit, which is several times
    faster than at random. `y` is as the user gave it, for its index to be checked.
    """
    order, places = shuffle, np.arange(len(shuffle))
    labelled = np.ndim(folds) > 0  # type: ignore[arg-type]
    if method == "plugin":
        if folds is not None:
            raise InputError("The method 'plugin' fits once, on all rows. Leave out folds.")
        return places, [Split(places, places)]
    # Each fold holds its own list of all the rows.
    most = max(10**8 // len(places), 20)
    if method == "online":
        if labelled:
            raise InputError("Fold labels need a cross-fitted method, such as 'one-step'.")
        batches = _BATCHES if folds is None else as_count("folds", folds, 2, most)
        return order, _online(places, batches)
    if labelled:
        labels = group_codes("folds", check_rows(y, untouched={"folds": folds}).others["folds"])[0]
        if labels.min() < 0 or labels.max() == 0:
            raise InputError("folds must give every row a label, and hold at least two labels.")
        as_count("The number of labels in folds", labels.max() + 1, most=most)
        # Given folds keep the given row order too, as other libraries' do.
        order = places
    else:
        labels = places % (_FOLDS if folds is None else as_count("folds", folds, 2, most))
    held_out = (labels == label for label in range(labels.max() + 1))
    return order, [Split(places[~fold], places[fold]) for fold in held_out]


def require_method(method: str, allowed: tuple[Method, ...]) -> None:
    if method not in allowed:
        raise InputError(f"method must be one of {', '.join(map(repr, allowed))}, not {method!r}.")


def _online(places: Indices, batches: int) -> list[Split]:
    edges = np.unique(np.linspace(_BURN_IN * len(places), len(places), batches + 1).round())
    ends = edges.astype(int).tolist()
    future = places[ends[-2] :][:_PROBE_ROWS]
    return [
        Split(places[:start], places[start:stop], places[: min(start, _PROBE_ROWS)], future)
        for start, stop in pairwise(ends)
    ]
