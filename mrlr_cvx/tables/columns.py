"""What the columns of a table hold: numbers, labels or names."""

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype, is_string_dtype

from mrlr_cvx.arrays import Mask
from mrlr_cvx.messages import suggestion

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL"]
_LIKE_A_NUMBER = r"\W{0,2}\d[\d\W]*(?:[eE]\W?\d+)?"
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")
_ID_HEADER = re.compile(
    r"(?i:|_?index|unnamed: \d+|(cell|gene|sample|row|entrez(gene)?)[\W_]?(id|number|no)?"
    r"|barcodes|names|(.*[\W_])?(id|barcode|name)|.*[\W_](id|barcode|name)s)|.*[a-z](Id|ID)"
)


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


def is_id_header(header: Hashable) -> bool:
    """Such as "", "barcode", "cell_id" and "GeneID"."""
    return _ID_HEADER.fullmatch(str(header)) is not None


def holds_ids(column: pd.Series) -> bool:
    """Whether the header is an id's, and the entries are not measurements."""
    if not is_id_header(column.name) or not column.count():
        return False
    return not as_labels(column).dropna().str.fullmatch(r"[-+]?\d*[.,]\d+").mean() > 0.5


def holds_names(column: pd.Series) -> bool:
    """Whether a column tells the rows apart, by ids or other text."""
    may_name = holds_ids(column) or not _holds_numbers(column)
    return may_name and column.nunique() > 0.9 * column.count() > 0.1 * len(column)


def numeric_columns(table: pd.DataFrame) -> Mask:
    """By type alone, which is quick on a wide table."""
    codes, types = pd.factorize(table.dtypes)
    return np.isin(codes, [code for code, dtype in enumerate(types) if is_numeric_dtype(dtype)])


def _holds_numbers(column: pd.Series) -> bool:
    if is_numeric_dtype(column) or not is_string_dtype(column.dtype):
        return bool(is_numeric_dtype(column))
    return bool(column.dropna().astype(str).str.fullmatch(_LIKE_A_NUMBER).mean() > 0.5)


def value_columns(table: pd.DataFrame) -> Mask:
    """The columns that are not text or ids. One of mostly numbers holds values."""
    is_value = numeric_columns(table)
    for j in np.flatnonzero(~is_value | np.fromiter(map(is_id_header, table.columns), bool)):
        is_value[j] = _holds_numbers(table.iloc[:, j]) and not holds_names(table.iloc[:, j])
    return is_value


def split_numbers(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The columns of values, and the others."""
    is_value = value_columns(table)
    return table.loc[:, is_value], table.loc[:, ~is_value]


def as_labels(values: Iterable[Any], missing: Iterable[Any] = ()) -> pd.Series:
    """Labels as trimmed text, with 1.0 as "1". Those that are `missing`, in any case, are None."""

    def text(value: Any) -> str:
        name = str(value).strip()
        return _WHOLE_NUMBER.sub(r"\1", name) if ".0" in name else name

    absent = {text(mark).casefold() for mark in missing}
    codes, distinct = pd.factorize(np.asarray(values, dtype=object))
    names = [None if n in MISSING or n.casefold() in absent else n for n in map(text, distinct)]
    return pd.Series(np.array([*names, None], dtype=object)[codes], dtype=object)


def with_header_as_row(table: pd.DataFrame) -> pd.DataFrame:
    """A table of names as text, with numbered columns. Such a file often has no header."""
    columns = [] if isinstance(table.index, pd.RangeIndex) else [(table.index.name, table.index)]
    columns += table.items()
    return pd.DataFrame({j: as_labels([name, *rows]) for j, (name, rows) in enumerate(columns)})


def as_numbers(table: pd.DataFrame, allow_missing: bool = False) -> Any:
    """The table as a float matrix, or an error that names the first value that is no number."""
    numbers = table if numeric_columns(table).all() else table.apply(pd.to_numeric, errors="coerce")
    values = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    is_valid = np.isfinite(values)
    if allow_missing and not is_valid.all():
        is_valid |= table.isna().to_numpy()
    if not is_valid.all():
        i, j = np.unravel_index(is_valid.argmin(), is_valid.shape)
        found = "no value" if pd.isna(table.iat[i, j]) else f"{str(table.iat[i, j])!r}"
        raise ValueError(
            f"Row {table.index[i]} has {found} in the column {table.columns[j]!r}. Write a plain "
            "number there, such as 1234.5, or remove the row."
        )
    return values


def without_total(table: pd.DataFrame) -> pd.DataFrame:
    """Without a first or last row that adds up the others, whatever it is called."""
    if len(table) < 5:  # Among so few, a row may do that by chance.
        return table
    numbers = table.loc[:, numeric_columns(table)]
    halves = numbers.sum().to_numpy(float) / 2
    for edge, others in ((-1, slice(None, -1)), (0, slice(1, None))):
        row = numbers.iloc[edge].to_numpy(float, na_value=np.nan)
        given = ~np.isnan(row)
        if np.count_nonzero(row[given]) > 1 and np.allclose(row[given], halves[given], 1e-3, 0):
            return table.iloc[others]
    return table
