"""Is one parameter dominated?

The elementary loss at η has a gradient proportional to E[V(m, Y)·∇m | m = η]. Summed over windows
of thresholds these give g_k, with covariance S_k, and

    T = max over d of min over k of −dᵀg_k / √(dᵀS_k d).

If the parameter is best for some mixture of the window losses, T² is asymptotically at most χ²_p.
With a bounded trade-off, the losses at the corners of the family take the windows' place.
"""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence
from tcal._engine import Loss, LossLike, bind, bind_loss, jacobian
from tcal._results import Table, Tabular, p_is
from tcal.core import Array, Indices, ModelLike, Seed
from tcal.losses import Uniform
from tcal.pareto._assembly import Windows
from tcal.pareto._corners import TiltScanner
from tcal.pareto._family import check_family
from tcal.pareto._scanner import Scanner
from tcal.pareto._study import Study, check_study
from tcal.plotting import draw_window_gains

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HALVINGS = 60


@attrs.frozen(eq=False, repr=False)
class ParetoTest(Tabular):
    """A small `pvalue` says that moving along `direction` lowers the loss of every window.

    `direction` has length one, or is zero where no direction does so even on the sample. Each row
    of `windows` holds two thresholds, and the last is the whole line. `gains` says by how many
    standard errors each window's loss falls, and `statistic` is the least of them. A window's loss
    is that under `Uniform` on it, plus the last one's times a small or zero `overall_shares`.

    With a `tradeoff`, a window is the span of one knot's hat function, which takes the place of
    `Uniform`, and `statistic` is the least gain of any loss in the family.
    """

    pvalue: float
    statistic: float
    degrees_of_freedom: int
    params: Array
    direction: Array
    names: tuple[str, ...]
    windows: Array
    gains: Array
    overall_shares: Array
    _study: Study
    _tilts: TiltScanner | None = None

    @property
    def tradeoff(self) -> float | None:
        return None if self._tilts is None else self._tilts.tradeoff

    @property
    def assumptions(self) -> str:
        return self._study.rows.dependence.description

    @property
    def better(self) -> Array | None:
        """A parameter along `direction` whose window losses were checked to be lower, or None."""
        return self._improvement[0]

    @property
    def loss_changes(self) -> Array | None:
        """The mean loss of `better` less that of `params`, under `Uniform` on each window."""
        return self._improvement[1]

    @cached_property
    def _improvement(self) -> tuple[Array | None, Array | None]:
        if not self.direction.any():
            return None, None
        study, z = self._study, self._study.predict(self.params)
        step = _first_step(study, self.params, self.direction)
        # The window with the least evidence is the likeliest to fail; all need the overall change.
        order = np.append(len(self.gains) - 1, np.argsort(self.gains[:-1]))
        for halvings in range(_HALVINGS):
            moved = np.clip(self.params + step / 2**halvings * self.direction, *study.bounds)
            changes = self._changes_if_all_fall(z, study.predict(moved), order)
            if changes is not None:
                return moved, changes
        return None, None

    def _changes_if_all_fall(self, z: Array, moved: Array, order: Indices) -> Array | None:
        study, changes = self._study, np.zeros(len(order))
        if not study.admits(moved.min(), moved.max()):
            return None
        if self._tilts is not None:
            return self._tilts.changes_if_all_fall(z, moved)
        for window in order:
            changes[window] = _window_change(study, z, moved, *self.windows[window])
            if not changes[window] + self.overall_shares[window] * changes[-1] < 0:
                return None
        return changes

    def table(self) -> Table:
        columns: dict[str, Array | tuple[str, ...]] = {
            "parameter": self.names,
            "tested": self.params,
        }
        title = f"Pareto test: {p_is(self.pvalue)} (T = {self.statistic:.3g})"
        note = "The data do not show this parameter to be dominated."
        if self.pvalue <= 0.05:
            losses = f"the losses of {len(self.windows)} windows"
            if self.tradeoff is not None:
                losses = f"all losses with a trade-off of up to {self.tradeoff:g}"
            note = f"Dominated, at the 5% level, under {losses}."
            columns["direction"] = self.direction
            if self.better is not None:
                columns["better"] = self.better
        return Table(columns, title, [note, f"Assumes {self.assumptions}."])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each window's gain along `direction`, against the 5% critical value."""
        z = self._study.predict(self.params)
        critical = critical_value(self.degrees_of_freedom, 0.95)
        spans = np.clip(self.windows, z.min(), z.max())
        shown = slice(max(len(spans) - 1, 1))
        return draw_window_gains(ax, spans[shown], self.gains[shown], critical)


def pareto_test(
    model: ModelLike,
    X: ArrayLike,
    y: ArrayLike,
    functional: LossLike,
    params: ArrayLike,
    *,
    tradeoff: float | None = None,
    knots: int = 5,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
) -> ParetoTest:
    """Test the null that no nearby parameter is better than `params` under every consistent loss.

    Args:
        model: A model, or a name such as "linear".
        X: The covariates, as for `fit`.
        y: The outcomes.
        functional: A name or a function V(z, y). With a `tradeoff`, it may be the loss that is
            tilted.
        params: The parameters to test.
        tradeoff: With it, only the losses count that `sensitivity` allows for this trade-off, so
            more parameters are rejected.
        knots: As for `sensitivity`, where there is a `tradeoff`.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.

    Returns:
        The `.pvalue`, the `.direction` that improves, and a `.better` parameter if one was found.

    >>> x = np.linspace(0, 1, 500)
    >>> y = x + np.random.default_rng(0).normal(0, 0.1, 500)
    >>> pareto_test("linear", x, y, "mean", [0.2, 1]).pvalue < 0.001
    True
    """
    from scipy.special import chdtrc

    scanner = scanner_for(model, X, y, functional, weights, dependence, tradeoff, knots, None)
    study = scanner.study
    tested = study.check_params("params", params)
    windows = scanner.scan(tested[None], strict=True).get(0)
    assert windows is not None
    statistic, best = windows.cone.maximise()
    direction, gains = np.zeros(study.size), np.zeros(len(windows.lower))
    if best is not None:
        direction, gains = _unit(windows.basis @ best), windows.cone.ratios(best)[: len(gains)]
    return ParetoTest(
        1.0 if best is None else float(chdtrc(windows.rank, statistic**2)),
        statistic,
        windows.rank,
        tested,
        direction,
        study.names,
        np.column_stack([windows.lower, windows.upper]),
        gains,
        windows.shares,
        kept := attrs.evolve(study, rows=study.rows.detached()),
        attrs.evolve(scanner, study=kept) if isinstance(scanner, TiltScanner) else None,
    )


def scanner_for(
    model: ModelLike,
    X: ArrayLike,
    y: ArrayLike,
    functional: LossLike,
    weights: ArrayLike | None,
    dependence: Dependence | None,
    tradeoff: float | None,
    knots: int,
    rng: Seed,
) -> Scanner | TiltScanner:
    """Checked input, with what finds a parameter's gradients under the losses in question."""
    if tradeoff is None or (isinstance(tradeoff, float) and tradeoff == np.inf):
        return Scanner(check_study(model, X, y, functional, weights, dependence))
    family = check_family(tradeoff, knots)
    study = check_study(model, X, y, functional, weights, dependence, tilted=True)
    return TiltScanner.of(study, *family, rng)


@lru_cache
def critical_value(rank: int, confidence: float) -> float:
    from scipy.special import chdtri

    return float(np.sqrt(chdtri(max(rank, 1), 1 - confidence)))


def is_rejected(windows: Windows, confidence: float) -> bool:
    """The test's decision alone, which is quicker than its statistic."""
    return windows.cone.direction_beyond(critical_value(windows.rank, confidence)) is not None


def _unit(vector: Array) -> Array:
    scaled: Array = vector / np.abs(vector).max()
    return scaled / np.linalg.norm(scaled)


def _first_step(study: Study, params: Array, direction: Array) -> float:
    """About the step beyond which the overall loss rises again."""
    z, bound = study.predict(params), bind(study.functional, study.rows.y)
    pace = np.abs(jacobian(study.model, params, study.X, study.bounds) @ direction).mean()
    step = float(2 * (study.spread + np.abs(z - study.level).mean()) / pace)
    for _ in range(4 * _HALVINGS):
        near, far = (
            study.predict(np.clip(params + share * step * direction, *study.bounds))
            for share in (0.99, 1)
        )
        if (
            study.admits(far.min(), far.max())
            and study.rows.mean(bound.at(far) * (far - near)) <= 0
        ):
            break
        step *= 0.8
    return step


def _window_change(study: Study, z: Array, moved: Array, lower: float, upper: float) -> float:
    rows = study.rows
    touched = np.flatnonzero(np.clip(z, lower, upper) != np.clip(moved, lower, upper))
    if not len(touched):
        return 0.0
    before, after = (np.clip(each[touched], lower, upper) for each in (z, moved))
    # Thresholds that no prediction crosses add the same to both losses, and only cost digits.
    crossed = Uniform(min(before.min(), after.min()), max(before.max(), after.max()))
    loss = bind_loss(Loss(study.functional, crossed), rows.y[touched])
    change = loss.per_row(after) - loss.per_row(before)
    total = change.sum() if rows.weights is None else change @ rows.weights[touched]
    return float(total / rows.total_weight)
