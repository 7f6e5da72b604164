"""The fitting problem, standard errors and identifiability."""

from tcal.fitting._fit import fit
from tcal.fitting._result import Fit

__all__ = ["Fit", "fit"]
