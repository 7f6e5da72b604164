"""The monitor: its settings, its state, and how a batch moves it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Outcomes, OutcomesLike, Rows, as_given, as_outcomes, as_records
from tcal._engine import BoundV, LossLike, functional_of
from tcal._results import Table, Tabular, counted, p_is, percent
from tcal._storage import Record, describe_target, restore_target
from tcal.calibration import Direction
from tcal.core import Array, HasValueRange, Interval, as_count, as_number, has, name_of, proviso_of
from tcal.monitoring._bettor import Bettor
from tcal.monitoring._bounds import SIDES, Bounds
from tcal.monitoring._finding import Finding
from tcal.monitoring._ledger import Ledger
from tcal.monitoring._plan import Plan
from tcal.monitoring._scores import Origin, Scores, checked_batch, scored
from tcal.monitoring._trail import Trail

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_HORIZON = 1000
_ROWS_AT_ONCE = 8192


@attrs.frozen(eq=False)
class _State:
    """Row t goes to bettor t mod horizon. The ledger gives way to the finding at the alarm."""

    bettors: tuple[Bettor, ...]
    account: Ledger | Finding
    trail: Trail = attrs.field(factory=Trail)
    origin: Origin | None = None
    last_outcome: Array | None = None


class Monitor(Tabular):
    """Watches predictions in time order, and raises an alarm when they are not calibrated.

    If they are calibrated given all that was known when they were made, the chance of ever raising
    an alarm is at most 1 − `confidence`, however often one looks and however long it runs.

    Args:
        functional: A name such as "quantile:0.9", a function V(z, y), or a loss.
        confidence: The least chance that calibrated predictions never raise an alarm.
        horizon: Predictions are made this many rows ahead, so that nearer errors may be related.
        outcomes: "binary", "non-negative" or a pair (lowest, highest). Nothing is inferred, and a
            declaration makes a side `exact` and quicker.

    >>> import tcal
    >>> monitor = tcal.Monitor("quantile:0.9")
    >>> monitor.update([0, 0, 2, 0, 0, 0, 0, 0, 0, 0] * 30, [1] * 300).alarm is None
    True
    >>> monitor.update([2] * 20, [1] * 20).direction
    'too low'
    """

    _kind: ClassVar[str] = "monitor"

    def __init__(
        self,
        functional: LossLike,
        confidence: float = 0.95,
        horizon: int = 1,
        *,
        outcomes: OutcomesLike | None = None,
    ) -> None:
        self._target, self._functional = functional, functional_of(functional)
        self._confidence = as_number("confidence", confidence, 0, 1)
        self._outcomes = as_outcomes("real" if outcomes is None else outcomes)
        horizon = as_count("horizon", horizon, most=_LONGEST_HORIZON)
        self._bounds, self._plan = Bounds.of(self._functional, self._outcomes), Plan.standard()
        self._state = _State((Bettor.fresh(self._plan),) * horizon, Ledger.fresh())

    def update(self, y: ArrayLike, z: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Take the next outcomes `y` and predictions `z`, one or many, and return the monitor.

        `weights` share one scale over all batches, on which None stands for 1. A row of weight
        zero is as if absent. A batch with bad input raises `InputError` and changes nothing.
        """
        rows = checked_batch(self._functional, self._outcomes, y, z, weights)
        if rows is not None:
            self._state = self._after_batch(self._state, rows)
        return self

    @property
    def confidence(self) -> float:
        return self._confidence

    @property
    def horizon(self) -> int:
        return len(self._state.bettors)

    @property
    def rows(self) -> int:
        """How many rows it has taken."""
        return self._state.trail.rows

    @property
    def pvalue(self) -> float:
        """One over the highest evidence so far. It is valid whenever one looks, and never rises."""
        return 1 / float(self._state.trail.highest.max(initial=1))

    @property
    def finding(self) -> Finding | None:
        """What the first alarm found, or None."""
        return account if isinstance(account := self._state.account, Finding) else None

    @property
    def alarm(self) -> int | None:
        """The number of rows at the first alarm, or None."""
        return None if self.finding is None else self.finding.alarm

    @property
    def direction(self) -> Direction | None:
        """Whether predictions were "too high" or "too low" at the alarm, or None."""
        return None if self.finding is None else self.finding.direction

    @property
    def asymptotic(self) -> tuple[Direction, ...]:
        """The directions in which no declared bound makes the chance of a false alarm exact."""
        kinds = zip(SIDES, self._bounds.kinds, strict=True)
        return tuple(side for side, kind in kinds if kind != "declared")

    @property
    def exact(self) -> bool:
        """Whether the chance of a false alarm holds for every distribution, in both directions."""
        return not self.asymptotic

    @property
    def assumptions(self) -> str:
        ahead = f"{counted(self.horizon, 'row')} earlier"
        parts = [f"rows are in time order, and each prediction and weight was set {ahead}"]
        return "; ".join(
            filter(None, [*parts, self._outcomes.assumption, proviso_of(self._functional)])
        )

    @property
    def verdict(self) -> str:
        """The finding in words, or that there is none."""
        if (found := self.finding) is None:
            return "no alarm"
        if not (self._bounds.two_valued and has(self._functional, HasValueRange)):
            return str(found)
        low, high = self._functional.value_range(np.zeros(1))
        if isinstance(low, np.ndarray) or isinstance(high, np.ndarray):
            return str(found)
        # V takes two values whatever z is, so its mean tells how often it took each.
        place, meant = ("above", high) if found.direction == "too low" else ("below", -low)
        share, meant = (meant + abs(found.mean)) / (high - low), meant / (high - low)
        return f"{found} ({100 * share:.3g}% of outcomes lay {place} them, not {percent(meant)})"

    def restarted(self) -> "Monitor":
        """A monitor with the same settings and no rows, as for a model that was mended."""
        return Monitor(self._target, self.confidence, self.horizon, outcomes=self._outcomes)

    def table(self) -> Table:
        """The evidence over time: its highest value in each of up to 256 stretches of rows."""
        trail = self._state.trail
        pvalues = 1 / np.maximum.accumulate(trail.highest.clip(1))
        return Table({"rows": trail.ends, "evidence": trail.highest, "pvalue": pvalues})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The evidence over time, the threshold and the alarm."""
        from tcal.plotting import draw_evidence

        trail, found = self._state.trail, self.finding
        span = None if found is None else (found.since, found.alarm)
        return draw_evidence(ax, trail.ends, trail.highest, 1 / (1 - self.confidence), span)

    def __repr__(self) -> str:
        name = self._target if isinstance(self._target, str) else name_of(self._functional)
        level = percent(1 - self.confidence)
        lines = [
            f"Monitor of {name} after {counted(self.rows, 'row')}: {p_is(self.pvalue)}",
            "No alarm." if self.alarm is None else f"Alarm at row {self.alarm:,}: {self.verdict}.",
            f"The chance of ever raising a false alarm is at most {level}.",
        ]
        return "\n".join([*lines, *self._caveats()])

    def _caveats(self) -> Iterator[str]:
        loose = " and ".join(f"'{side}'" for side in self.asymptotic)
        firm = "".join(f"exact for '{side}' and " for side in SIDES if side not in self.asymptotic)
        reach = f"{firm}only asymptotic for {loose}, where V has no declared bound"
        yield f"That is {'exact' if self.exact else reach}."
        if self.asymptotic:
            yield (
                "There, large outcomes too rare to have been seen yet can cause a false alarm. "
                "Declare a range with outcomes= to rule that out."
            )
        yield f"It assumes that {self.assumptions}."
        if self.rows > 1 and not any(each.informative for each in self._state.bettors):
            yield (
                "Where outcomes have not varied yet, a rare one could be of any size, so a side "
                "without a bound cannot alarm. Declare the outcomes if they have a limit."
            )

    def _repr_html_(self) -> str:
        return Table({}, notes=repr(self).split("\n")).html()

    def _after_batch(self, state: _State, rows: Rows) -> _State:
        first_weight = 1.0 if rows.weights is None else float(rows.weights[0])
        origin = state.origin or Origin(first_weight, float(rows["z"][0]))
        last = rows.y[:1] if state.last_outcome is None else state.last_outcome
        length = _ROWS_AT_ONCE * min(self.horizon, 32)
        for bound, z, scores in scored(self._functional, self._bounds, rows, origin, last, length):
            state = self._after(state, bound, z, scores)
        return attrs.evolve(state, origin=origin, last_outcome=rows.y[-1:].copy())

    def _after(self, state: _State, bound: BoundV, z: Array, scores: Scores) -> _State:
        bettors, horizon, seen = list(state.bettors), self.horizon, state.trail.rows
        evidence, larger = np.empty((2, len(z)))
        alarms = []
        for offset in range(min(horizon, len(z))):
            own, turn = slice(offset, None, horizon), (seen + offset) % horizon
            bettors[turn], play = bettors[turn].after(self._plan, self._bounds, scores.take(own))
            # Each bettor has a part of the level: their average is no supermartingale.
            evidence[own], larger[own] = play.evidence / horizon, play.larger
            if (passed := evidence[own] >= 1 / (1 - self.confidence)).any():
                row = int(passed.argmax())
                alarms.append((offset + row * horizon + 1, play.leader(self._plan, row)))
        account = state.account
        if isinstance(account, Ledger):
            stop, leader = min(alarms, default=(len(z), None))
            part = slice(stop)
            account = account.after(bound.take(part), z[part], scores.take(part), larger[part])
            if leader is not None:
                account = Finding.of(seen + stop, leader, account.stretches())
        trail = state.trail.after(evidence)
        return attrs.evolve(state, bettors=tuple(bettors), account=account, trail=trail)

    def _content(self) -> Mapping[str, Any]:
        state, within = self._state, self._outcomes.range
        last = [] if state.last_outcome is None else as_given(state.last_outcome).ravel().tolist()
        columns = len(last) if len(last) > 1 else 0
        return {
            "functional": describe_target(self._target, measure=False, columns=columns),
            "confidence": self.confidence,
            "outcomes": {
                "lowest": float(within.lower),
                "highest": float(within.upper),
                "two_valued": self._outcomes.two_valued,
            },
            "bounds": self._bounds.stored(),
            "plan": self._plan.stored(),
            "origin": state.origin and attrs.asdict(state.origin),
            "last_outcome": last,
            "bettors": [each.stored() for each in state.bettors],
            "evidence": state.trail.stored(),
            "ledger" if self.finding is None else "finding": state.account.stored(),
        }

    @classmethod
    def _restored(cls, content: Record, functional: LossLike | None) -> Self:
        self = cls.__new__(cls)
        self._target = restore_target(content.record("functional"), functional)
        self._functional = functional_of(self._target)
        self._confidence = as_number("confidence", content.number("confidence"), 0, 1)
        declared = content.record("outcomes")
        within = Interval(declared.number("lowest"), declared.number("highest"))
        self._outcomes = Outcomes(within, declared.flag("two_valued"), declared=True)
        self._bounds = Bounds.restored(content.record("bounds"))
        self._plan = Plan.restored(content.record("plan"))
        bettors = tuple(Bettor.restored(each, self._plan) for each in content.records("bettors"))
        content.require(bettors, "bettors", "is empty")
        trail = Trail.restored(content.record("evidence"))
        account = (
            Finding.restored(content.record("finding"))
            if content.has("finding")
            else Ledger.restored(content.record("ledger"), trail.rows)
        )
        self._state = _State(bettors, account, trail)
        if trail.rows:
            first = content.record("origin")
            origin = Origin(first.number("weight"), first.number("prediction"))
            last = content.numbers("last_outcome", finite=True)
            content.require(len(last), "last_outcome", "is empty")
            last = as_records([*last[:, None]])
            self._state = attrs.evolve(self._state, origin=origin, last_outcome=last)
        return self
