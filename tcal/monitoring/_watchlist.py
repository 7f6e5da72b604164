"""Many monitors that share one chance of a false alarm: the state of `tcal monitor`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import attrs

from tcal._data import Outcomes
from tcal._engine import LossLike
from tcal._results import Table, Tabular, percent
from tcal._storage import Record
from tcal.comparison import describe
from tcal.monitoring._monitor import Monitor

Labels = tuple[str | None, ...]
_RESERVE = 0.2


@attrs.define(eq=False)
class Watch:
    """A monitor, its `share` of the level, and the times of its last row and of its alarm."""

    monitor: Monitor
    share: float
    last_time: str | None = None
    alarm_time: str | None = None

    @property
    def pvalue(self) -> float:
        """Allowing for the other monitors."""
        return min(self.monitor.pvalue / self.share, 1.0)


@attrs.define(eq=False, repr=False)
class Watchlist(Tabular):
    """`watches` by their labels in `columns`. `settings` holds the options that must not change.

    The `founders`, who came with the first rows, share the level equally. If others may follow,
    a part is held back, of which the kth monitor in all gets founders/((k − 1)·k).
    """

    _kind: ClassVar[str] = "watchlist"

    confidence: float
    columns: Sequence[str]
    settings: Mapping[str, str]
    reserve: float
    founders: int = 0
    watches: dict[Labels, Watch] = attrs.field(factory=dict)

    @classmethod
    def empty(
        cls, confidence: float, columns: Sequence[str], settings: Mapping[str, str], *, grows: bool
    ) -> Self:
        return cls(confidence, columns, settings, _RESERVE if grows else 0.0)

    @property
    def monitors(self) -> dict[Labels, Monitor]:
        return {labels: watch.monitor for labels, watch in self.watches.items()}

    @property
    def alarms(self) -> dict[Labels, str]:
        """In words, for each monitor that has raised one."""
        return {
            labels: f"alarm for {self.name_of(labels)} at row {watch.monitor.alarm:,}"
            f"{f' ({watch.alarm_time})' if watch.alarm_time else ''}: {watch.monitor.verdict}"
            for labels, watch in self.watches.items()
            if watch.monitor.alarm is not None
        }

    def name_of(self, labels: Labels) -> str:
        return describe(dict(zip(self.columns, labels, strict=True)))

    def admit(self, newcomers: Mapping[Labels, str], horizon: int, outcomes: Outcomes) -> None:
        """Start a monitor for each of these labels, of the functional that goes with them."""
        self.founders = self.founders or len(newcomers)
        for place, (labels, spec) in enumerate(newcomers.items(), len(self.watches) + 1):
            if place <= self.founders:
                share = (1 - self.reserve) / self.founders
            else:
                share = self.reserve * self.founders / ((place - 1) * place)
            confidence = self.confidence if share == 1 else 1 - share * (1 - self.confidence)
            monitor = Monitor(spec, confidence, horizon, outcomes=outcomes)
            self.watches[labels] = Watch(monitor, share)

    def table(self) -> Table:
        watches = self.watches.values()
        named = {
            name: [key[k] or "" for key in self.watches] for k, name in enumerate(self.columns)
        }
        results: dict[str, list[Any]] = {
            "rows": [each.monitor.rows for each in watches],
            "pvalue": [each.pvalue for each in watches],
            "alarm": [each.monitor.alarm for each in watches],
            "direction": [each.monitor.direction or "" for each in watches],
        }
        named = {f"{name} (label)" if name in results else name: v for name, v in named.items()}
        level = percent(1 - self.confidence)
        note = f"The chance that any monitor here ever raises a false alarm is at most {level}."
        caveats = dict.fromkeys(line for each in watches for line in each.monitor._caveats())
        return Table(named | results, notes=[note, *caveats])

    def _content(self) -> Mapping[str, object]:
        return {
            "confidence": self.confidence,
            "columns": self.columns,
            "settings": self.settings,
            "reserve": self.reserve,
            "founders": self.founders,
            "watches": [
                {
                    "labels": dict(zip(self.columns, labels, strict=True)),
                    "share": watch.share,
                    "last_time": watch.last_time,
                    "alarm_time": watch.alarm_time,
                    "monitor": watch.monitor._content(),
                }
                for labels, watch in self.watches.items()
            ],
        }

    @classmethod
    def _restored(cls, content: Record, functional: LossLike | None) -> Self:
        columns, settings = content.texts("columns"), content.record("settings")
        watches = {
            tuple(_text_or_none(each.record("labels"), name) for name in columns): Watch(
                Monitor._restored(each.record("monitor"), functional),
                each.number("share"),
                _text_or_none(each, "last_time"),
                _text_or_none(each, "alarm_time"),
            )
            for each in content.records("watches")
        }
        return cls(
            content.number("confidence"),
            columns,
            {name: settings.text(name) for name in settings.fields},
            content.number("reserve"),
            content.integer("founders"),
            watches,
        )


def _text_or_none(stored: Record, key: str) -> str | None:
    return stored.text(key) if stored.has(key) else None
