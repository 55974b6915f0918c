"""CSV and TSV files, written so that text stays text."""

import math
import re
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_float_dtype, is_numeric_dtype

from mrlr_cvx.files import PathLike, Recogniser, atomically
from mrlr_cvx.tables.parsing import read_lines

_FORMULA_STARTS = frozenset("=+-@\t\r\n")
_DIGITS, _VALUES_AT_ONCE = "%.6g", 200_000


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


def _formatted(column: pd.Series) -> pd.Series:
    """As `float_format` would, but faster."""
    if not is_float_dtype(column):
        return column
    numbers = column.to_numpy(float, na_value=math.nan).tolist()
    texts = ["" if math.isnan(number) else _DIGITS % number for number in numbers]
    return pd.Series(texts, column.index, object)


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """As CSV, or as TSV if the name says so."""
    safe = readable(table).apply(
        lambda column: column if is_numeric_dtype(column) else column.map(_as_text)
    )
    safe = safe.rename(columns=_as_text, index=_as_text)
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    form = {"sep": "\t" if ".tsv" in suffixes else ",", "float_format": _DIGITS}
    height = 1 + _VALUES_AT_ONCE // max(safe.shape[1], 1)
    with atomically(path) as temporary:
        if len(safe) <= height or suffixes[-1:] not in ([".csv"], [".tsv"]):
            safe.to_csv(temporary, **form)  # An archive cannot be added to.
            return
        for start in range(0, len(safe), height):
            rows = safe.iloc[start : start + height].apply(_formatted)
            rows.to_csv(temporary, mode="a" if start else "w", header=not start, **form)


def has_header(*first_columns: str) -> Recogniser:
    """Recognise a table of ours by the columns that its header starts with."""

    def recognises(path: Path) -> bool:
        header = re.split("[,\t]", "".join(read_lines(path, 1)))
        return tuple(header[: len(first_columns)]) == first_columns

    return recognises
