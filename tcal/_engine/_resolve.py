"""Losses, models and optimizers that may be given as a spec or as an object."""

from tcal._engine._loss import Loss, LossLike, default_loss
from tcal._engine._registry import registry
from tcal.core import (
    IdentificationFunction,
    Model,
    ModelLike,
    Optimizer,
    OptimizerLike,
    as_functional,
    require_kind,
)


def as_loss(loss: LossLike) -> Loss:
    if isinstance(loss, str):
        return registry().loss(loss)
    if isinstance(loss, Loss):
        return loss
    require_kind(loss, callable(loss), "loss", "'poisson', a Loss or a function V(z, y)")
    return default_loss(loss)


def as_model(model: ModelLike) -> Model:
    if isinstance(model, str):
        return registry().model(model)
    require_kind(model, isinstance(model, Model), "model", "'linear' or has predict and initial")
    return model


def as_optimizer(optimizer: OptimizerLike) -> Optimizer:
    if isinstance(optimizer, str):
        return registry().optimizer(optimizer)
    fits = isinstance(optimizer, Optimizer)
    require_kind(optimizer, fits, "optimizer", "'newton' or has supports and minimize")
    return optimizer


def functional_of(target: LossLike) -> IdentificationFunction:
    """The functional whose calibration is meant. A loss names it as well as it does itself."""
    if isinstance(target, str | Loss):
        return as_loss(target).functional
    return as_functional(target)
