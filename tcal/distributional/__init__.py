"""Calibration of whole predictive distributions, of ensembles and of sets of quantiles."""

from tcal.distributional._forecasts import Ensemble, Quantiles
from tcal.distributional._kernel_error import KernelTest, kernel_test
from tcal.distributional._pit import QuantileCalibration, pit, quantile_calibration
from tcal.distributional._point import point_forecast
from tcal.distributional._quantile_set import IntervalScore, QuantileSet, quantile_set

__all__ = [
    "Ensemble",
    "IntervalScore",
    "KernelTest",
    "QuantileCalibration",
    "QuantileSet",
    "Quantiles",
    "kernel_test",
    "pit",
    "point_forecast",
    "quantile_calibration",
    "quantile_set",
]
