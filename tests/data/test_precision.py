"""Values that are equal at the coarser of two precisions tie."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tcal
from tcal._data._partitions import Partitions
from tcal._data._rows import check_rows

SINGLE = np.array([0.1, 0.2], np.float32)


@pytest.mark.parametrize(
    ("column", "precision"),
    [
        ([0.1, 0.2], 0),
        (np.array([1, 2], np.int16), 0),
        (SINGLE, 2**-24),
        (SINGLE.astype(np.float16), 2**-11),
        (list(SINGLE), 2**-24),
        (pd.Series(SINGLE, dtype="Float32"), 2**-24),
        (pl.Series(SINGLE), 2**-24),
        (pa.chunked_array([SINGLE]), 2**-24),
    ],
)
def test_rows_know_their_coarsest_type(column, precision):
    assert check_rows(column, {"z": [1, 2]}).precision == precision
    assert check_rows([1, 2], {"z": column}).precision == precision
    assert check_rows([1, 2], matrices={"X": column}, weights=column).precision == 0

    compared = tcal.compare([1, 2], {"a": column}, "mean", drop_missing=True, tests=False)
    assert compared._parts[0][0].rows.precision == precision
    parts = Partitions.of(da.ones(2, chunks=1), column, None)
    assert parts.mean(lambda rows: rows.precision * len(rows)) == [precision]
