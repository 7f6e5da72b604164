"""Protocols and the types they name, the registry, and input checking."""

from tcal.core._dependence import Clustered, Dependence, Serial
from tcal.core._functional import (
    HasClosedFormLoss,
    HasDefaultMeasure,
    HasDomain,
    HasPieces,
    HasRightLimit,
    HasSlope,
    IdentificationFunction,
)
from tcal.core._hooks import hookimpl
from tcal.core._input import as_number
from tcal.core._loss import Loss
from tcal.core._measure import BaseMeasure, HasIntegrals, HasSupport, Lebesgue, Measure, Mixture
from tcal.core._model import (
    Bounds,
    HasBounds,
    HasDesign,
    HasJacobian,
    HasParameterNames,
    HasPredictor,
    InverseLink,
    Model,
)
from tcal.core._pieces import Pieces, PiecewiseLinearFunctional
from tcal.core._plugins import Entry, PluginFailure
from tcal.core._problem import (
    IsLocal,
    Kinks,
    LinearStructure,
    Optimizer,
    PrefersStandardUnits,
    Problem,
    Solution,
    Status,
)
from tcal.core._registry import Registry, registry
from tcal.core._table import Table
from tcal.core._types import Array, InputError, Interval, PluginWarning

__all__ = [
    "Array",
    "BaseMeasure",
    "Bounds",
    "Clustered",
    "Dependence",
    "Entry",
    "HasBounds",
    "HasClosedFormLoss",
    "HasDefaultMeasure",
    "HasDesign",
    "HasDomain",
    "HasIntegrals",
    "HasJacobian",
    "HasParameterNames",
    "HasPieces",
    "HasPredictor",
    "HasRightLimit",
    "HasSlope",
    "HasSupport",
    "IdentificationFunction",
    "InputError",
    "Interval",
    "InverseLink",
    "IsLocal",
    "Kinks",
    "Lebesgue",
    "LinearStructure",
    "Loss",
    "Measure",
    "Mixture",
    "Model",
    "Optimizer",
    "Pieces",
    "PiecewiseLinearFunctional",
    "PluginFailure",
    "PluginWarning",
    "PrefersStandardUnits",
    "Problem",
    "Registry",
    "Serial",
    "Solution",
    "Status",
    "Table",
    "as_number",
    "hookimpl",
    "registry",
]
