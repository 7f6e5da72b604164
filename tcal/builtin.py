"""The built-in plugins, for import with static types. The engine never imports this module."""

from tcal_builtin.functionals import (
    Exceedance,
    Expectile,
    Huber,
    LogCosh,
    Lp,
    Mean,
    Moment,
    Quantile,
    Ratio,
)
from tcal_builtin.losses import LogOdds

__all__ = [
    "Exceedance",
    "Expectile",
    "Huber",
    "LogCosh",
    "LogOdds",
    "Lp",
    "Mean",
    "Moment",
    "Quantile",
    "Ratio",
]
