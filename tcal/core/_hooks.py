"""The hooks that a plugin may implement. Each maps names to factories.

A factory receives the numbers of a spec: `"quantile:0.9"` calls the factory `quantile` with 0.9.
"""

from collections.abc import Callable, Mapping

import pluggy

from tcal.core._functional import IdentificationFunction
from tcal.core._loss import LossParts
from tcal.core._model import Model
from tcal.core._problem import Optimizer

hookimpl = pluggy.HookimplMarker("tcal")
_hookspec = pluggy.HookspecMarker("tcal")


@_hookspec
def tcal_functionals() -> Mapping[str, Callable[..., IdentificationFunction]]:
    """Functionals. They share one namespace with losses."""
    return {}


@_hookspec
def tcal_losses() -> Mapping[str, Callable[..., LossParts]]:
    """Named losses."""
    return {}


@_hookspec
def tcal_models() -> Mapping[str, Callable[..., Model]]:
    """Models."""
    return {}


@_hookspec
def tcal_optimizers() -> Mapping[str, Callable[..., Optimizer]]:
    """Optimizers."""
    return {}
