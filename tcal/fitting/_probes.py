"""What the engine finds out about a V or a density that declares nothing, by evaluating it."""

from collections.abc import Callable

import attrs
import numpy as np

from tcal.core._functional import IdentificationFunction, call_unchecked, domain_of
from tcal.core._loss import BoundLoss
from tcal.core._pieces import Pieces, is_zero
from tcal.core._types import EPSILON, REAL_LINE, Array

_OUTCOMES = 12
_RAYS = np.concatenate([-(4.0 ** np.arange(5, -12, -1)), [0], 4.0 ** np.arange(-11, 6)])
_SPLITS = np.linspace(0, 1, 17)


def single_steps(loss: BoundLoss, spread: float) -> Pieces | None:
    """A bare V's pieces, if it has one value below each row's root and one above.

    V increases, so it is constant between two points where it is equal.
    """
    functional, roots = loss.loss.functional, loss.roots
    if domain_of(functional) != REAL_LINE or not np.isfinite(roots).all():
        return None
    near, far = 4 * EPSILON * (np.abs(roots) + spread), 1e9 * (np.ptp(roots) + spread)
    values = []
    for side in (-1, 1):
        values.append(call_unchecked(functional, roots + side * near, loss.y))
        if not np.array_equal(values[-1], call_unchecked(functional, roots + side * far, loss.y)):
            return None
    shared = [float(each[0]) if np.ptp(each) == 0 else each for each in values]
    return Pieces(anchor=roots, knots=[roots], values=shared, slopes=[0.0, 0.0])


@attrs.frozen(eq=False)
class Shape:
    """Whether V jumps (or rises almost as steeply), and whether it is linear in z."""

    jumps: bool
    linear: bool = False


def shape_of_pieces(pieces: Pieces) -> Shape:
    return Shape(any(np.any(jump) for jump in jumps_of(pieces)), not pieces.knots)


def jumps_of(pieces: Pieces) -> list[Array]:
    """The rise of V at each knot, with rounding set to zero."""
    jumps = []
    for index, knot in enumerate(pieces.knots):
        rise = np.asarray(pieces.values[index + 1] - pieces.values[index], dtype=float)
        before, after = pieces.slopes[index : index + 2]
        if knot is not pieces.anchor and not (is_zero(before) and is_zero(after)):
            rise = rise + (after - before) * (knot - pieces.anchor)
            noise = 8 * EPSILON * (before + after) * (np.abs(knot) + np.abs(pieces.anchor))
            rise = np.where(rise > noise, rise, 0)
        jumps.append(rise)
    return jumps


def shape_of_bare(
    functional: IdentificationFunction, y: Array, roots: Array, spread: float
) -> Shape:
    chosen = slice(None, None, len(y) // _OUTCOMES + 1)
    domain = domain_of(functional)
    edges = np.nan_to_num(roots[chosen, None], posinf=0, neginf=0) + spread * _RAYS
    edges = np.clip(edges, max(domain.lower, roots.min()), min(domain.upper, roots.max()))
    return Shape(has_jump(lambda z: call_unchecked(functional, z, y[chosen, None, None]), edges))


def has_jump(function: Callable[[Array], Array], edges: Array) -> bool:
    """Zoom in on the steepest part of each cell. A jump keeps its height, and a slope loses it."""
    low, width = edges[:, :-1, None], np.diff(edges)[..., None]
    heights = []
    for _ in range(5):
        with np.errstate(invalid="ignore"):
            rises = np.nan_to_num(np.abs(np.diff(function(low + width * _SPLITS))), posinf=0)
        heights.append(rises.max(axis=-1))
        width = width / (len(_SPLITS) - 1)
        low = low + width * rises.argmax(axis=-1)[..., None]
    resolved = width[..., 0] > 4 * EPSILON * np.abs(low[..., 0])
    visible = heights[-1] > 1e-6 * np.median(heights[0].max(axis=1))
    return bool(np.any(resolved & visible & (heights[-1] > 0.1 * heights[1])))
