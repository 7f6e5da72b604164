"""A `Penalty` on the model's parameters, in a predictor's coordinates."""

from collections.abc import Sequence

import numpy as np

from tcal.core import Array, InputError, Mask, Model, Penalty, PenaltyWeights
from tcal.fitting._predictor import Predictor
from tcal.fitting._risk import Risk

_NEAR_ZERO = (1e-4, 1e-7, 1e-10)
"""In units of the parameters' scale."""
_COST = 1e-11
"""The share of the objective that is lost where rows slip off their kinks."""


def check_penalty(penalty: object) -> Penalty | None:
    """None if it adds nothing."""
    if penalty is not None and not isinstance(penalty, Penalty):
        raise InputError(f"penalty must be Penalty(l1=..., l2=...), but is {penalty!r:.100}.")
    return penalty if penalty is not None and (penalty.l1 or penalty.l2) else None


def penalised_parameters(model: Model, names: Sequence[str]) -> Mask:
    """All but the intercept, which a model declares or else names so."""
    if (declared := getattr(model, "intercept", None)) is None:
        return np.array([name != "intercept" for name in names])
    return np.asarray(np.arange(len(names)) >= bool(declared))


def weights_for(penalty: Penalty, penalised: Mask, predictor: Predictor) -> PenaltyWeights:
    """Each penalised parameter must be a multiple of one coordinate."""
    sizes = np.abs(predictor.to_params.T @ penalised.astype(float))
    return PenaltyWeights(penalty.l1 * sizes, penalty.l2 * sizes**2)


def with_exact_zeros(risk: Risk, theta: Array) -> Array:
    """With zero for what a lasso has all but removed, wherever that costs nothing."""
    if risk.penalty is None or not np.isfinite(value := risk.objective(theta)):
        return theta
    lower, upper = risk.predictor.bounds
    movable = (risk.penalty.l1 > 0) & (theta != 0) & (lower <= 0) & (upper >= 0)
    for share in _NEAR_ZERO:
        if not (near := movable & (np.abs(theta) < share * risk.scale(theta))).any():
            break
        cleared = np.where(near, 0.0, theta)
        if risk.objective(cleared) <= value * (1 + _COST) + risk.noise(theta):
            return cleared
    return theta
