"""Where a test looks: shapes over all the cells, and windows of a few."""

from functools import lru_cache

import attrs
import numpy as np

from tcal._inference._cells import CELLS, cell_count, normal_scores
from tcal.core import Array

_WINDOW_DISCOUNT = 0.78
_WAVE_DISCOUNTS = np.array([0.87, 0.8, 0.8, 0.8, 0.8])
"""These share out a 5% level: three quarters to a shift and a slope, the commonest errors, and the
rest to the windows, a bend and the waves."""
_WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)


@attrs.frozen(eq=False)
class Contrasts:
    """One row a contrast, and one column a cell."""

    shapes: Array
    """In order of preference. The first two that a fit leaves free are tested together."""
    windows: Array
    waves: Array
    """Further shapes, each tested alone."""
    discounts: Array
    """The factors on the windows' and the waves' normal scores."""
    ridge: float
    """A share of all rows that is added to each window's, so that short ones need more to count."""

    @classmethod
    def along(cls, rows: Array, *, apart: int = 0) -> "Contrasts":
        """For cells in order, but for the last `apart`, which are windows of their own."""
        return cls._along(tuple(rows.tolist()), apart)

    @classmethod
    @lru_cache(maxsize=512)  # the many small groups of a comparison have the same few sizes
    def _along(cls, sizes: tuple[float, ...], apart: int) -> "Contrasts":
        rows = np.array(sizes)
        ordered = rows[: len(rows) - apart]
        score = _padded(normal_scores(ordered), apart)
        shapes = score ** np.arange(min(len(ordered), 5))[:, None]
        windows = _padded(_windows(len(ordered)), apart)
        # Single cells are too skewed to be worth their part of the level, unless ties widen them.
        windows = windows[windows @ rows > 1.5 * ordered.sum() / cell_count(int(ordered.sum()))]
        windows = np.vstack([windows, np.eye(len(rows))[len(ordered) :]])
        waves = _padded(_waves(ordered, score[: len(ordered)]), apart)
        discounts = np.append(
            np.full(len(windows), _WINDOW_DISCOUNT), _WAVE_DISCOUNTS[: len(waves)]
        )
        return cls(shapes, windows, waves, discounts, 1.5 / CELLS)

    @classmethod
    def among(cls, count: int) -> "Contrasts":
        """For cells in no order: all together, and each alone, with half of a 5% level each."""
        from scipy.special import ndtri

        discount = float(ndtri(0.0125) / ndtri(0.0125 / count))
        windows = np.eye(count)[: count * (count > 1)]
        return cls(np.ones((1, count)), windows, windows[:0], np.full(len(windows), discount), 0.0)


def _padded(values: Array, cells: int) -> Array:
    return np.concatenate([values, np.zeros((*values.shape[:-1], cells))], axis=-1)


def _waves(rows: Array, score: Array) -> Array:
    """A bend, and cosines of the rank with 1½ to 3 periods, as far as the cells resolve them."""
    share = rows / rows.sum()
    cosines = np.cos(np.pi * np.arange(3, 7)[:, None] * (np.cumsum(share) - share / 2))
    waves = np.vstack([score**2, cosines])[: max(len(rows) // 2 - 1, 0)]
    return np.asarray(waves - (waves @ share)[:, None])


@lru_cache(maxsize=2 * CELLS)
def _windows(count: int) -> Array:
    """Wide windows move in wide steps, as their neighbours differ little."""
    spans: dict[tuple[int, int], None] = {}
    for width in (width for width in _WIDTHS if width < count):
        for start in range(0, count - width + 1, max(width // 3, 1)):
            spans[start, start + width] = spans[count - width, count] = None
    starts, stops = np.array(list(spans)).reshape(-1, 2).T[:, :, None]
    return np.asarray((starts <= np.arange(count)) & (np.arange(count) < stops), dtype=float)
