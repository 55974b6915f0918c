"""What the columns of a table hold: numbers, labels or names."""

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mrlr_cvx.messages import suggestion

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL"]
_LIKE_A_NUMBER = r"\W{0,2}\d[\d\W]*(?:[eE]\W?\d+)?"


def find_column(name: Hashable, columns: Iterable[Hashable]) -> Hashable:
    """The column of that name, or else the only one that differs from it in case alone."""
    columns = list(columns)
    found = [column for column in columns if column == name] or [
        column for column in columns if str(column).casefold() == str(name).casefold()
    ]
    if len(found) > 1:
        raise ValueError(f"There are {len(found)} columns named {name!r}. Rename all but one.")
    if not found:
        raise ValueError(f"There is no column {name!r}. {suggestion(name, columns)}")
    return found[0]


def _holds_numbers(column: pd.Series) -> bool:
    if is_numeric_dtype(column) or not (column.dtype == object or column.dtype == "string"):
        return bool(is_numeric_dtype(column))
    return bool(column.dropna().astype(str).str.fullmatch(_LIKE_A_NUMBER).mean() > 0.5)


def split_numbers(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns of numbers, and the others. A column of mostly numbers stays with the numbers."""
    numeric = np.array([_holds_numbers(column) for _, column in table.items()], dtype=bool)
    return table.loc[:, numeric], table.loc[:, ~numeric]


def as_labels(values: Iterable[Any], missing: Iterable[Any] = ()) -> pd.Series:
    """Labels as trimmed text, with 1.0 as "1". Those that are `missing`, in any case, are None."""

    def text(value: Any) -> str:
        return re.sub(r"^(-?\d+)\.0+$", r"\1", str(value).strip())

    absent = {text(mark).casefold() for mark in missing}
    codes, distinct = pd.factorize(np.asarray(values, dtype=object))
    names = [None if n in MISSING or n.casefold() in absent else n for n in map(text, distinct)]
    return pd.Series(np.array([*names, None], dtype=object)[codes], dtype=object)


def as_numbers(table: pd.DataFrame) -> Any:
    """The table as a finite float matrix, or an error that names the first value that is not."""
    is_text = ~table.dtypes.map(is_numeric_dtype).to_numpy(dtype=bool)
    converted = table.apply(pd.to_numeric, errors="coerce") if is_text.any() else table
    values = converted.to_numpy(dtype=np.float64)
    if not (finite := np.isfinite(values)).all():
        i, j = np.unravel_index(finite.argmin(), finite.shape)
        found = "no value" if pd.isna(table.iat[i, j]) else f"{str(table.iat[i, j])!r}"
        raise ValueError(
            f"Row {table.index[i]} has {found} in the column {table.columns[j]!r}. Write a plain "
            "number there, such as 1234.5, or remove the row."
        )
    return values
