"""Solve Σ w·V = 0 in many blocks at once, from evaluations of V alone.

Each block keeps a bracket. It narrows first over the ranks of the places where V is likely to
bend, which finishes a step function exactly, and then by safeguarded secant steps.
"""

from itertools import count

import attrs
import numpy as np

from tcal._numerics._arrays import CACHE_ROWS, chunks, ends_of_ties, ranges
from tcal._numerics._blocks import Blocks, Cut, Rising
from tcal.core import EPSILON, Array, Indices, InputError, Interval, Mask, anywhere


def bisect(blocks: Blocks) -> Array:
    """Each row's solution. `blocks` starts as one block, and is used up."""
    domain = blocks.bound.domain
    edges = _edges(blocks, domain)
    low, high = np.array([0]), np.array([len(edges) - 1])
    return _narrow(blocks, edges, low, high, _scale(blocks.bound.anchor))


def row_roots(bound: Rising) -> Array:
    """For each row, a point with V ≤ 0 up to it and V ≥ 0 beyond."""
    domain = bound.domain
    guesses = np.clip(bound.anchor, domain.lower, domain.upper)
    scale = _scale(guesses)
    for part in chunks(len(bound)):
        some, roots = bound.take(part), guesses[part]
        too_high = some.at(roots) > 0
        rows = np.flatnonzero(too_high | (some.at(roots, right=True) < 0))
        if len(rows):
            blocks = Blocks(some.take(rows), None, None, np.ones(len(rows), np.intp), upper=False)
            low = np.where(too_high[rows], domain.lower, roots[rows])
            high = np.where(too_high[rows], roots[rows], domain.upper)
            roots[rows] = converge(blocks, low, high, scale)
    return guesses


def _narrow(blocks: Blocks, edges: Array, low: Indices, high: Indices, scale: float) -> Array:
    """Halve each block's bracket, given as positions in `edges`, and then finish it."""
    while len(blocks.bound) <= CACHE_ROWS or len(low) == 1:
        if not anywhere(high - low > 1):
            return _finish(blocks, edges, low, high, scale)
        middle = np.maximum((low + high) // 2, 1)
        cut = blocks.cut(edges[middle])
        low, high, middle = low[cut.parent], high[cut.parent], middle[cut.parent]
        still_open = high - low > 1
        low = np.where(cut.above & still_open, middle, low)
        high = np.where(~cut.above & still_open, middle, high)
    # Blocks are independent, and a few at a time fit the cache.
    return np.concatenate(
        [_narrow(half, edges, low[which], high[which], scale) for which, half in blocks.halves()]
    )


def _finish(blocks: Blocks, edges: Array, low: Indices, high: Indices, scale: float) -> Array:
    if blocks.bound.steps is None:
        return converge(blocks, edges[low], edges[high], scale)
    # V is constant up to the next knot. Only the last stretch can lack a crossing.
    if high[-1] == len(edges) - 1:
        cut = blocks.cut(np.nextafter(edges[low], np.inf))
        low = np.where(cut.above, high[cut.parent], low[cut.parent])
    return edges[low].repeat(blocks.sizes)


def _edges(blocks: Blocks, domain: Interval) -> Array:
    """The domain's ends and, in order between them, the places where V is likely to bend."""
    bound = blocks.bound
    if bound.knots and bound.steps is None and blocks.may_cut is None:
        # One sum of many sloped pieces is nearly smooth, so secant steps soon do better.
        bound = bound.take(slice(None, None, 1 if len(bound) < 4096 else len(bound) // 16))
    knots = bound.knots or [bound.anchor]
    edges = np.concatenate([[domain.lower], *map(np.atleast_1d, knots), [domain.upper]])
    edges[1:-1].sort()
    kept = ends_of_ties(edges) & (edges > domain.lower) & (edges < domain.upper)
    kept[[0, -1]] = True
    return edges if kept.all() else np.compress(kept, edges)


def _scale(values: Array) -> float:
    return float(np.ptp(values) or np.abs(values[0]) or 1.0)


@attrs.define(eq=False)
class _Brackets:
    """Each block's bracket and its last two probes, with Σ w·V at all four."""

    low: Array
    high: Array
    low_total: Array
    high_total: Array
    last: Array
    last_total: Array
    earlier: Array
    earlier_total: Array
    noise: Array
    low_moved: Mask
    high_moved: Mask
    trusted: Mask

    def take(self, blocks: Indices) -> "_Brackets":
        return _Brackets(*(field[blocks] for field in attrs.astuple(self, recurse=False)))

    def narrowed(self, probes: Array, interpolated: Mask, cut: Cut) -> "_Brackets":
        old = self
        if len(cut.parent) > len(probes):
            old, probes, interpolated = (
                self.take(cut.parent),
                probes[cut.parent],
                interpolated[cut.parent],
            )
            for totals in (old.low_total, old.high_total, old.last_total):
                totals[np.isnan(cut.total)] = np.nan
        old._require_rising(probes, cut)
        return _Brackets(
            low=np.where(cut.above, probes, old.low),
            high=np.where(cut.above, old.high, probes),
            low_total=np.where(cut.above, cut.total, old.low_total),
            high_total=np.where(cut.above, old.high_total, cut.total),
            last=probes,
            last_total=cut.total,
            earlier=old.last,
            earlier_total=old.last_total,
            noise=cut.noise,
            low_moved=old.low_moved | cut.above,
            high_moved=old.high_moved | ~cut.above,
            trusted=~interpolated | (np.abs(cut.total) < np.abs(old.last_total) / 2),
        )

    def _require_rising(self, probes: Array, cut: Cut) -> None:
        """Beyond the data nothing has checked V, and a search that met it falling would run off."""
        slack = 1e6 * cut.noise
        falls = np.isinf(self.low) & (cut.total > self.high_total + slack)
        falls |= np.isinf(self.high) & (cut.total < self.low_total - slack)
        if falls.any():
            raise InputError(
                f"The functional must be increasing in z, but decreases near z = "
                f"{probes[falls][0]:g}. Give it a `domain` if it admits only some predictions."
            )

    def propose(self, round_: int, scale: float) -> tuple[Array, Mask]:
        """The next probes, and which of them are secant steps."""
        low, high = self.low, self.high
        inside_low, inside_high = np.nextafter(low, high), np.nextafter(high, low)
        probes = _blind_probes(low, high, round_, scale)
        if round_ < 2:
            # A jump at the bracket's low end, or a zero at its high end, is found at once.
            end, inside = (high, inside_high) if round_ == 0 else (low, inside_low)
            other, beside = (low, inside_low) if round_ == 0 else (high, inside_high)
            fallback = np.where(np.isfinite(other) & (round_ == 0), beside, probes)
            return np.where(np.isfinite(end), inside, fallback), np.zeros(len(low), bool)
        slope = (self.last_total - self.earlier_total) / (self.last - self.earlier)
        secant = self.last - self.last_total / slope
        # Stepping just past the root closes the bracket from its other side.
        margin = np.minimum(2 * self.noise / slope + EPSILON * np.abs(secant), (high - low) / 2)
        usable = self.trusted & (slope > 0) & (secant >= low - margin) & (secant <= high + margin)
        usable &= np.isfinite(secant) & np.isfinite(slope)
        probes = np.where(usable, np.clip(secant, low + margin, high - margin), probes)
        return np.clip(probes, inside_low, inside_high), usable

    def closed(self) -> Mask:
        rise = self.high_total - self.low_total
        adjacent = np.nextafter(self.low, np.inf) >= self.high
        return adjacent | (rise <= 6 * self.noise)

    def solutions(self, upper: bool) -> Array:
        """An end that never moved is exact. Of two within rounding, take the one nearer a zero.

        A closed bracket that is wider spans a stretch where the sum is zero, all of which solves.
        """
        nearer_high = np.abs(self.high_total) < np.abs(self.low_total)
        wide = self.high - self.low > 64 * EPSILON * (np.abs(self.low) + np.abs(self.high))
        use_high = self.low_moved & (~self.high_moved | np.where(wide, upper, nearer_high))
        return np.where(use_high, self.high, self.low)


def _blind_probes(low: Array, high: Array, round_: int, scale: float) -> Array:
    """Halve a finite bracket, and widen the search in an endless one."""
    # Floats crowd around zero, so halving alone would take a thousand rounds to end there.
    middle = np.where((low < 0) & (high > 0), 0.0, low / 2 + high / 2)
    if round_ % 4 == 3:
        middle = np.where((low == 0) | (high == 0), 0.0, middle)
    if not np.isinf(high - low).any():
        return middle
    down, up = (scale * np.exp2(k * (k - 1) / 2) for k in (max(round_ - 4, 0), round_))
    downwards = high - down
    if round_ <= 4:  # many a V is meant for positive predictions only, so try those first
        downwards = np.where(high > 0, high * 2.0 ** -(round_**3 + 1), high - up)
    upwards = np.where(np.isinf(low), 0, low + up)
    return np.where(np.isinf(high), upwards, np.where(np.isinf(low), downwards, middle))


def converge(blocks: Blocks, low: Array, high: Array, scale: float) -> Array:
    """Each row's solution, from each block's bracket. `scale` is a typical distance."""
    solutions = np.empty(len(blocks.bound))
    rows = np.arange(len(solutions))
    unknown, never = np.full(len(low), np.nan), np.zeros(len(low), bool)
    brackets = _Brackets(
        low,
        high,
        unknown,
        unknown,
        unknown,
        unknown,
        unknown,
        unknown,
        unknown,
        never,
        never,
        ~never,
    )
    for round_ in count():
        with np.errstate(all="ignore"):
            closed = brackets.closed()
            if closed.any():
                sizes = blocks.sizes[closed]
                solved = rows[ranges(blocks.starts[closed], sizes)]
                solutions[solved] = np.repeat(brackets.solutions(blocks.upper)[closed], sizes)
                if closed.all():
                    break
                left, blocks = blocks.only(~closed)
                rows, brackets = rows[left], brackets.take(np.flatnonzero(~closed))
            probes, interpolated = brackets.propose(round_, scale)
            brackets = brackets.narrowed(probes, interpolated, blocks.cut(probes))
    return solutions
