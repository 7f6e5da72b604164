"""Finding a spreadsheet's Total and Average rows, which are no observations.

A summary holds, in every judged column, the sum or the mean of a block of rows beside it, up to
rounding. An observation can do so by luck, so more is needed:

- a mark: a label such as "Total", or a cell that is out of place in its column; or
- for a sum, a match that luck would hardly give. A mean alone is never enough.

A lone "Total" or "Median" at the top or bottom of the table is a summary whatever its numbers.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tcal.cli._blocks import Blocks, Match
from tcal.cli._sheet import Sheet, arrow, holds_byte, is_text, rows_where
from tcal.core import Array, Indices, InputError

_WORDS = (
    r"(grand |sub-? ?|sous-)?total(s|e|es|i)?|totaux|totaal|totalt|sum|summe|summa|suma|soma|somme|"
    r"zwischensumme|(ins)?gesamt(summe|ergebnis)?|ergebnis|итого|всего|razem|合計|合计|总计|小計|小计|"
    r"all|overall|average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|m[eé]dia|gemiddelde|"
    r"среднее|平均|median|min|minimum|max|maximum|count|std|st ?dev"
)
_WITHIN = rf"(^|[^\pL])({_WORDS})($|[^\pL])"
_ALONE = rf"\W*(weighted |overall )?({_WORDS})\W*"
_NEVER_DATA = r"\W*(grand |sub-? ?)total\W*"

_STACK = 4
"""The most summaries that follow each other, as a Total and an Average do."""
_MOST_TRIED = 8
"""Rows of one sort that are tried. A table with many summaries is found out by a few."""
_LONGEST_GROUP = 20_000
_SAMPLE = 1000
_LUCK = 0.01
"""The number of matches that luck may be expected to give."""

_Found: TypeAlias = Iterator[tuple[int, str]]


def refuse_summaries(
    sheet: Sheet, judged: Sequence[Array], weights: Array | None, numeric: Sequence[str]
) -> None:
    """`judged` are the outcomes and then the predictions. `numeric` columns hold no labels."""
    skipped = {sheet.places[name] for name in numeric}
    labels = [c for k, c in enumerate(sheet.table.columns) if is_text(c.type) and k not in skipped]
    labels = [column.cast("string") for column in labels]
    with np.errstate(all="ignore"):
        found = min(_summaries(labels, judged, weights), default=None)
    if found is not None:
        raise InputError(
            f"A summary row, {sheet.place(found[0])}, {found[1]}. Remove it and any like it, or "
            "pass --keep-summaries if it is an observation."
        )


def _summaries(labels: Sequence[Any], judged: Sequence[Array], weights: Array | None) -> _Found:
    count, blocks = len(judged[0]), Blocks(judged, weights)
    edges = {*range(min(_STACK, count)), *range(max(count - _STACK, 0), count)}
    for column in labels:
        worded = _worded(column)
        for row in _tried(worded):
            if _says_so(column, row, worded):
                yield row, f"is labelled {column[row].as_py().strip()!r}"
        for marks in (worded, *_out_of_place(column, edges)):
            yield from _marked(blocks, marks, count)
    if not labels and count > _STACK:
        for row in filter(blocks.is_finer, (0, count - 1)):
            yield from _marked(blocks, np.array([row]), count)
    # Sums tend to be the largest entries, and the first subtotal comes early.
    sizes = np.nan_to_num(np.abs(judged[0][: 2 * _LONGEST_GROUP]))
    for row in edges.union(np.argsort(sizes)[-_MOST_TRIED:].tolist()):
        yield from _unmarked(blocks, row, count)


def _marked(blocks: Blocks, marks: Indices, count: int) -> _Found:
    """Marked rows that sum up the rows between marks. If marks are many, most must do so."""
    found: dict[int, Match] = {}
    few = len(marks) <= _STACK
    if not len(marks):
        return
    runs = np.flatnonzero(np.diff(marks, prepend=-2) > 1)
    firsts, lasts = marks[runs], marks[np.append(runs[1:], len(marks)) - 1]
    for row in (tried := _tried(marks)):
        run = int(firsts.searchsorted(row, side="right")) - 1
        top = lasts[run - 1] + 1 if run else 0
        bottom = firsts[run + 1] if run + 1 < len(runs) else count
        spans = {(top, firsts[run]), (lasts[run] + 1, bottom)}
        if lasts[run] - firsts[run] >= _STACK:
            continue
        if few:
            spans |= {(0, firsts[run]), (lasts[run] + 1, count)}
        starts, stops = np.array(sorted(spans)).T
        for match in blocks.matches(row, starts, stops, means=True):
            if match.filled >= 2:
                found.setdefault(row, match)
    unlucky = sum(match.luck < _LUCK for match in found.values())
    # Most marks close their blocks, half do beyond luck, or the few stand around all other rows.
    agree = len(found) >= max(2, 0.75 * len(tried)) or 2 * unlucky >= len(tried)
    for row, match in found.items():
        outside = (marks < match.start) | (marks >= match.stop)
        around = few and outside.all() and match.stop - match.start == count - len(marks)
        if agree or around or (few and match.luck * count < _LUCK):
            yield row, f"holds the {match.kind} of other rows"


def _unmarked(blocks: Blocks, row: int, count: int) -> _Found:
    """A sum of any block that touches the row, or of all rows but a stack at each end."""
    stack, lengths = np.arange(_STACK), np.arange(2, min(_LONGEST_GROUP, count))
    tops, gaps = np.tile(stack, _STACK), stack.repeat(_STACK)
    starts = np.concatenate([tops, row + 1 + gaps, row - lengths, 0 * lengths + row + 1])
    stops = np.concatenate([row - gaps, count - tops, 0 * lengths + row, row + 1 + lengths])
    inside = (starts >= 0) & (stops <= count)
    for match in blocks.matches(row, starts[inside], stops[inside], means=False):
        # Each further row left out multiplies the places where luck could have struck.
        left_out = count - (match.stop - match.start)
        near_whole = left_out <= _STACK and match.filled > max(left_out, 2)
        tries = left_out**3 if near_whole else count * min(count, 2 * _LONGEST_GROUP)
        touches = row in (match.start - 1, match.stop)
        if (near_whole or touches) and match.filled >= 2 and match.luck * tries < _LUCK:
            yield row, "holds the totals of other rows"


def _tried(rows: Indices) -> set[int]:
    return {*rows[:_MOST_TRIED].tolist(), *rows[-_MOST_TRIED:].tolist()}


def _worded(column: Any) -> Indices:
    if not holds_byte(column, ord("A"), 255):
        return np.zeros(0, np.intp)
    worded = partial(arrow("compute").match_substring_regex, pattern=_WITHIN, ignore_case=True)
    repeats = 2 * len(column[: 10 * _SAMPLE].unique()) < 10 * _SAMPLE < len(column)
    if repeats and not worded(column.unique()).true_count:
        return np.zeros(0, np.intp)
    return rows_where(worded(column))


def _says_so(column: Any, row: int, worded: Indices) -> bool:
    """Whether the label is enough. One that recurs, or stands amid others, may name a group."""
    label = column[row].as_py()
    if re.fullmatch(_NEVER_DATA, label, re.IGNORECASE):
        return True
    before = int(worded.searchsorted(row))
    outermost = before == row or len(worded) - before == len(column) - row
    if (
        not outermost
        or len(worded) == len(column)
        or not re.fullmatch(_ALONE, label, re.IGNORECASE)
    ):
        return False
    return len(rows_where(arrow("compute").equal(column, column[row]))) == 1


def _out_of_place(column: Any, edges: set[int]) -> Iterator[Indices]:
    """Rows with a gap in a column that is mostly filled, or a word in one of numbers or dates."""
    count = len(column)
    rows = sorted({*range(min(_SAMPLE, count)), *edges})
    cells = column[:_SAMPLE].to_pylist() + [column[row].as_py() for row in rows[_SAMPLE:]]
    for pattern in (r"\S", r"\d"):
        lacking = [r for r, c in zip(rows, cells, strict=True) if not re.search(pattern, c or "")]
        if 2 * len(lacking) < len(rows):
            yield np.array(lacking, np.intp)
