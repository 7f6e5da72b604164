"""Arguments that may be a spec or an object."""

from tcal.core._functional import FunctionalLike, IdentificationFunction
from tcal.core._loss import Loss, LossLike, default_loss
from tcal.core._model import Model, ModelLike
from tcal.core._problem import Optimizer, OptimizerLike
from tcal.core._registry import registry
from tcal.core._types import InputError


def as_functional(functional: FunctionalLike) -> IdentificationFunction:
    if isinstance(functional, str):
        return registry().functional(functional)
    if isinstance(functional, Loss):
        raise InputError(
            "A functional is needed, but this is a Loss, whose measure would be ignored. "
            "Pass its .functional."
        )
    _require(functional, callable(functional), "functional", "'quantile:0.9' or a function V(z, y)")
    return functional


def as_loss(loss: LossLike) -> Loss:
    if isinstance(loss, str):
        return registry().loss(loss)
    if isinstance(loss, Loss):
        return loss
    _require(loss, callable(loss), "loss", "'poisson', a Loss or a function V(z, y)")
    return default_loss(loss)


def as_model(model: ModelLike) -> Model:
    if isinstance(model, str):
        return registry().model(model)
    _require(model, isinstance(model, Model), "model", "'linear' or has predict and initial")
    return model


def as_optimizer(optimizer: OptimizerLike) -> Optimizer:
    if isinstance(optimizer, str):
        return registry().optimizer(optimizer)
    fits = isinstance(optimizer, Optimizer)
    _require(optimizer, fits, "optimizer", "'newton' or has supports and minimize")
    return optimizer


def _require(value: object, fits: bool, name: str, example: str) -> None:
    if isinstance(value, type):
        raise InputError(f"{name} is the class {value.__name__}. Call it: {value.__name__}(...).")
    if not fits:
        raise InputError(f"A {name} is a spec such as {example}, but this is {value!r:.80}.")
