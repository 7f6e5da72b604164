"""Each row's loss as a function of its predictor t, with m = link(t).

Its derivative is k(t)·V(m, y), where k = h(m)·m′ and h is the measure's density.
"""

from functools import cached_property

import attrs
import numpy as np

from tcal._engine import BoundLoss, Loss, call_unchecked, functional_value
from tcal._numerics import has_jump, spread_sample, typical
from tcal.core import (
    EPSILON,
    REAL_LINE,
    Array,
    HasIntegrals,
    Indices,
    Interval,
    InverseLink,
    Measure,
    PerRow,
    constant_density,
    domain_of,
    has,
    support_of,
    terms_of,
)

_SAMPLE = 1024
_PREDICTORS = np.linspace(-14, 14, 113)
_FAR = 2.0 ** np.arange(-20, 21)


@attrs.frozen(eq=False, slots=False)
class Terms:
    """`level` is T of the outcomes, and `spread` the typical distance of a row's root from it.

    With a `rounding`, derivatives come from V and h smoothed over that share of the spread.
    """

    loss: BoundLoss
    link: InverseLink | None
    jumps: bool
    level: float
    spread: float
    rounding: float = 0.0

    @classmethod
    def of(
        cls, loss: BoundLoss, weights: Array | None, link: InverseLink | None, stride: int
    ) -> "Terms":
        bound, some = loss.bound.probed, slice(None, None, stride)
        level = functional_value(bound.take(some), None if weights is None else weights[some])
        level = level if np.isfinite(level) else bound.middle
        return cls(BoundLoss(loss.loss, bound), link, bound.jumps, level, bound.spread)

    def take(self, rows: Indices) -> "Terms":
        return attrs.evolve(self, loss=self.loss.take(rows))

    def under(self, measure: Measure) -> "Terms":
        bound = self.loss.bound
        return attrs.evolve(self, loss=BoundLoss(Loss(bound.functional, measure), bound))

    @property
    def measure(self) -> Measure:
        return self.loss.loss.measure

    @property
    def unit(self) -> float:
        """A change of the predictor that matters."""
        return self.spread if self.link is None else 1.0

    @cached_property
    def walls(self) -> Interval:
        """The edges of the loss's domain that the link does not keep predictions away from."""
        domain = self.loss.loss.domain
        if self.link is None:
            return domain
        return Interval(
            domain.lower if domain.lower > self.link.range.lower else -np.inf,
            domain.upper if domain.upper < self.link.range.upper else np.inf,
        )

    @cached_property
    def walled(self) -> bool:
        return self.walls != REAL_LINE

    @cached_property
    def edges(self) -> list[float]:
        """Where the density is declared to start or stop."""
        supports = filter(None, (support_of(term) for _, term in terms_of(self.measure)))
        return sorted({end for s in supports for end in (s.lower, s.upper) if np.isfinite(end)})

    @cached_property
    def density_jumps(self) -> bool:
        if self.edges or all(has(term, HasIntegrals) for _, term in terms_of(self.measure)):
            return bool(self.edges)
        cells = self.predict(self.grid)[None, 1:-1]
        cells = cells[:, np.diff(cells[0], prepend=-np.inf) > 1e-4 * self.spread]
        cells = cells[
            :,
            np.minimum(cells - self.walls.lower, self.walls.upper - cells)[0] > 1e-3 * self.spread,
        ]
        return cells.size > 1 and has_jump(
            lambda z: self.measure.density(z.ravel()).reshape(z.shape), cells
        )

    @cached_property
    def grid(self) -> Array:
        """Predictors at which to probe the loss: dense among the data, and far beyond them."""
        if self.link is not None:
            inside = self.link.range.lower < self.level < self.link.range.upper
            centre = round(self.predictor_at(self.level)) if inside else 0
            grid = np.union1d(_PREDICTORS, _PREDICTORS + centre)
        else:
            roots = self.loss.roots[:: len(self.loss.y) // _SAMPLE + 1]
            roots = spread_sample(np.append(roots[np.isfinite(roots)], self.level), 64)
            centres = [self.level, *self.edges, *filter(np.isfinite, attrs.astuple(self.walls))]
            rays = np.add.outer(centres, self.spread * np.append(-_FAR, _FAR)).ravel()
            grid = np.unique(np.concatenate([roots, np.linspace(roots[0], roots[-1], 256), rays]))
        predicted = self.predict(grid)
        return grid[(predicted > self.walls.lower) & (predicted < self.walls.upper)]

    @cached_property
    def constant_rate(self) -> float | None:
        """k, if it is the same everywhere, as for a canonical link."""
        if self.link is None:
            return constant_density(self.measure)
        rates = self._rate(self.predict(_PREDICTORS))
        constant = not self.edges and np.ptp(rates) < 1e-12 * rates[0]
        return float(rates[len(rates) // 2]) if constant else None

    @cached_property
    def plateaus(self) -> bool:
        if self.constant_rate is not None or self.measure.atoms:
            return bool(self.measure.atoms)
        return bool(self.edges) or not self._rate(self.predict(self.grid)).all()

    @cached_property
    def convex(self) -> bool:
        """Whether k·V rises in t: for certain if k is constant, and otherwise on a grid."""
        if self.measure.atoms or self.constant_rate is not None:
            return not self.measure.atoms
        if self.plateaus or not len(self.grid):
            return False
        predicted = self.predict(self.grid)
        outcomes = spread_sample(self.loss.y, 16)[:, None]
        slopes = self._rate(predicted) * call_unchecked(
            self.loss.loss.functional, predicted, outcomes
        )
        return bool(np.all(np.diff(slopes) >= -1e-9 * np.abs(slopes[:, 1:])))

    @cached_property
    def loss_unit(self) -> float:
        """The rough size of one row's loss."""
        rows = slice(None, None, len(self.loss.y) // _SAMPLE + 1)
        if (density := constant_density(self.measure)) is None:
            around = [self.level - self.spread / 2, self.level + self.spread / 2]
            probes = np.concatenate([self.loss.roots[rows], around])
            probes = probes[~self.loss.loss.domain.excludes(probes)]
            density = typical(self.measure.density(probes)) or 1.0
        near = min(self.level + self.spread / 2, domain_of(self.loss.loss.functional).upper)
        return density * typical(self.loss.bound.take(rows).at(near)) * self.reach

    @cached_property
    def reach(self) -> float:
        """The spread, or the narrowest window of the density if that is less."""
        supports = filter(None, (support_of(term) for _, term in terms_of(self.measure)))
        return min([self.spread, *(support.upper - support.lower for support in supports)])

    def predict(self, t: Array) -> Array:
        return t if self.link is None else self.link(t)

    def predictor_at(self, prediction: float) -> float:
        """The least predictor whose prediction reaches this one."""
        if self.link is None:
            return prediction
        low, high = -1024.0, 1024.0
        with np.errstate(over="ignore"):
            for _ in range(64):
                middle = (low + high) / 2
                reached = self.link(np.array([middle]))[0] >= prediction
                low, high = (low, middle) if reached else (middle, high)
        return high

    def admits(self, predicted: Array) -> bool:
        lowest, highest = predicted.min(), predicted.max()
        inside = self.walls.lower <= lowest and highest <= self.walls.upper
        return bool(inside and -np.inf < lowest and highest < np.inf)

    def slopes(self, predicted: Array) -> Array:
        """The derivative in t."""
        predicted = self._inside(predicted)
        return self.rate(predicted) * self._values(predicted)

    def curvatures(self, t: Array, predicted: Array) -> Array:
        """The second derivative in t."""
        predicted = self._inside(predicted)
        curvatures = self.rate(predicted) * self.link_slope(predicted) * self.rise(predicted)
        if self.constant_rate is None:
            curvatures += self._values(predicted) * self.rate_slope(t, self.rate_step(t))
        return curvatures

    def secants(self, predicted: Array) -> Array:
        """The curvature of the parabola through each row's root: never negative."""
        predicted = self._inside(predicted)
        away = predicted - self.loss.roots
        least = max(self.rounding, 1e-6) * self.spread + 16 * EPSILON * np.abs(predicted)
        away = np.copysign(np.maximum(np.abs(away), least), away)
        ratios = np.nan_to_num(self._at(self.loss.roots + away) / away, posinf=0, neginf=0)
        secants: Array = self.rate(predicted) * self.link_slope(predicted) * ratios
        return secants

    def barrier(self, predicted: Array, order: int) -> PerRow:
        """The first or second derivative of −log(distance to a wall), times the rounding."""
        total: PerRow = 0.0
        for wall in (self.walls.lower, self.walls.upper) if self.rounding else ():
            if np.isfinite(wall):
                total += (self.link_slope(predicted) / (wall - self._inside(predicted))) ** order
        return self.rounding * self.loss_unit * total

    def rate(self, predicted: Array) -> PerRow:
        return self._rate(predicted) if self.constant_rate is None else self.constant_rate

    def rate_step(self, t: Array) -> Array:
        """A step in t over which k is nearly linear."""
        reach: PerRow = self.reach if self.link is None else 1.0
        if self.walled:
            inside = self._inside(self.predict(t))
            room = np.minimum(inside - self.walls.lower, self.walls.upper - inside)
            reach = np.minimum(reach, room / self.link_slope(inside))
        share = min(1e-5, self.rounding / 100) if self.rounding and self.density_jumps else 1e-5
        least: Array = 64 * EPSILON * (np.abs(t) + (self.link is not None))
        return np.maximum(share * reach, least)

    def rate_slope(self, t: Array, step: PerRow) -> Array:
        low, high = t - step, t + step
        below, above = (self._rate(self._inside(self.predict(end))) for end in (low, high))
        return (above - below) / (high - low)

    def link_slope(self, predicted: Array) -> PerRow:
        return 1.0 if self.link is None else self.link.slope(predicted)

    def rise(self, predicted: Array) -> Array:
        """∂V/∂z."""
        return self._on_lattice(predicted)[1] if self._rounded else self.loss.bound.slope(predicted)

    @property
    def _rounded(self) -> bool:
        return bool(self.rounding) and not self.loss.bound.is_linear

    def _at(self, predicted: Array) -> Array:
        return self.loss.bound.at_or_nan(predicted)

    def _values(self, predicted: Array) -> Array:
        return self._on_lattice(predicted)[0] if self._rounded else self._at(predicted)

    def _on_lattice(self, predicted: Array) -> tuple[Array, Array]:
        """The value and slope of V joined up between lattice points, which smooths any jump."""
        width, origin = self._width, self._lattice_origin
        low = origin + width * (np.rint((predicted - origin) / width) - 0.5)
        below, above = self._at(low), self._at(low + width)
        slopes = (above - below) / width
        values = below + slopes * (predicted - low)
        if (lost := ~np.isfinite(values)).any():
            return np.where(lost, self._at(predicted), values), np.where(lost, 0, slopes)
        return values, slopes

    @cached_property
    def _lattice_origin(self) -> Array:
        return np.where(np.isfinite(self.loss.roots), self.loss.roots, self.level)

    @property
    def _width(self) -> float:
        return max(self.rounding * self.reach, 64 * EPSILON * abs(self.level))

    def _rate(self, predicted: Array) -> Array:
        first, *others = (s * self._density(term, predicted) for s, term in terms_of(self.measure))
        density = sum(others, first)
        return density if self.link is None else density * self.link.slope(predicted)

    def _density(self, term: Measure, predicted: Array) -> Array:
        if not (self.rounding and self.density_jumps) or domain_of(term) != REAL_LINE:
            return term.density(predicted)
        if has(term, HasIntegrals):
            low, high = predicted - self._width / 2, predicted + self._width / 2
            return term.mass(low, high) / (high - low)
        share = (predicted - self.level) / self._width % 1
        low = predicted - share * self._width
        return (1 - share) * term.density(low) + share * term.density(low + self._width)

    def _inside(self, predicted: Array) -> Array:
        """Predictions on a wall moved just off it, where h·V has its limit instead of ∞·0."""
        if not self.walled:
            return predicted
        lower, upper, least = self.walls.lower, self.walls.upper, 1e-60 * self.spread
        return np.clip(
            predicted, np.nextafter(lower + least, upper), np.nextafter(upper - least, lower)
        )
