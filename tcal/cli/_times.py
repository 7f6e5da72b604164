"""A column of times, in an order that holds from one file to the next."""

import re
from bisect import bisect_right
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Self

import attrs
import numpy as np

from tcal._data import TypedColumn
from tcal.core import Indices, InputError

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_SLASHED = re.compile(r"^([0-9]{4})/([0-9]{2})/")
_PERIOD = re.compile(r"([0-9]{4})(?:-([0-9]{2})|-?Q([1-4]))")


@attrs.frozen(eq=False)
class Times:
    """Each row's rank among the distinct `moments`, or −1 where it has no time."""

    name: str
    moments: list[Any]
    ranks: Indices

    @classmethod
    def of(cls, name: str, column: TypedColumn, pattern: str | None) -> Self:
        moments = []
        for code, label in enumerate(column.labels):
            try:
                moments.append(_moment(label, pattern))
            except ValueError:
                wanted = pattern or "a number or an ISO date such as 2024-01-31 or 2024-01-31 14:30"
                raise InputError(
                    f"Column {name!r} holds {str(label)[:60]!r} in row "
                    f"{np.argmax(column.codes == code)}, which is not {wanted}. "
                    "Say how times are written, as in --time-format %d/%m/%Y."
                ) from None
        if len(kinds := set(map(_kind, moments))) > 1:
            raise InputError(f"Column {name!r} mixes {' and '.join(sorted(kinds))}. Use one kind.")
        distinct = sorted(set(moments))
        places = {moment: place for place, moment in enumerate(distinct)}
        return cls(name, distinct, np.array([*map(places.get, moments), -1])[column.codes])

    def first_after(self, text: str | None) -> int:
        """The lowest rank of a time later than the one that `text` gave."""
        if text is None or not self.moments:
            return 0
        if _kind(last := _moment(text, None)) != _kind(self.moments[0]):
            raise InputError(
                f"Column {self.name!r} holds {_kind(self.moments[0])}, but the state has seen "
                f"{_kind(last)}, up to {text}. Write times as before."
            )
        return bisect_right(self.moments, last)

    def text(self, row: int) -> str:
        return str(self.moments[self.ranks[row]]).removesuffix(" 00:00:00")


def _moment(label: Any, pattern: str | None) -> Decimal | datetime:
    if isinstance(label, np.datetime64):
        label = label.astype("datetime64[us]").item()
    label = getattr(label, "start_time", label)  # a period
    if isinstance(label, date):
        moment = datetime.fromisoformat(label.isoformat())
    elif pattern is not None:
        moment = datetime.strptime(str(label), pattern)
    elif _NUMBER.fullmatch(text := str(label)):
        return Decimal(text)
    elif period := _PERIOD.fullmatch(text):
        moment = datetime(int(period[1]), int(period[2] or 3 * int(period[3]) - 2), 1)
    else:
        moment = datetime.fromisoformat(re.sub(_SLASHED, r"\1-\2-", text))
    return moment.astimezone(UTC) if moment.tzinfo else moment


def _kind(moment: Decimal | datetime) -> str:
    if isinstance(moment, Decimal):
        return "numbers"
    return "times with a zone" if moment.tzinfo else "times without a zone"
