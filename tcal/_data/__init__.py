"""The one way in for users' data: arrays, tables, labels and partitions become checked rows."""

from tcal._data._dependence import (
    Clustered,
    ClusteredRows,
    Dependence,
    IndependentRows,
    RowDependence,
    Serial,
    SerialRows,
    covariance_of_sum,
)
from tcal._data._groups import group_codes
from tcal._data._partitions import Partitions, is_partitioned, resolution_for
from tcal._data._rows import (
    Rows,
    as_floats,
    as_matrix,
    as_vector,
    check_rows,
    column_names,
    precision_of,
)

__all__ = [
    "Clustered",
    "ClusteredRows",
    "Dependence",
    "IndependentRows",
    "Partitions",
    "RowDependence",
    "Rows",
    "Serial",
    "SerialRows",
    "as_floats",
    "as_matrix",
    "as_vector",
    "check_rows",
    "column_names",
    "covariance_of_sum",
    "group_codes",
    "is_partitioned",
    "precision_of",
    "resolution_for",
]
