"""Tables, read as people save them and written so that text stays text."""

from mrlr_cvx.tables.columns import as_labels, as_numbers, find_column, split_numbers
from mrlr_cvx.tables.parsing import read_table
from mrlr_cvx.tables.writing import readable, write_table

__all__ = [
    "as_labels",
    "as_numbers",
    "find_column",
    "read_table",
    "readable",
    "split_numbers",
    "write_table",
]
