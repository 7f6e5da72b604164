"""Scores and calibration of predictive distributions, of ensembles and of sets of quantiles."""

from tcal.distributional._crps import CRPS, crps, crps_of
from tcal.distributional._forecasts import Ensemble, Quantiles
from tcal.distributional._kernel_error import KernelTest, kernel_test
from tcal.distributional._pit import (
    QuantileCalibration,
    pit,
    quantile_calibration,
    quantile_calibration_of,
)
from tcal.distributional._point import point_forecast
from tcal.distributional._quantile_set import IntervalScore, QuantileSet, quantile_set
from tcal.distributional._scored import CRPSLoss, Scored

__all__ = [
    "CRPS",
    "CRPSLoss",
    "Ensemble",
    "IntervalScore",
    "KernelTest",
    "QuantileCalibration",
    "QuantileSet",
    "Quantiles",
    "Scored",
    "crps",
    "crps_of",
    "kernel_test",
    "pit",
    "point_forecast",
    "quantile_calibration",
    "quantile_calibration_of",
    "quantile_set",
]
