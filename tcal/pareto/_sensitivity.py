"""Which conclusions of a fit hold under every loss with a bounded trade-off.

The losses are the fit's own with its measure tilted by a factor between 1 and Γ. A minimiser of one
is a proper Pareto optimum in Geoffrion's sense, and a correct model has only one for all of them.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence
from tcal._engine import LossLike
from tcal._numerics import as_generator
from tcal._results import Table, Tabular, percent
from tcal.core import Array, ModelLike, Seed, as_number
from tcal.fitting import Fit, Refit, Tilting, fit
from tcal.pareto._envelope import envelope
from tcal.pareto._family import MOST_TRADEOFF, Family, check_family
from tcal.pareto._pulls import pull_pvalues
from tcal.pareto._study import position_of
from tcal.pareto._universal import premise_of
from tcal.plotting import draw_sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN_TRADEOFFS = 33


@attrs.frozen(eq=False, repr=False, slots=False)
class Sensitivity(Tabular):
    """Each array has one entry a parameter.

    `params` is the plain fit. `lowest` and `highest` are the estimated range over the family of
    losses, and `lower` and `upper` its confidence limits, which are NaN where `why_no_limits`
    gives a reason.
    """

    params: Array
    lowest: Array
    highest: Array
    lower: Array
    upper: Array
    names: tuple[str, ...]
    tradeoff: float
    confidence: float
    _family: Family
    _members: list[Refit]
    _seed: Seed

    @property
    def fit(self) -> Fit:
        """The plain fit."""
        return self._family.tilting.fit

    @property
    def knots(self) -> Array:
        """The thresholds between which a tilt is linear."""
        return self._family.tilting.knots.places.copy()

    @property
    def pulls(self) -> Array:
        """∂β/∂t at the plain fit, one row a knot: where more weight would move each parameter."""
        return self._family.tilting.plain.pulls.copy()

    @property
    def tilts(self) -> Array:
        """The heights at the `knots` of all tilts that were fitted, one a row."""
        return np.array([each.heights for each in self._members])

    @property
    def fits(self) -> Array:
        """The parameters under each of the `tilts`."""
        return np.array([each.params for each in self._members])

    @cached_property
    def pvalues(self) -> Array:
        """Of the null that the parameter does not depend on the loss."""
        return pull_pvalues(self._family.tilting, self._seed)

    @cached_property
    def pvalue(self) -> float:
        """Of the null that no parameter does, as in `universal_optimum_test`."""
        return premise_of(self.fit)[1]

    @cached_property
    def breakdown(self) -> Array:
        """The largest trade-off at which the limits exclude zero.

        It is 1 where the plain interval holds zero, and infinite where they exclude it at 1,024.
        """
        return self._family.breakdown()

    @property
    def why_no_limits(self) -> str | None:
        return self.fit.why_no_errors

    @property
    def assumptions(self) -> str:
        return self.fit.assumptions

    def envelope(
        self, X: Any, *, limits: bool = True, offset: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Confidence limits for the range of each row's prediction, or else the estimated range."""
        return envelope(self.fit, self._members, X, offset, self.confidence if limits else None)

    def table(self) -> Table:
        columns: dict[str, Any] = {"parameter": self.names, "estimate": self.params}
        columns |= {"lowest": self.lowest, "highest": self.highest}
        columns |= {"lower": self.lower, "upper": self.upper}
        columns |= {"pvalue": self.pvalues, "breakdown": self.breakdown}
        notes = [
            f"lowest, highest: the estimated range. lower, upper: its {percent(self.confidence)} "
            "limits.",
            "pvalue: a small one says that the parameter depends on the loss.",
            "breakdown: the trade-off at which the limits reach zero; inf is beyond "
            f"{MOST_TRADEOFF:,g}.",
        ]
        if self.why_no_limits:
            notes.append(f"No limits. {self.why_no_limits}")
        if np.isinf([self.lower, self.upper]).any():
            notes.append("Under some tilt the loss hardly curves, so the limits are infinite.")
        if failed := sum(not each.converged for each in self._members):
            notes.append(f"{failed} refits stopped short of a minimum, so the range may be wider.")
        title = (
            f"Parameters under all losses that weigh no threshold more than {self.tradeoff:g} "
            "times another"
        )
        return Table(columns, title, [*notes, f"Assumes {self.assumptions}."])

    def plot(self, ax: "Axes | None" = None, *, param: int | str = -1) -> "Axes":
        """Draw one parameter's range as the trade-off grows, and which thresholds pull on it."""
        j = position_of(param, self.names)
        tradeoffs = np.geomspace(1, max(self.tradeoff, 2), _DRAWN_TRADEOFFS)
        ranges, limits = np.array([self._family.at(each) for each in tradeoffs])[..., j].swapaxes(
            0, 1
        )
        return draw_sensitivity(
            ax, tradeoffs, ranges, limits, self.knots, self.pulls[:, j], self.names[j]
        )


def sensitivity(
    model: ModelLike,
    X: Any,
    y: ArrayLike,
    loss: LossLike,
    tradeoff: float = 4,
    knots: int = 5,
    *,
    confidence: float = 0.95,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
) -> Sensitivity:
    """The range of each parameter over all losses that weigh thresholds nearly as `loss` does.

    Args:
        model: A model, or its name.
        X: The covariates, as for `fit`.
        y: The outcomes.
        loss: The loss of the plain fit, or a functional for its default loss.
        tradeoff: Γ, from 1 to 1,024. The loss's measure is tilted by a factor from 1 to Γ.
        knots: The tilt is linear between so many ranks of the plain fit's predictions.
        confidence: That of the limits.
        weights: Case weights.
        offset: One number a row, which joins the linear predictor.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the plain fit and the null law of the tests.

    Returns:
        The ranges with their limits, the tests, and the trade-offs at which signs are in doubt.

    >>> x = np.linspace(0, 2, 500)
    >>> y = x**2 + np.random.default_rng(0).normal(0, 0.2, 500)
    >>> found = sensitivity("linear", x, y, "mean")
    >>> print(f"{found.lower[1]:.1f} to {found.upper[1]:.1f}", found.pvalues[1] < 0.001)
    1.7 to 2.3 True
    """
    tradeoff, knots = check_family(tradeoff, knots)
    confidence = as_number("confidence", confidence, 0, 1)
    plain = fit(model, X, y, loss, weights=weights, offset=offset, dependence=dependence, rng=rng)
    return sensitivity_of(plain, tradeoff, knots, confidence, rng)


def sensitivity_of(
    plain: Fit, tradeoff: float = 4, knots: int = 5, confidence: float = 0.95, rng: Seed = None
) -> Sensitivity:
    """`sensitivity` of a fit that is at hand, with checked options."""
    family = Family(Tilting.of(plain, knots), confidence)
    (lowest, highest), (lower, upper) = family.at(tradeoff)
    seed = None if rng is None else int(as_generator(rng).integers(2**32))
    return Sensitivity(
        plain.params,
        lowest,
        highest,
        lower,
        upper,
        plain.names,
        tradeoff,
        confidence,
        family,
        family.members(tradeoff),
        seed,
    )
