"""The fitting problem, standard errors and identifiability."""

from tcal.fitting._deployed import Predictor
from tcal.fitting._fit import fit, fit_rows
from tcal.fitting._objective import Objective, objective
from tcal.fitting._result import Fit
from tcal.fitting._select import Selection, select
from tcal.fitting._setup import parameter_names
from tcal.fitting._tilting import Refit, Tilting
from tcal.fitting._tilts import Knots, Tilted

__all__ = [
    "Fit",
    "Knots",
    "Objective",
    "Predictor",
    "Refit",
    "Selection",
    "Tilted",
    "Tilting",
    "fit",
    "fit_rows",
    "objective",
    "parameter_names",
    "select",
]
