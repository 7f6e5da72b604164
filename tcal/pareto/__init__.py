"""The Pareto set: front, test, region, loss path and the premise of Theorem 3.2."""

from tcal.pareto._dominated import ParetoTest, pareto_test
from tcal.pareto._front import ParetoFront, pareto_front
from tcal.pareto._misspecification import Misspecification, misspecification, misspecification_of
from tcal.pareto._path import LossPath, loss_path
from tcal.pareto._profiles import ErrorProfile
from tcal.pareto._region import ParetoRegion, pareto_region
from tcal.pareto._sensitivity import Sensitivity, sensitivity, sensitivity_of
from tcal.pareto._universal import UniversalOptimumTest, universal_optimum_test

__all__ = [
    "ErrorProfile",
    "LossPath",
    "Misspecification",
    "ParetoFront",
    "ParetoRegion",
    "ParetoTest",
    "Sensitivity",
    "UniversalOptimumTest",
    "loss_path",
    "misspecification",
    "misspecification_of",
    "pareto_front",
    "pareto_region",
    "pareto_test",
    "sensitivity",
    "sensitivity_of",
    "universal_optimum_test",
]
