"""From a user's model, bounds and start to a risk with a point inside its domain."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Rows, as_floats, entries_by_name
from tcal._engine import Loss, check_loss, predictions
from tcal._numerics import SQUARABLE, DenseDesign, SparseColumns
from tcal.core import (
    MOST_PARAMETERS,
    Array,
    Bounds,
    HasBounds,
    HasParameterNames,
    InputError,
    Mask,
    Model,
    Penalty,
    as_count,
    declares_design,
    has,
)
from tcal.fitting._blocks import rescaled, unchanged, with_dummies
from tcal.fitting._penalties import penalised_parameters, weights_for
from tcal.fitting._predictor import (
    GeneralPredictor,
    LinearPredictor,
    Predictor,
    standardised,
    standardised_by_sample,
)
from tcal.fitting._risk import Risk
from tcal.fitting._terms import Terms

_LEVEL_ROWS = 2048
_SHOWN_ROWS = 8
_PROBE_SIZES = np.array([1, -1, 1e-9, -1e-9, 1e30, -1e30, 1e3, -1e3])
_Range: TypeAlias = tuple[float | None, float | None]
BoundsLike: TypeAlias = (
    tuple[ArrayLike | None, ArrayLike | None] | list[_Range] | Mapping[str, _Range]
)
"""A tuple (lower, upper), a list with one (low, high) a parameter, or such pairs by name."""


def set_up(
    model: Model,
    rows: Rows,
    loss: Loss,
    start: ArrayLike | None,
    bounds: BoundsLike | None,
    columns: Sequence[str] | None,
    penalty: Penalty | None = None,
) -> tuple[Risk, Array, Bounds, tuple[str, ...]]:
    """The risk, and in the model's own terms the start, the bounds and the names."""
    whole: Array | SparseColumns = rows["X"]
    X = whole.dense(slice(_SHOWN_ROWS)) if isinstance(whole, SparseColumns) else whole
    offset = rows.columns.get("offset")
    link = model.inverse_link if declares_design(model) else None
    own_rows = attrs.evolve(rows, y=rows.y.copy(), columns={})
    # A regression leaves its starting level at once, so a sample will do for that.
    stride = len(rows) // _LEVEL_ROWS + 1 if declares_design(model) and X.shape[1:] > (1,) else 1
    terms = Terms.of(check_loss(loss, own_rows), rows.weights, link, stride)
    if link is None and not 1 / SQUARABLE < (spread := terms.loss.bound.spread) < SQUARABLE:
        raise InputError(
            f"y typically varies by {spread:.1g}, and a fit needs between {1 / SQUARABLE:g} and "
            f"{SQUARABLE:g}. Change its units."
        )
    shares = None if rows.weights is None else rows.weights / rows.weights.sum()

    first = _as_params("The model's initial parameters", model.initial(X, terms.level), None)
    as_count("The number of parameters", len(first), most=MOST_PARAMETERS)
    names = parameter_names(model, X, columns, len(first))
    if start is not None:
        first = _as_params("start", entries_by_name("start", start, names), len(first))
    elif offset is not None and getattr(model, "intercept", False):
        first[0] -= rows.mean(offset)
    box = _as_bounds(bounds, names)
    if has(model, HasBounds):
        own = _as_bounds(tuple(model.bounds(X)), names)  # type: ignore[arg-type]
        box = np.maximum(box[0], own[0]), np.minimum(box[1], own[1])
    if (empty := ~(box[0] <= box[1]) | (box[0] == np.inf) | (box[1] == -np.inf)).any():
        index = int(np.argmax(empty))
        raise InputError(
            f"The bounds of {names[index]} are [{box[0][index]:g}, {box[1][index]:g}], which holds "
            "no value. Pass bounds=(lower, upper)."
        )

    # Weights shape a curved loss, but would only stretch the rows of a linear programme.
    scaling = None if terms.jumps else shares
    penalised = None if penalty is None else penalised_parameters(model, names)
    if isinstance(whole, SparseColumns):
        ones, numbers = len(names) - whole.shape[1], whole.stored.numbers.dense()
        places = np.append(np.arange(ones), ones + whole.places)
        dense = places[: ones + numbers.shape[1]]
        held = None if penalised is None else penalised[dense]
        part = _dense_predictor(
            model, numbers, (box[0][dense], box[1][dense]), scaling, terms, held
        )
        assert isinstance(part, LinearPredictor)
        predictor: Predictor = with_dummies(
            part, whole.stored, places, box, scaling, terms.unit, drop=penalty is None
        )
    else:
        predictor = _dense_predictor(model, X, box, scaling, terms, penalised)
    if offset is not None:
        predictor = attrs.evolve(predictor, offset=offset.copy())
    weights = None
    if penalty is not None and penalised is not None:
        weights = weights_for(penalty, penalised, predictor)
    risk = Risk(predictor, terms, shares, weights)
    return risk, _inside_domain(risk, first.clip(*box)), box, names


def as_given(model: Model, X: Array | SparseColumns, box: Bounds) -> LinearPredictor | None:
    """A linear model in its own parameters."""
    link = model.inverse_link if declares_design(model) else None
    if isinstance(X, SparseColumns):
        return unchanged(X.in_order(ones=len(box[0]) - X.shape[1]), link, box)
    design = _design_of(model, X, box)
    return None if design is None else unchanged(DenseDesign(design.T), link, box)


def _dense_predictor(
    model: Model, X: Array, box: Bounds, shares: Array | None, terms: Terms, penalised: Mask | None
) -> Predictor:
    plain = penalised is None and len(box[0]) > 0
    if plain and declares_design(model):
        quick = standardised_by_sample(model, X, box, shares, terms.unit)
        if quick is not None:
            return quick
    if (design := _design_of(model, X, box)) is None:
        return GeneralPredictor(model, np.array(X), box)
    if plain:
        return standardised(design, terms.link, box, shares, terms.unit)
    spared = np.empty(0, dtype=bool) if penalised is None else ~penalised
    return rescaled(design, terms.link, box, shares, terms.unit, spared)


def _design_of(model: Model, X: Array, box: Bounds) -> Array | None:
    """The declared design, or that of an unbounded model which proves linear when probed."""
    shape = X.shape[0], len(box[0])
    if declares_design(model):
        design = np.asarray(model.design(X), dtype=float)
        if design.shape != shape:
            raise InputError(f"The model's design must have shape {shape}, not {design.shape}.")
        return design
    if np.isfinite(box).any():
        return None
    generic = np.random.default_rng(0).uniform(0.5, 1, (len(_PROBE_SIZES), shape[1]))
    with np.errstate(all="ignore"):
        if not np.array_equal(
            2 * predictions(model, generic[0], X), predictions(model, 2 * generic[0], X)
        ):
            return None
        design = np.array([predictions(model, unit, X) for unit in np.eye(shape[1])]).T
        sizes = np.abs(design)
        for index, params in enumerate(generic * _PROBE_SIZES[:, None]):
            params = (
                params
                / np.maximum(sizes.max(axis=0), 1e-100)
                * (-1.0) ** (np.arange(shape[1]) * (index // 2))
            )
            error = np.abs(predictions(model, params, X) - design @ params)
            if not np.all(error <= 1e-13 * (sizes @ np.abs(params))):
                return None
    return design


def parameter_names(
    model: Model, X: Array, columns: Sequence[str] | None, count: int
) -> tuple[str, ...]:
    if not has(model, HasParameterNames):
        return tuple(f"b{index}" for index in range(count))
    if columns is None:
        columns = ["x"] if X.ndim == 1 else [f"x{index}" for index in range(X.shape[1])]
    names = tuple(model.parameter_names(columns))
    if len(names) != count:
        raise InputError(f"The model has {count} parameters, but names {len(names)}.")
    return names


def _as_params(name: str, values: ArrayLike, count: int | None) -> Array:
    params = np.array(as_floats(name, values), ndmin=1)
    if params.ndim != 1 or len(params) != (count or len(params) or 1):
        raise InputError(
            f"{name} must be a vector of {count or 'one or more'} values, but has shape "
            f"{params.shape}."
        )
    return params


def _as_bounds(bounds: BoundsLike | None, names: tuple[str, ...]) -> Bounds:
    if bounds is None:
        return np.full(len(names), -np.inf), np.full(len(names), np.inf)
    if isinstance(bounds, tuple):
        bounds = tuple(entries_by_name("bounds", end, names, None) for end in bounds)
    else:
        bounds = entries_by_name("bounds", bounds, names, (None, None))
    if len(names) == 2 and not isinstance(bounds, list) and _reads_as_pairs(bounds):
        raise InputError(
            f"bounds={bounds!r:.100} could be (lower, upper) or one (low, high) a parameter. Pass "
            "a tuple of two lists for the first, or a list of pairs for the second."
        )
    try:
        lower, upper = zip(*bounds, strict=True) if isinstance(bounds, list) else bounds
        if isinstance(bounds, list) and len(bounds) != len(names):
            raise ValueError
        lows, highs = (
            np.broadcast_to(np.array(e, dtype=object), len(names)) for e in (lower, upper)
        )
        return (
            np.array([-np.inf if end is None else end for end in lows], dtype=float),
            np.array([np.inf if end is None else end for end in highs], dtype=float),
        )
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must be a tuple (lower, upper), a list of {len(names)} pairs (low, high) or "
            f"a mapping from names to pairs, but is {bounds!r:.100}."
        ) from None


def _reads_as_pairs(bounds: object) -> bool:
    """Whether these could be SciPy's pairs for two parameters, with another meaning if so."""
    match bounds.tolist() if isinstance(bounds, np.ndarray) else bounds:
        case (tuple((a, b)), tuple((c, d))) | list(((a, b), (c, d))):
            ordered = all(None in pair or pair[0] < pair[1] for pair in ((a, b), (c, d)))
            return ordered and (b != c or b is None)
    return False


def _inside_domain(risk: Risk, params: Array) -> Array:
    """The start, moved if need be to where all predictions lie strictly inside the domain."""
    terms, predictor = risk.terms, risk.predictor
    theta = predictor.from_params @ params
    predicted = risk.predictions(theta)
    if not np.isfinite(predicted).all():
        row = int(np.argmax(~np.isfinite(predicted)))
        raise InputError(
            f"At the starting parameters {params} the model predicts {predicted[row]} in row "
            f"{row} of those with weight. Pass a start= at which it is finite."
        )
    if not terms.walled:
        return params
    if terms.walls.lower < predicted.min() and predicted.max() < terms.walls.upper:
        return params
    moved = theta
    for _ in range(20):
        moved = np.clip(moved + _step_inwards(risk, moved), *predictor.bounds)
        if np.isfinite(risk.objective(moved)):
            return np.asarray(predictor.to_params @ moved)
        if terms.admits(after := risk.predictions(moved)) or not np.isfinite(after).all():
            break
    if np.isfinite(risk.objective(theta)):
        return params
    raise InputError(
        f"No parameters were found that keep every prediction inside the loss's domain "
        f"{terms.loss.loss.domain}, at a finite loss. Use a link or an intercept, or pass a "
        "start= that does."
    )


def _step_inwards(risk: Risk, theta: Array) -> Array:
    """The step that, to first order, leaves the widest margin to the walls, up to one unit."""
    from scipy.optimize import linprog

    terms, scale = risk.terms, risk.scale(theta)
    rates = np.nan_to_num(risk.rates(theta).T) * scale / terms.unit
    moving = rates.any(axis=1)
    rates, t = rates[moving], risk.predictors(theta)[moving]
    matrices, limits = [], []
    for wall, side in ((terms.walls.lower, -1), (terms.walls.upper, 1)):
        if np.isfinite(wall):
            matrices.append(np.column_stack([side * rates, np.ones(len(t))]))
            limits.append(side * (terms.predictor_at(wall) - t) / terms.unit)
    box = np.column_stack([(end - theta) / scale for end in risk.predictor.bounds])
    result = linprog(
        np.append(np.zeros(len(theta)), -1),
        A_ub=np.vstack(matrices),
        b_ub=np.concatenate(limits),
        bounds=[*map(tuple, box), (None, 1)],
    )
    return np.zeros(len(theta)) if result.x is None else result.x[:-1] * scale
