"""Is one forecast calibrated: tests, reliability, recalibration and the decomposition."""

from tcal.calibration._audit import Audit, audit, audit_of
from tcal.calibration._by_feature import CalibrationByFeature, calibration_by
from tcal.calibration._calibration_test import calibration_test, calibration_test_of
from tcal.calibration._decompose import Decomposition, decompose, decompose_of
from tcal.calibration._decomposition_intervals import (
    DecompositionIntervals,
    decomposition_intervals,
)
from tcal.calibration._failures import Direction, Failure
from tcal.calibration._features import features_in, kept_columns
from tcal.calibration._murphy_decomposition import MurphyDecomposition, murphy_decomposition
from tcal.calibration._observed import ABOUT_THE_RATIO, Observed, observed_in
from tcal.calibration._recalibrate import Recalibration, recalibrate
from tcal.calibration._reliability import Band, Reliability, reliability, reliability_of
from tcal.calibration._segment import Segment
from tcal.calibration._verdict import CalibrationTest, without_evidence
from tcal.calibration._witness import Witness

__all__ = [
    "ABOUT_THE_RATIO",
    "Audit",
    "Band",
    "CalibrationByFeature",
    "CalibrationTest",
    "Decomposition",
    "DecompositionIntervals",
    "Direction",
    "Failure",
    "MurphyDecomposition",
    "Observed",
    "Recalibration",
    "Reliability",
    "Segment",
    "Witness",
    "audit",
    "audit_of",
    "calibration_by",
    "calibration_test",
    "calibration_test_of",
    "decompose",
    "decompose_of",
    "decomposition_intervals",
    "features_in",
    "kept_columns",
    "murphy_decomposition",
    "observed_in",
    "recalibrate",
    "reliability",
    "reliability_of",
    "without_evidence",
]
