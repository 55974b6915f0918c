"""CSV and TSV files, read as people save them and written so that text stays text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from pandas.io.common import get_handle

from mrlr_cvx.files import PathLike, atomically
from mrlr_cvx.messages import suggestion

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL"]
_ID_NAMES = {"", "id", "index", "row", "cell", "barcode", "sample", "unnamed: 0"}
_SAMPLE_LINES = 60
_COMMA_DECIMAL = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_LIKE_A_NUMBER = r"\W{0,2}\d[\d\W]*(?:[eE]\W?\d+)?"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class _Format(NamedTuple):
    separator: str
    decimal: str
    header: list[str]
    n_skipped: int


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


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", text) is not None


def _sniff(lines: list[str]) -> _Format:
    """The separator that gives the most rows of one width, and the first row to fill that width."""
    parsed = {
        separator: [
            [
                field.strip()
                for field in next(
                    csv.reader([line], delimiter=separator, skipinitialspace=True), []
                )
            ]
            for line in lines
        ]
        for separator in "\t;|,"
    }
    usual = {
        separator: max(
            Counter(len(row) for row in rows if len(row) > 1 and any(row)).items(),
            key=lambda item: item[::-1],
            default=(1, 0),
        )
        for separator, rows in parsed.items()
    }
    separator = max(usual, key=lambda separator: usual[separator][1])
    rows = [(index, row) for index, row in enumerate(parsed[separator]) if any(row)]
    if not rows:
        raise ValueError("it is empty.")
    filled = int(np.median([sum(map(bool, row)) for _, row in rows[len(rows) // 2 :]]))

    def is_header(row: list[str]) -> bool:
        # A title has one field. A header may leave the corner above the row names empty.
        named = sum(map(bool, row))
        is_title = named == 1 and row[0] != "" and filled > 1
        return named >= 0.7 * (filled - 1) and not is_title and not row[0].startswith("# ")

    start, header = next(((index, row) for index, row in rows if is_header(row)), rows[0])
    if all(map(_is_number, filter(None, header))) and not all(
        map(str.isdigit, filter(None, header))
    ):
        raise ValueError(
            f"line {start + 1} holds numbers. Add a header line that names the columns."
        )
    body = [row for index, row in rows if index > start]
    if body and all(len(row) == len(header) + 1 and row[-1] for row in body):
        header = ["", *header]  # R's write.table gives the row names no header.
    commas = [field for row in body for field in row if _COMMA_DECIMAL.fullmatch(field)]
    decimal = "," if any(not _THOUSANDS.fullmatch(field) for field in commas) else "."
    return _Format(separator, decimal, header, start + 1)


def read_table(path: PathLike, text_columns: Collection[str] = ()) -> pd.DataFrame:
    """A UTF-8 table, perhaps compressed, indexed by its row names or else by row numbers from 1.

    Titles above the header and empty rows are skipped. `text_columns` are not read as numbers.
    """
    try:
        with get_handle(path, "r", encoding="utf-8-sig", compression="infer") as opened:
            form = _sniff(list(islice(opened.handle, _SAMPLE_LINES)))
            opened.handle.seek(0)
            for _ in range(form.n_skipped):
                opened.handle.readline()
            as_text = {name.casefold() for name in text_columns} | _ID_NAMES
            text = [j for j, name in enumerate(form.header) if name.casefold() in as_text]
            table = pd.read_csv(
                opened.handle, sep=form.separator, decimal=form.decimal, header=None,
                dtype=dict.fromkeys(text, object),
                keep_default_na=False, na_values=MISSING, skipinitialspace=True, low_memory=False,
                float_precision="round_trip",
            )  # fmt: skip
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except pd.errors.EmptyDataError as error:
        raise ValueError(f"Cannot read {path}: it has a header, but no rows.") from error
    except (ValueError, csv.Error, EOFError) as error:
        raise ValueError(f"Cannot read {path} as a table: {error}") from error
    return _tidy(table, form.header, {name.casefold() for name in text_columns}, path)


def _tidy(table: pd.DataFrame, header: list[str], wanted: set[str], path: PathLike) -> pd.DataFrame:
    for j in table.columns[~table.dtypes.map(is_numeric_dtype)]:
        table[j] = table[j].str.strip().replace(MISSING, None)
    names = dict(enumerate(header))
    empty = table.isna().all()
    table = table.dropna(how="all").drop(
        columns=[j for j in table if empty[j] and not names.get(j)]
    )
    if table.empty or table.columns[-1] >= len(header):
        raise ValueError(
            f"Cannot read {path}: its rows do not match its header. Name every column."
        )
    first = table.columns[0]
    name, values = header[first].casefold(), table[first]
    is_text = not is_numeric_dtype(values) and not values.astype(str).map(_is_number).any()
    if name not in wanted and (
        name in _ID_NAMES or (is_text and values.nunique() > 0.9 * len(values))
    ):
        index, table = pd.Index(values.fillna("").astype(str)), table.drop(columns=first)
    else:
        index = pd.RangeIndex(1, len(table) + 1)
    return table.set_axis([header[j] for j in table], axis=1).set_axis(index.rename(None))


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
    runs = isinstance(value, str) and value.lstrip(" ")[:1] in set("=+-@\t\r\n")
    return f"'{value}" if runs else value


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """As CSV, or as TSV if the name says so."""
    safe = readable(table).apply(
        lambda column: column if is_numeric_dtype(column) else column.map(_as_text)
    )
    safe = safe.rename(columns=_as_text, index=_as_text)
    with atomically(path) as temporary:
        safe.to_csv(
            temporary, sep="\t" if ".tsv" in Path(path).suffixes else ",", float_format="%.6g"
        )
