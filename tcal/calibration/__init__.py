"""Recalibration, decomposition, tests and bands."""

from tcal.calibration._decompose import Decomposition, decompose
from tcal.calibration._recalibrate import Recalibration, recalibrate
from tcal.calibration._test import CalibrationTest, calibration_test
from tcal.calibration._witness import Witness

__all__ = [
    "CalibrationTest",
    "Decomposition",
    "Recalibration",
    "Witness",
    "calibration_test",
    "decompose",
    "recalibrate",
]
