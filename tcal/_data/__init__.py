"""The one way in for users' data: arrays, tables, labels and partitions become checked rows.

- `check_rows` pairs whatever has one entry a row, by label where it has labels, into `Rows`.
- `columns_of` and `named_columns` split a table, and `as_column` gives a column its type.
- `entries_by_name`, `columns_by_name` and `take_columns` pair parameters and columns by name.
- `Partitions` brings Dask's rows to `check_rows`, one partition at a time.
"""

from tcal._data._codes import Coded
from tcal._data._coding import CodedRows, Coding, code_rows, is_numeric
from tcal._data._columns import TypedColumn, as_column, group_codes
from tcal._data._containers import is_partitioned, library_of
from tcal._data._dependence import Clustered, Dependence, Links, Serial, id_columns
from tcal._data._fields import MEMBER_NAMES, Grid, cells_of, coordinate, is_data_array, repeated
from tcal._data._formulas import has_intercept
from tcal._data._labels import paired, require_one_order, require_same_labels
from tcal._data._levels import round_levels
from tcal._data._numbers import as_floats, as_matrix, as_vector, precision_of, read_with_gaps
from tcal._data._outcomes import GLANCE, Outcomes, OutcomesLike, as_outcomes
from tcal._data._parameters import columns_by_name, entries_by_name
from tcal._data._partitions import Partitions, resolution_for
from tcal._data._records import (
    as_given,
    as_records,
    first_column,
    has_columns,
    outcome_columns,
    outcome_text,
)
from tcal._data._rows import Rows, check_rows, laid_out
from tcal._data._tables import (
    are_positions,
    column_names,
    columns_of,
    is_table,
    named_columns,
    require_distinct,
    take_columns,
)
from tcal._data._unchecked import unchecked_vectors

__all__ = [
    "GLANCE",
    "MEMBER_NAMES",
    "Clustered",
    "Coded",
    "CodedRows",
    "Coding",
    "Dependence",
    "Grid",
    "Links",
    "Outcomes",
    "OutcomesLike",
    "Partitions",
    "Rows",
    "Serial",
    "TypedColumn",
    "are_positions",
    "as_column",
    "as_floats",
    "as_given",
    "as_matrix",
    "as_outcomes",
    "as_records",
    "as_vector",
    "cells_of",
    "check_rows",
    "code_rows",
    "column_names",
    "columns_by_name",
    "columns_of",
    "coordinate",
    "entries_by_name",
    "first_column",
    "group_codes",
    "has_columns",
    "has_intercept",
    "id_columns",
    "is_data_array",
    "is_numeric",
    "is_partitioned",
    "is_table",
    "laid_out",
    "library_of",
    "named_columns",
    "outcome_columns",
    "outcome_text",
    "paired",
    "precision_of",
    "read_with_gaps",
    "repeated",
    "require_distinct",
    "require_one_order",
    "require_same_labels",
    "resolution_for",
    "round_levels",
    "take_columns",
    "unchecked_vectors",
]
