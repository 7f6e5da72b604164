"""Recalibration, decomposition, tests and bands."""

from tcal.calibration._decompose import Decomposition, decompose
from tcal.calibration._recalibrate import Recalibration, recalibrate

__all__ = [
    "Decomposition",
    "Recalibration",
    "decompose",
    "recalibrate",
]
