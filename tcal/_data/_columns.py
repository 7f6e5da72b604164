"""The typed column: the one place that decides what a column holds."""

import datetime
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._data._codes import Coded, unpack
from tcal._data._containers import require_in_memory
from tcal._data._tables import columns_of, is_table
from tcal.core import Array, Indices, InputError, Mask

Kind: TypeAlias = Literal["number", "boolean", "time", "category", "text"]
"""Times are dates, clock times, durations and periods. Text includes labels of mixed types."""

_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)


@attrs.frozen(eq=False, slots=False)
class TypedColumn:
    """One value or gap a row, alike whichever library held it.

    `labels` are the distinct values that occur, sorted; categories keep the sequence that the user
    gave them. `codes` holds each row's place among them, or −1 where it is `missing`. `ordered`
    says whether that sequence is a scale: not for text, nor for unordered categories.
    """

    kind: Kind
    ordered: bool
    _values: Coded | NDArray[Any]

    def __len__(self) -> int:
        return len(self._values)

    @property
    def codes(self) -> Indices:
        return self._coded.codes

    @property
    def labels(self) -> list[Any]:
        return self._coded.distinct

    @property
    def missing(self) -> Mask:
        values = self._values
        return values.codes < 0 if isinstance(values, Coded) else np.asarray(values != values)

    @property
    def numbers(self) -> Array:
        """Numbers and booleans as floats, and the codes of other kinds, with NaN where missing."""
        if self.kind not in ("number", "boolean"):
            return np.where(self.codes < 0, np.nan, self.codes)
        if isinstance(self._values, Coded):
            return np.array([*self.labels, np.nan], dtype=float)[self.codes]
        return self._values.astype(float, copy=False)

    @property
    def seconds(self) -> Array:
        """Times as seconds, with NaN where missing. Unlike codes, they compare across columns.

        Dates count from 1970, in UTC if they have a zone. A period stands for its start.
        """
        if isinstance(self._values, Coded):
            return np.array([*map(_seconds, self.labels), np.nan])[self.codes]
        return _in_seconds(self._values)

    def take(self, rows: Indices | None) -> "TypedColumn":
        """These rows, or all for None, as in `column.take(rows.kept)`."""
        if rows is None:
            return self
        if not isinstance(self._values, Coded):
            return attrs.evolve(self, values=self._values[rows])
        return attrs.evolve(self, values=_tidy(Coded(self.codes[rows], self.labels, listed=True)))

    def detached(self) -> "TypedColumn":
        """A column that later changes to the user's array cannot reach."""
        values = self._values
        return self if isinstance(values, Coded) else attrs.evolve(self, values=values.copy())

    def as_category(self) -> "TypedColumn":
        """The same values as labels in no order."""
        return TypedColumn("category", False, self._coded)

    def undeclared(self) -> "TypedColumn":
        """Categories as the numbers, times or text that they would be without a declaration."""
        if self.kind != "category":
            return self
        kind = _kind_of(self.labels)
        return TypedColumn(kind, kind != "text", _tidy(Coded(self.codes, self.labels)))

    def by_label(self) -> "TypedColumn":
        """The column with unordered categories sorted, as text is."""
        if self.ordered or self.kind != "category":
            return self
        return attrs.evolve(self, values=_tidy(Coded(self.codes, self.labels)))

    @cached_property
    def _coded(self) -> Coded:
        if isinstance(values := self._values, Coded):
            return values
        present = ~self.missing
        distinct, inverse = np.unique(values[present], return_inverse=True)
        codes = np.full(len(values), -1)
        codes[present] = inverse
        return Coded(codes, list(distinct) if self.kind == "time" else distinct.tolist())


def as_column(name: str, values: Any) -> TypedColumn:
    """One column of any library and type. A table or a matrix of one column counts.

    >>> column = as_column("region", ["south", None, "north"])
    >>> column.kind, column.labels, column.codes
    ('text', ['north', 'south'], array([ 1, -1,  0]))
    """
    if isinstance(values, TypedColumn):
        return values
    require_in_memory(name, values)
    if is_table(values):
        if len(columns := columns_of(name, values)) != 1:
            raise InputError(f"{name} must be one column of labels, but has {len(columns)}.")
        values = columns[0][1]
    try:
        own = unpack(name, values)
        own = _tidy(own) if isinstance(own, Coded) else own
    except TypeError as error:
        raise InputError(f"{name} must hold numbers, labels or dates: {error}.") from None
    if not isinstance(own, Coded):
        letter = own.dtype.kind
        kind: Kind = "boolean" if letter == "b" else "time" if letter in "mM" else "number"
        return TypedColumn(kind, True, own)
    if own.categories:
        return TypedColumn("category", own.ordered, own)
    kind = _kind_of(own.distinct)
    return TypedColumn(kind, kind != "text", own)


def group_codes(name: str, values: Any) -> tuple[Indices, list[Any]]:
    """The `codes` and `labels` of a grouping column."""
    column = as_column(name, values).by_label()
    return column.codes, column.labels


def _tidy(coded: Coded) -> Coded:
    """With the labels that occur, each once and in their final sequence, and gaps coded −1."""
    counts = np.bincount(coded.codes + 1, minlength=len(coded.distinct) + 1)[1:].tolist()
    used = (label for label, count in zip(coded.distinct, counts, strict=True) if count)
    labels = [label for label in dict.fromkeys(used) if not _is_missing(label)]
    if not coded.listed:
        try:
            labels = sorted(labels)
        except (TypeError, ValueError):
            labels.sort(key=str)
    places = dict(zip(labels, range(len(labels)), strict=True))
    moves = np.array([*(places.get(label, -1) for label in coded.distinct), -1], dtype=np.intp)
    return attrs.evolve(coded, codes=moves[coded.codes], distinct=labels)


def _kind_of(labels: list[Any]) -> Kind:
    types = set(map(type, labels))
    if not types:
        return "text"
    if types <= {bool, np.bool_}:
        return "boolean"
    if all(issubclass(each, _TIMES) or hasattr(each, "strftime") for each in types):
        return "time"
    return "number" if all(issubclass(each, Real | Decimal) for each in types) else "text"


def _seconds(time: Any) -> float:
    time = getattr(time, "start_time", time)
    if isinstance(time, datetime.time):
        return 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
    if isinstance(time, datetime.timedelta):
        return time.total_seconds()
    if getattr(time, "tzinfo", None) is not None:
        return float(time.timestamp())
    return float(_in_seconds(time if isinstance(time, np.generic) else np.datetime64(time)))


def _in_seconds(times: Any) -> Array:
    micro = times.astype(f"{times.dtype.kind}8[us]")
    return np.where(np.isnat(micro), np.nan, micro.astype(np.int64) / 1e6)


def _is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ == "NAType" or bool(label != label)
