"""The fitting problem, standard errors and identifiability."""

from tcal.fitting._fit import fit
from tcal.fitting._result import Fit
from tcal.fitting._select import Selection, select

__all__ = ["Fit", "Selection", "fit", "select"]
