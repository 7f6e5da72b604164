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
    RatioOfMeans,
    Shortfall,
)
from tcal_builtin.losses import LogOdds
from tcal_builtin.models import Constant, Linear, Parametric
from tcal_builtin.newton import Newton
from tcal_builtin.search import Search
from tcal_builtin.simplex import Simplex

__all__ = [
    "Constant",
    "Exceedance",
    "Expectile",
    "Huber",
    "Linear",
    "LogCosh",
    "LogOdds",
    "Lp",
    "Mean",
    "Moment",
    "Newton",
    "Parametric",
    "Quantile",
    "Ratio",
    "RatioOfMeans",
    "Search",
    "Shortfall",
    "Simplex",
]
