"""tcal's built-in plugins. They arrive through the same entry point as anyone else's."""

from collections.abc import Callable, Mapping

import tcal
from tcal_builtin import functionals, losses, models, newton, search, simplex


@tcal.hookimpl
def tcal_functionals() -> Mapping[str, Callable[..., tcal.IdentificationFunction]]:
    return {
        "mean": functionals.Mean,
        "quantile": functionals.Quantile,
        "median": lambda: functionals.Quantile(0.5),
        "expectile": functionals.Expectile,
        "huber": functionals.Huber,
        "lp": functionals.Lp,
        "logcosh": functionals.LogCosh,
        "moment": functionals.Moment,
        "exceedance": functionals.Exceedance,
        "ratio": functionals.RatioOfMeans,
        "shortfall": functionals.Shortfall,
    }


@tcal.hookimpl
def tcal_losses() -> Mapping[str, Callable[..., tcal.Loss]]:
    return {
        "squared": losses.squared,
        "brier": losses.squared,
        "poisson": losses.poisson,
        "gamma": losses.gamma,
        "tweedie": losses.tweedie,
        "log": losses.log,
    }


@tcal.hookimpl
def tcal_models() -> Mapping[str, Callable[..., tcal.Model]]:
    return {"linear": models.Linear, "constant": models.Constant}


@tcal.hookimpl
def tcal_optimizers() -> Mapping[str, Callable[..., tcal.Optimizer]]:
    # "auto" takes the first that suits a problem, and the search suits all.
    return {"simplex": simplex.Simplex, "newton": newton.Newton, "search": search.Search}
