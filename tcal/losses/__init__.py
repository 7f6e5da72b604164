"""T(P), measures, scores, Murphy curves and dominance."""

from tcal.losses._dominance import Dominance, dominance, dominance_of
from tcal.losses._evaluate import FunctionalValue, evaluate
from tcal.losses._measures import Density, PointMass, Power, Uniform
from tcal.losses._murphy import MurphyCurve, murphy, murphy_of
from tcal.losses._score import score

__all__ = [
    "Density",
    "Dominance",
    "FunctionalValue",
    "MurphyCurve",
    "PointMass",
    "Power",
    "Uniform",
    "dominance",
    "dominance_of",
    "evaluate",
    "murphy",
    "murphy_of",
    "score",
]
