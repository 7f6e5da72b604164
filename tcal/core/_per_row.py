"""Coefficients that are either one value a row, or a number that all rows share."""

import numpy as np

from tcal.core._types import Indices, Mask, PerRow


def take(values: PerRow, index: Indices | slice) -> PerRow:
    return values[index] if isinstance(values, np.ndarray) else values


def anywhere(condition: Mask | bool) -> bool:
    """`np.any`, without its cost on a plain number."""
    return bool(np.count_nonzero(condition) if isinstance(condition, np.ndarray) else condition)


def is_zero(coefficient: PerRow) -> bool:
    return not isinstance(coefficient, np.ndarray) and coefficient == 0
