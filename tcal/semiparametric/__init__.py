"""The oracle curve, the mean ReLU and treatment effects, for independent, unweighted rows."""

from tcal.semiparametric._learner import Learner
from tcal.semiparametric._mean_relu import MeanRelu, mean_relu
from tcal.semiparametric._oracle import OracleCurve, OracleGap, oracle_curve
from tcal.semiparametric._posterior import PosteriorMeanRelu, posterior_mean_relu
from tcal.semiparametric._treatment import (
    AverageEffect,
    Overlap,
    PositiveEffect,
    average_effect,
    positive_effect,
)

__all__ = [
    "AverageEffect",
    "Learner",
    "MeanRelu",
    "OracleCurve",
    "OracleGap",
    "Overlap",
    "PositiveEffect",
    "PosteriorMeanRelu",
    "average_effect",
    "mean_relu",
    "oracle_curve",
    "positive_effect",
    "posterior_mean_relu",
]
