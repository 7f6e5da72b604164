"""A fit, made again under tilts t(η) of its loss's measure.

β(t) solves Σ w·t(m)·h(m)·V·∇m = 0, and is found by descent from the plain fit. With g_k that sum
for knot k's hat function and A its derivative in β, ∂β/∂t_k = −A⁻¹g_k. A is the sandwich's bread:
the plain one with t as weights, plus Σ w·t′·h·V·∇m∇mᵀ.
"""

from functools import cached_property

import attrs
import numpy as np

from tcal._inference import RowDependence, dependence_of
from tcal._numerics import as_generator, ratio
from tcal.core import Array, Design, InputError, Matrix, as_count
from tcal.fitting._descent import absolute_inverse, descend
from tcal.fitting._posed import pose
from tcal.fitting._result import Fit
from tcal.fitting._risk import Risk
from tcal.fitting._sandwich import NotNormalError, expected_derivatives
from tcal.fitting._solve import minimize_automatically
from tcal.fitting._tilts import Knots, Tilted, quantiles

_PRECISION, _PRECISION_AT_JUMPS = 1e-4, 1e-2
"""In standard errors. At a jump of V, rounding it costs more than that anyway."""
_ROUNDED_ROWS = 2.0
"""Times √n. Rounding so many rows moves a fit by about n^(−1/4)/2 of a standard error."""
_LEAST_ROUNDING = 1e-6
_MOST_PARAMETERS = 1000
"""Each of some sixty refits holds three dense matrices with a row and a column for each."""


@attrs.frozen(eq=False)
class Refit:
    """The fit under one tilt. `pulls` is ∂β/∂t, one row a knot.

    `covariances` holds two plain sandwiches: for fixed knots, and for knots that are estimates of
    quantiles. They are infinite where the loss does not curve upwards.
    """

    heights: Array
    params: Array
    pulls: Array
    covariances: Array
    converged: bool
    theta: Array
    hessian: Array

    @property
    def errors(self) -> Array:
        return np.asarray(np.sqrt(np.abs(self.covariances.diagonal(0, 1, 2)).max(axis=0)))


@attrs.frozen(eq=False)
class Scores:
    """The terms of the estimating equation at one point, with one entry a row."""

    design: Design
    """The derivative of the predictor."""
    slopes: Array
    curvatures: Array
    hats: Array
    """The hat functions at the predictions, one row a knot."""

    @property
    def sums(self) -> Array:
        """g_k, one row a knot."""
        return self.design.sums((self.hats * self.slopes).T).T


@attrs.frozen(eq=False, slots=False)
class Tilting:
    """`risk` is the fit's own, with any jumps rounded off. Its minimum is the `plain` refit."""

    fit: Fit
    knots: Knots
    risk: Risk

    @classmethod
    def of(cls, fit: Fit, count: int) -> "Tilting":
        if fit.status in ("failed", "diverging"):
            raise InputError(f"The plain fit is no estimate. {fit.message}")
        if fit.penalty is not None:
            raise InputError("A penalised fit is biased towards zero under every loss alike.")
        as_count("The number of parameters", len(fit.params), most=_MOST_PARAMETERS)
        risk, z = fit._risk, fit.fitted
        knots = Knots.at_ranks(z, risk.shares, count)
        return cls(fit, knots, risk.afresh(attrs.evolve(risk.terms, rounding=_rounding(fit))))

    def refit(self, heights: Array, start: Refit) -> Refit:
        """From the refit under a tilt that is nowhere higher."""
        hessian = start.hessian + np.tensordot(heights - start.heights, self.breads, 1)
        theta, converged = self._solve(heights, start.theta, hessian)
        return self._described(heights, theta, converged, hessian)

    @cached_property
    def plain(self) -> Refit:
        return self._described(np.ones(len(self.knots)), *self._origin, self.breads.sum(axis=0))

    @cached_property
    def scores(self) -> Scores:
        """At the plain fit."""
        theta, risk = self._origin[0], self.risk
        hats = self.knots.hats(risk.predictions(theta))
        return Scores(risk.design(theta), self._slopes(theta), self._curvatures(theta), hats)

    @cached_property
    def breads(self) -> Array:
        """Each hat's part of the plain fit's bread."""
        scores = self.scores
        return np.array([scores.design.gram(hat * scores.curvatures) for hat in scores.hats])

    @cached_property
    def inverse(self) -> Array:
        """That of the plain fit's bread, without the model's own curvature."""
        return absolute_inverse(self.breads.sum(axis=0))

    @property
    def to_params(self) -> Matrix:
        """The map from the coordinates of `scores` to the parameters."""
        return self.risk.predictor.to_params

    @cached_property
    def dependence(self) -> RowDependence:
        return dependence_of(
            self.fit._rows, self.scores.design.dense() * self.scores.slopes[:, None]
        )

    @cached_property
    def has_errors(self) -> bool:
        return bool(np.isfinite(self.fit.standard_errors).any())

    def predictions(self, refit: Refit) -> Array:
        """On the fitted rows."""
        return self.risk.predictions(refit.theta)

    @cached_property
    def _origin(self) -> tuple[Array, bool]:
        theta, risk = self.fit._solution.params, self.risk
        if not risk.terms.rounding or risk.terms.measure.atoms:
            return theta, True
        hessian = risk.design(theta).gram(self._curvatures(theta))
        return self._solve(np.ones(len(self.knots)), theta, hessian)

    def _solve(self, heights: Array, start: Array, hessian: Array) -> tuple[Array, bool]:
        risk, terms = self.risk, self.risk.terms
        if not len(start):
            return start, True
        if terms.measure.atoms:  # the loss jumps, so there is no gradient to follow
            tilted = risk.afresh(terms.under(Tilted(terms.measure, self.knots, heights)))
            solution = minimize_automatically(pose(tilted, start, 0.0, as_generator(None)))[1]
            return solution.params, solution.status != "failed"

        def gradient(theta: Array) -> Array:
            if not terms.admits(z := risk.predictions(theta)):
                return np.full(len(theta), np.nan)
            return risk.design(theta).sums(self._slopes(theta) * self.knots.tilt(heights, z))

        with np.errstate(all="ignore"):
            enough = self._enough * float(heights.mean())
            return descend(gradient, start, hessian, risk.predictor.bounds, enough)

    @cached_property
    def _enough(self) -> float:
        """The fall of the loss that goes with a negligible step, also where there is no noise."""
        risk, theta = self.risk, self.fit._solution.params
        design, terms = risk.design(theta), risk.terms
        inverse = absolute_inverse(design.gram(self._curvatures(theta)))
        noise = np.sum(inverse * design.gram(self._slopes(theta) ** 2)) / len(theta)
        precision = _PRECISION_AT_JUMPS if terms.jumps else _PRECISION
        return float(precision**2 * noise + 1e-22)

    def _slopes(self, theta: Array) -> Array:
        return self.risk.slopes(theta) / self._unit

    @cached_property
    def _unit(self) -> float:
        """Of the loss. In its own units, the meat would overflow long before the fit does."""
        return self.risk.terms.loss_unit or 1.0

    def _curvatures(self, theta: Array) -> Array:
        """Those of the fit's errors, or without any, a guide for the descent."""
        risk = self.risk
        with np.errstate(all="ignore"):
            if self.has_errors:
                try:
                    return risk.weighted(expected_derivatives(risk, theta, 0)[0] / self._unit)
                except NotNormalError:
                    pass
            secants = np.nan_to_num(risk.terms.secants(risk.predictions(theta)))
            return risk.weighted(secants / self._unit)

    def _described(self, heights: Array, theta: Array, converged: bool, guess: Array) -> Refit:
        risk, size, count = self.risk, len(self.fit.params), len(self.knots)
        # The rounding moves all refits alike, and the plain one must be the fit itself.
        params = self.fit.params + self.to_params @ (theta - self._origin[0])
        covariances = np.full((2, size, size), np.nan)
        if risk.terms.measure.atoms or not len(theta):
            pulls = np.zeros((count, size))
            return Refit(heights, params, pulls, covariances, converged, theta, guess)
        z, design, slopes = risk.predictions(theta), risk.design(theta), self._slopes(theta)
        hats = self.knots.hats(z)
        tilt, turned = heights @ hats, slopes * self.knots.slopes(heights, z)
        bread = design.gram(tilt * self._curvatures(theta)) + risk.bending(theta, tilt * slopes)
        bread += self._beyond_noise(design, turned * risk.terms.link_slope(z))
        inverse = absolute_inverse(bread)
        loadings = -(self.to_params @ inverse)
        signs = inverse @ bread  # its eigenvalues are those of the bread, as 1, 0 or −1
        if self.has_errors and np.trace(signs) < np.sum(signs * signs.T) - 1:
            covariances[:] = np.inf
        elif self.has_errors:
            meat = self._meat(design, tilt * slopes)
            both = np.hstack([loadings, -loadings @ design.sums((hats * turned).T)])
            covariances[0] = loadings @ meat[: len(theta), : len(theta)] @ loadings.T
            covariances[1] = both @ meat @ both.T
        pulls = (loadings @ design.sums((hats * slopes).T)).T
        return Refit(heights, params, pulls, covariances, converged, theta, bread)

    def _beyond_noise(self, design: Design, terms: Array) -> Array:
        """Σ term·∇m∇mᵀ, shrunk by the share of its squared size that noise would give.

        In a correct model the sum has mean zero. Where predictions vary little beside the noise,
        t′ is large, and the raw sum would bring some tilt's bread near to singular by chance.
        This is James and Stein's positive part, in the metric of the plain bread.
        """
        total = design.gram(terms)
        whitened, sizes = self.inverse @ total, terms * self._leverage
        seen, noise = float(np.sum(whitened * whitened.T)), float(sizes @ sizes)
        return total * (1 - noise / seen) if seen > noise else 0 * total

    @cached_property
    def _leverage(self) -> Array:
        design = self.scores.design
        return np.asarray(np.einsum("nk,nk->n", design.times(self.inverse), design.dense()))

    def _meat(self, design: Design, slopes: Array) -> Array:
        """The covariance of the scores' sum, followed by the knots' errors."""
        errors = self.knot_errors
        if not self.dependence.independent:
            return self.dependence.covariance(np.vstack([design.dense().T * slopes, errors]).T)
        cross = design.sums((errors * slopes).T)  # this way, dummies stay sparse
        return np.block([[design.gram(slopes * slopes), cross], [cross.T, errors @ errors.T]])

    @cached_property
    def knot_errors(self) -> Array:
        """Each row's influence on each knot, a quantile of predictions that are estimates too."""
        risk, scores, ranks = self.risk, self.scores, self.knots.ranks
        z, shares = self.fit.fitted, risk.weighted(np.ones(len(risk)))
        reach = min(len(z) ** (-1 / 3) / 2, float(ranks[0]))
        low, high = quantiles(z, risk.shares, np.add.outer([-reach, reach], ranks))[:, :, None]
        below, near = z <= self.knots.places[:, None], ((low <= z) & (z <= high)) * shares
        own = ((below @ shares)[:, None] - below) * shares * (high - low) / (2 * reach)
        moves = scores.design.sums((near * risk.terms.link_slope(z)).T).T
        moves = ratio(moves, near.sum(axis=1, keepdims=True))
        return np.asarray(own - scores.design.times(self.inverse @ moves.T).T * scores.slopes)


def _rounding(fit: Fit) -> float:
    """The share of the spread over which jumps of V and of the density are rounded off."""
    terms = fit._risk.terms
    if terms.measure.atoms:
        return 0.0
    if not terms.jumps:
        return terms.density_jumps * len(terms.loss.y) ** -0.5 or terms.walled * _LEAST_ROUNDING
    distances = np.abs(fit.fitted - terms.loss.roots)
    held = min(int(_ROUNDED_ROWS * len(distances) ** 0.5) + len(fit.params), len(distances) // 2)
    width = 2 * float(np.partition(distances, held)[held])
    return float(np.clip(width / terms.reach, _LEAST_ROUNDING, 1))
