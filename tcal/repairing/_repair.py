"""Learning a repair, and measuring its gain on rows that it has not seen."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, OutcomesLike, Rows, as_given, check_rows, has_columns
from tcal._engine import BoundLoss, LossLike, as_loss, check_loss
from tcal._inference import ONE_UNIT, means_of, out_of_sample
from tcal._maps import Equation, SmoothMap, learn_map, link_for
from tcal._results import Estimate
from tcal.core import Array, Indices, InputError, Seed, as_number
from tcal.repairing._boosting import boost
from tcal.repairing._changes import Changes
from tcal.repairing._features import Feature, named_features, typed
from tcal.repairing._folds import folds_of
from tcal.repairing._lightgbm import Binned
from tcal.repairing._result import Repair
from tcal.repairing._trees import Columns, Tree, sum_of

_FOLDS, _FOLDS_OF_TREES = 5, 3


def repair(
    y: ArrayLike,
    z: ArrayLike,
    loss: LossLike,
    X: Any = None,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    outcomes: OutcomesLike | None = None,
    confidence: float = 0.95,
    rng: Seed = None,
) -> Repair:
    """Learn a map that mends new predictions, from predictions z that were made without y.

    Without X the map is smooth and increasing, and changes z only as far as the data support.
    Mended predictions lie strictly inside the domain of `loss` and the values that y can take.

    Args:
        y: The outcomes.
        z: The predictions.
        loss: A name such as "poisson", a `Loss`, or a functional for its default loss.
        X: A table of numbers, categories and dates that may have gaps. Boosted trees then also mend
            what depends on these features, which needs the `boosting` extra.
        weights: Case weights, or the exposures of rates.
        dependence: `Serial(...)` or `Clustered(...)`. The folds keep together the rows that it
            links.
        outcomes: The values that y can take: "binary", "non-negative", "real" or a pair of bounds.
            By default, the first of these that fits y.
        confidence: The level of the gain's interval.
        rng: A seed for the folds.

    Returns:
        The map, to call as `mended(z)` or `mended(z, X)`. Its `.gain` is the fall of the mean loss
        on held-out rows.

    >>> generator = np.random.default_rng(0)
    >>> z = generator.uniform(1, 3, 5000)
    >>> mended = repair(generator.poisson(2 * z), z, "poisson")
    >>> mended([1.5, 2.5]).round(1), mended.gain.interval[0] > 0
    (array([3., 5.]), True)
    """
    confidence = as_number("confidence", confidence, 0, 1)
    given, named = ({}, False) if X is None else named_features(X, y)
    untouched = {f"X[{name!r}]": values for name, values in given.items()}
    rows = check_rows(y, {"z": z}, untouched=untouched, weights=weights, dependence=dependence)
    if len(rows) < 2:
        raise InputError("A repair needs at least two rows with weight, but there is one.")
    rows = rows.declaring(outcomes)
    bound = check_loss(as_loss(loss), rows, "z")
    bound = attrs.evolve(bound, bound=bound.bound.probed)
    features, ordered, columns = _read(rows, list(given))

    whole = learn_map(rows, bound, link_for(rows, bound))
    scores = bound.bound.at(whole(rows["z"]))
    folds = folds_of(rows, scores, _FOLDS_OF_TREES if features else _FOLDS, rng)
    maps = [_without(rows, bound, whole, folds == fold) for fold in range(folds.max() + 1)]
    held_out = np.empty(len(rows))
    for fold, own in enumerate(maps):
        held_out[folds == fold] = own.predictor(rows["z"][folds == fold])
    trees: list[Tree] = []
    if features:
        binned = Binned.of([*features, Feature("z", "number")], [*ordered, True], columns)
        trees, held_out = _with_trees(rows, bound, binned, columns, folds, [whole, *maps], held_out)
    mended = whole.unless_moved(rows["z"], held_out)
    gain = _gain(rows, bound, mended, confidence)
    changes = Changes.of(rows, bound, trees, columns)
    width = as_given(rows.y).shape[1] if has_columns(rows.y) else 0
    return Repair(gain, loss, width, whole, features, named, trees, changes)


def _read(rows: Rows, names: list[str]) -> tuple[list[Feature], list[bool], Columns]:
    features, ordered, columns = [], [], []
    for name, values in zip(names, rows.others.values(), strict=True):
        column = typed(name, values).take(rows.kept)
        features.append(feature := Feature.of(name, column))
        # Levels have a scale only if none was left out.
        whole = feature.kind != "level" or len(feature.levels) == len(column.labels)
        ordered.append(column.ordered and whole)
        columns.append(feature.values(column))
    return features, ordered, [*columns, rows["z"]]


def _without(rows: Rows, bound: BoundLoss, whole: SmoothMap, held: Any) -> SmoothMap:
    learnt = np.flatnonzero(~held)
    return learn_map(rows.take(learnt), bound.take(learnt), whole.link)


def _with_trees(
    rows: Rows,
    bound: BoundLoss,
    binned: Binned,
    columns: Columns,
    folds: Indices,
    maps: list[SmoothMap],
    held_out: Array,
) -> tuple[list[Tree], Array]:
    """The trees for the first of `maps`, and the predictors of rows that the others did not see."""
    whole, *others = maps
    equation = Equation.of(rows, bound, whole.link, whole.predictor(rows["z"]))
    boosted = boost(equation, binned, folds, [each.predictor(rows["z"]) for each in others])
    mended, trees = held_out.copy(), boosted.trees
    for fold, own in enumerate(boosted.by_fold):
        held = np.flatnonzero(folds == fold)
        mended[held] += sum_of(own, columns, held)
    # The best of many lengths always gains a little, and a few events can fake much.
    gains = bound.excess(*(whole.unless_moved(rows["z"], each) for each in (held_out, mended)))
    if not trees or (found := means_of(rows, gains)).values <= found.errors:
        return [], held_out
    if equation.step is not None:
        trees = [*trees, Tree((), np.array([equation.step.shift(mended, rows.weights)]))]
    return trees, mended


def _gain(rows: Rows, bound: BoundLoss, mended: Array, confidence: float) -> Estimate:
    name, assumptions = "gain", out_of_sample(rows, bound.loss.functional)
    gains = bound.excess(rows["z"], mended)
    if not np.isfinite(gains).all():
        why = "some predictions had an infinite loss before the repair"
        return Estimate(name, np.inf, (-np.inf, np.inf), confidence, assumptions, why)
    found = means_of(rows, gains)
    reason = None if np.isfinite(found.errors).all() else ONE_UNIT
    value, interval = found.values.item(), found.interval(confidence)
    return Estimate(name, value, interval, confidence, assumptions, reason)
