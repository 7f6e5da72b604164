"""Plain JSON values: making them, and reading them back with their types checked."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NoReturn

import attrs
import numpy as np

from tcal._results import printable
from tcal.core import Array, Indices, InputError

_NOT_FINITE = ("inf", "-inf", "nan")


def plain(value: object) -> Any:
    """Lists, dictionaries and scalars. JSON has no infinite numbers, so those become words."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@attrs.frozen
class Record:
    """A JSON object from the file `source`. A field that is absent or amiss is an `InputError`."""

    fields: Mapping[str, Any]
    source: str
    _within: str = ""

    def has(self, key: str) -> bool:
        """Whether the field is there, and not null."""
        return self.fields.get(key) is not None

    def refuse(self, key: str, fault: str) -> NoReturn:
        raise InputError(f"{self.source} is damaged: {printable(self._within + key)} {fault}.")

    def require(self, holds: object, key: str, fault: str) -> None:
        if not holds:
            self.refuse(key, fault)

    def flag(self, key: str) -> bool:
        return bool(self._typed(key, bool, "true or false"))

    def text(self, key: str, among: Collection[str] | None = None) -> str:
        text: str = self._typed(key, str, "text")
        self.require(among is None or text in among, key, f"is {text!r:.40}, which is unknown")
        return text

    def texts(self, key: str) -> list[str]:
        texts: list[str] = self._typed(key, list, "a list")
        self.require(all(isinstance(each, str) for each in texts), key, "must hold only text")
        return texts

    def integer(self, key: str, lowest: int | None = 0) -> int:
        value: int = self._typed(key, int, "a whole number")
        self.require(lowest is None or value >= lowest, key, f"is below {lowest}")
        return value

    def number(self, key: str, *, finite: bool = False) -> float:
        return float(self.numbers(key, (), finite=finite))

    def numbers(self, key: str, shape: tuple[int, ...] = (-1,), *, finite: bool = False) -> Array:
        """Nested lists of this shape, in which −1 stands for any length."""
        entries = self._nested(key, shape)
        numeric = (type(each) in (int, float) or each in _NOT_FINITE for each in entries.flat)
        self.require(all(numeric), key, "must hold only numbers")
        values: Array = self._converted(key, entries, np.float64)
        self.require(not finite or np.isfinite(values).all(), key, "must be finite")
        return values

    def integers(self, key: str, shape: tuple[int, ...] = (-1,)) -> Indices:
        entries = self._nested(key, shape)
        self.require(all(type(each) is int for each in entries.flat), key, "must be whole numbers")
        values: Indices = self._converted(key, entries, np.int64)
        return values

    def record(self, key: str) -> "Record":
        return Record(self._typed(key, dict, "an object"), self.source, f"{self._within}{key}.")

    def records(self, key: str) -> list["Record"]:
        listed = {f"{key}[{i}]": each for i, each in enumerate(self._typed(key, list, "a list"))}
        return list(map(attrs.evolve(self, fields=listed).record, listed))

    def _typed(self, key: str, kind: type, wanted: str) -> Any:
        self.require(key in self.fields, key, "is missing")
        self.require(type(self.fields[key]) is kind, key, f"must be {wanted}")
        return self.fields[key]

    def _nested(self, key: str, shape: tuple[int, ...]) -> Any:
        self.require(key in self.fields, key, "is missing")
        entries = np.array(self.fields[key], dtype=object)
        if entries.size == 0:  # an empty list does not say how long its rows are
            entries = np.empty(entries.shape + tuple(max(n, 0) for n in shape[entries.ndim :]))
        fits = entries.ndim == len(shape) and all(
            wanted in (-1, found) for wanted, found in zip(shape, entries.shape, strict=True)
        )
        self.require(fits, key, "has the wrong shape")
        return entries

    def _converted(self, key: str, entries: Any, kind: type) -> Any:
        try:
            return entries.astype(kind)
        except OverflowError:
            self.refuse(key, "is too large")
