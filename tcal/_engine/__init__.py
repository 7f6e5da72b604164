"""V and its losses bound to outcomes, T(P), and what a spec stands for."""

from tcal._engine._bound import BoundV, bind, elementary_losses
from tcal._engine._bound_loss import (
    DROWNED,
    BoundLoss,
    bind_loss,
    check_functional,
    check_loss,
    constant_losses,
)
from tcal._engine._calling import call_unchecked, identify, identify_right
from tcal._engine._columns import on_one_column
from tcal._engine._isotonic import functional_value, isotonic
from tcal._engine._loss import Loss, LossLike, default_loss
from tcal._engine._models import closed_under_shifts, jacobian, predictions
from tcal._engine._monotone import require_columns, require_increasing
from tcal._engine._ranking import excess_risks
from tcal._engine._registry import Registry, registry
from tcal._engine._resolve import as_loss, as_model, as_optimizer, functional_of
from tcal._engine._sorted import SortedRows
from tcal._engine._values import call_or_nan, mirrored, two_values, value_range

__all__ = [
    "DROWNED",
    "BoundLoss",
    "BoundV",
    "Loss",
    "LossLike",
    "Registry",
    "SortedRows",
    "as_loss",
    "as_model",
    "as_optimizer",
    "bind",
    "bind_loss",
    "call_or_nan",
    "call_unchecked",
    "check_functional",
    "check_loss",
    "closed_under_shifts",
    "constant_losses",
    "default_loss",
    "elementary_losses",
    "excess_risks",
    "functional_of",
    "functional_value",
    "identify",
    "identify_right",
    "isotonic",
    "jacobian",
    "mirrored",
    "on_one_column",
    "predictions",
    "registry",
    "require_columns",
    "require_increasing",
    "two_values",
    "value_range",
]
