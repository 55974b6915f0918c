"""Tables, read as people save them and written so that text stays text."""

from mrlr_cvx.tables.columns import (
    as_labels,
    as_numbers,
    find_column,
    holds_ids,
    holds_names,
    is_id_header,
    numeric_columns,
    split_numbers,
    value_columns,
    with_header_as_row,
    without_total,
)
from mrlr_cvx.tables.parsing import read_lines, read_table
from mrlr_cvx.tables.writing import has_header, readable, write_table

__all__ = [
    "as_labels",
    "as_numbers",
    "find_column",
    "has_header",
    "holds_ids",
    "holds_names",
    "is_id_header",
    "numeric_columns",
    "read_lines",
    "read_table",
    "readable",
    "split_numbers",
    "value_columns",
    "with_header_as_row",
    "without_total",
    "write_table",
]
