"""CSV and TSV files, written so that text stays text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from mrlr_cvx.files import PathLike, Recogniser, atomically
from mrlr_cvx.tables.parsing import read_lines

_FORMULA_STARTS = frozenset("=+-@\t\r\n")


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with each tuple of names joined into one text."""
    joined = {
        name: column.map(lambda names: "; ".join(map(str, names)))
        for name, column in table.items()
        if len(column) and isinstance(column.iloc[0], tuple)
    }
    return table.assign(**joined)


def _as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    runs = isinstance(value, str) and value.lstrip(" ")[:1] in _FORMULA_STARTS
    return f"'{value}" if runs else value


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """As CSV, or as TSV if the name says so."""
    safe = readable(table).apply(
        lambda column: column if is_numeric_dtype(column) else column.map(_as_text)
    )
    safe = safe.rename(columns=_as_text, index=_as_text)
    with atomically(path) as temporary:
        is_tsv = ".tsv" in map(str.lower, Path(path).suffixes)
        safe.to_csv(temporary, sep="\t" if is_tsv else ",", float_format="%.6g")


def has_header(*first_columns: str) -> Recogniser:
    """Recognise a table of ours by the columns that its header starts with."""

    def recognises(path: Path) -> bool:
        header = re.split("[,\t]", "".join(read_lines(path, 1)))
        return tuple(header[: len(first_columns)]) == first_columns

    return recognises
