"""A Parquet file, or a folder of them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcal.cli._sheet import Sheet, arrow, find_header, is_text
from tcal.core import InputError

SUFFIXES = (".parquet", ".parq", ".pq")
_SPREADSHEET_ROWS = 2**20
"""A longer table came from no spreadsheet, so its other columns are not searched for "Total"."""


def read_parquet(path: str, names: Sequence[str], *, every: bool = False) -> Sheet:
    if Path(path).is_dir():
        folder = _folder(path)
        schema, rows, read = folder.schema, folder.count_rows(), folder.to_table
    else:
        file = arrow("parquet").ParquetFile(path)
        schema, rows, read = file.schema_arrow, file.metadata.num_rows, file.read
    _, header, places = find_header([(0, schema.names)], names)
    wanted = [header[place] for place in places.values()]
    if every:
        wanted += schema.names
    elif rows <= _SPREADSHEET_ROWS:
        wanted += [field.name for field in schema if is_text(field.type)]
    table = read(columns=list(dict.fromkeys(wanted)))
    places = {name: table.column_names.index(header[place]) for name, place in places.items()}
    return Sheet(table, places, np.arange(len(table)) + 1, "row", table.column_names)


def _folder(path: str) -> Any:
    """With part 2 before part 10, as order may be time, and with `zone=01` kept as text."""
    datasets = arrow("dataset")
    found = datasets.dataset(path, partitioning="hive")
    if not found.files:
        raise InputError(f"The folder {path!r} holds no Parquet files.")
    own = set(next(found.get_fragments()).physical_schema.names)
    keys = arrow().schema([(name, "string") for name in found.schema.names if name not in own])
    return datasets.dataset(
        sorted(found.files, key=_counting_order),
        partitioning=datasets.partitioning(keys, flavor="hive"),
    )


def _counting_order(name: str) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]
