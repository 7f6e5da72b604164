"""The one way from a file to columns of numbers and labels, for every command."""

import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs

from tcal._data import TypedColumn
from tcal.cli import _features, _parquet, _values, _workbook
from tcal.cli._delimited import read_delimited
from tcal.cli._sheet import Sheet, arrow
from tcal.cli._summaries import refuse_summaries
from tcal.core import Array, Indices, InputError


def _as_separator(mark: str | None) -> str | None:
    return "\t" if mark in ("tab", r"\t") else mark


@attrs.frozen(kw_only=True)
class Reading:
    """How to read files: the options under "reading the file", checked."""

    separator: str | None = attrs.field(default=None, converter=_as_separator)
    encoding: str = "utf-8"
    sheet: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    drop_missing: bool = False
    keep_summaries: bool = False

    @classmethod
    def of(cls, options: Namespace) -> "Reading":
        return cls(**{name: getattr(options, name) for name in attrs.fields_dict(cls)})

    def __attrs_post_init__(self) -> None:
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", self.separator):
            raise InputError(f"--separator must be one character or 'tab', not {self.separator!r}.")
        if self.thousands is not None and not re.fullmatch(r"[.,'’_\s]", self.thousands):
            raise InputError("--thousands must be a comma, a point, an apostrophe or a space.")
        if self.thousands is not None and self.thousands == self.decimal:
            raise InputError(f"--thousands and --decimal are both {self.thousands!r}. Change one.")

    @property
    def decimal_mark(self) -> str | None:
        """The mark, if the options settle it."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")


@attrs.frozen(eq=False)
class FileColumns:
    """Columns under the names that were asked for. A gap in `numbers` is NaN."""

    numbers: dict[str, Array]
    labels: dict[str, TypedColumn]
    features: dict[str, TypedColumn]
    _lines: Indices
    _unit: str

    @contextmanager
    def naming_lines(self, rows: Indices | None = None) -> Iterator[None]:
        """Messages count rows from zero, and the user looks for a line of the file.

        `rows` are those that were passed on, if not all were.
        """
        lines = self._lines if rows is None else self._lines[rows]

        def in_file(match: re.Match[str]) -> str:
            row = int(match[2])
            return f"{match[1]} {self._unit} {lines[row]}" if row < len(lines) else match[0]

        try:
            yield
        except InputError as error:
            raise InputError(re.sub(r"\b(in|but) row (\d+)", in_file, str(error))) from None


def read_columns(
    path: str,
    reading: Reading,
    *,
    judged: Sequence[str],
    weights: str | None = None,
    further: Sequence[str] = (),
    others: Iterable[str | None] = (),
    labels: Iterable[str | None] = (),
    features: Sequence[str] | None = (),
    all_labels: bool = False,
) -> FileColumns:
    """Read these columns, or raise an `InputError` that names the cause and the line.

    `judged` are the outcomes and then the predictions, by which summary rows are found. They, the
    outcomes' `further` columns and the `weights` may have gaps only under `drop_missing`. `others`
    are numbers that may have gaps.
    `features` get the type that their cells show, unless they are among the `labels`; None stands
    for all other columns. With `all_labels`, all other columns are labels.
    """
    complete = [*judged, *further, *_named([weights])]
    numeric, textual = _named([*complete, *others]), _named(labels)
    every = features is None or all_labels
    sheet = _read_sheet(path, reading, numeric, [*textual, *(features or ())], every)
    if all_labels:
        sheet = sheet.with_the_rest()
        textual += [name for name in sheet.places if name not in (*numeric, *textual)]
    numbers = _values.numbers(sheet, numeric, reading.decimal_mark, reading.thousands)
    if judged and not reading.keep_summaries:
        own = None if weights is None else numbers[weights]
        refuse_summaries(sheet, [numbers[name] for name in judged], own, numeric)
    if not reading.drop_missing:
        for name in complete:
            _values.refuse_gaps(sheet, name, numbers[name])
    coded = {name: _values.labels(sheet, name) for name in textual}
    if features is None:
        sheet = sheet.with_the_rest()
        features = [name for name in sheet.places if name not in (*numeric, *textual)]
    marks = reading.decimal_mark, reading.thousands
    typed = _features.features(sheet, [n for n in features if n not in coded], numeric, *marks)
    typed = {name: typed[name] if name in typed else coded[name] for name in features}
    return FileColumns(numbers, coded, typed, sheet.numbers, sheet.unit)


def titles_of(path: str, reading: Reading) -> list[str]:
    """The headings in the file's first row."""
    return [title.strip() for title in _read_sheet(path, reading, [], [], True).titles]


def _named(names: Iterable[str | None]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name is not None]


def _read_sheet(
    path: str, reading: Reading, numeric: list[str], textual: list[str], every: bool
) -> Sheet:
    if path != "-" and not Path(path).exists():
        raise InputError(f"There is no file {path!r}.")
    names, suffix = _named([*numeric, *textual]), Path(path).suffix.lower()
    if reading.sheet is not None and suffix not in _workbook.SUFFIXES:
        raise InputError(f"--sheet is for a workbook, and {path} is none.")
    only_numeric = [name for name in numeric if name not in textual]
    try:
        if suffix in _parquet.SUFFIXES or (path != "-" and Path(path).is_dir()):
            sheet = _parquet.read_parquet(path, names, every=every)
        elif suffix in _workbook.SUFFIXES:
            decimal = reading.decimal_mark or "."
            sheet = _workbook.read_workbook(path, names, only_numeric, reading.sheet, decimal)
        else:
            sheet = read_delimited(
                path,
                names,
                only_numeric,
                reading.separator,
                reading.encoding,
                plain=reading.decimal_mark != ",",
            )
    except arrow().ArrowException as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not len(sheet.numbers):
        raise InputError(f"{path} has a header but no rows.")
    return sheet
