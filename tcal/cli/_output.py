"""What the commands share in their output."""

import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tcal._results import Table, printable_lines
from tcal.core import InputError

DONE, FAILED, MISTAKE = 0, 1, 2


def tell(message: str) -> None:
    print(printable_lines(message), file=sys.stderr)


def check_page(path: str, option: str = "--html") -> None:
    if Path(path).is_dir() or not Path(path).parent.is_dir():
        raise InputError(f"{option} must name a file in a folder that exists, not {path!r}.")


def print_json(summary: Mapping[str, Any]) -> None:
    print(json.dumps(_as_json(summary), indent=2, allow_nan=False))


def records(table: Table) -> list[dict[str, Any]]:
    rows = zip(*table.columns.values(), strict=True)
    return [dict(zip(table.columns, row, strict=True)) for row in rows]


def _as_json(value: Any) -> Any:
    """JSON has no NaN and no infinity: they become null and the text "Infinity"."""
    if isinstance(value, Mapping):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value if isinstance(value, str | int | float | None) else str(value)
