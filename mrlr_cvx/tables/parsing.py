"""CSV and TSV files, read as people save them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd

from mrlr_cvx.files import PathLike
from mrlr_cvx.tables.columns import (
    MISSING,
    holds_ids,
    holds_names,
    is_id_header,
    numeric_columns,
    without_total,
)

_SAMPLE_LINES = 60
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_COMMA_DECIMAL = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class _Format(NamedTuple):
    separator: str
    decimal: str
    header: list[str]
    n_skipped: int


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except pd.errors.EmptyDataError as error:
        raise ValueError(f"Cannot read {path}: it has a header, but no rows.") from error
    except FileNotFoundError, MemoryError:
        raise
    except Exception as error:  # Each decompressor has its own kind for a damaged file.
        raise ValueError(f"Cannot read {path} as a table: {error}") from error


def read_lines(path: PathLike, count: int | None = None) -> list[str]:
    """The first lines of a UTF-8 file, which may be compressed."""
    with _reading(path):
        lines = pd.read_csv(
            path, sep="\x1f", names=["line"], nrows=count, dtype=str, na_filter=False,
            quoting=csv.QUOTE_NONE, skip_blank_lines=False,
        )  # fmt: skip
    return list(lines["line"])


def _fields(lines: list[str], separator: str) -> list[list[str]]:
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
    return [[field.strip() for field in row] for row in rows]


def _separator(lines: list[str]) -> str:
    """The one that gives the most rows of one width."""

    def n_alike(separator: str) -> int:
        widths = Counter(len(row) for row in _fields(lines, separator) if len(row) > 1 and any(row))
        return max(widths.values(), default=0)

    best = max("\t;|,", key=n_alike)
    # Labels have spaces in them too, so a space must stand between quoted fields or numbers.
    spaced = sum(bool(re.search(r'^"[^"]*" [-\d"]| [-\d][-\d.eE]* *$', line)) for line in lines)
    return " " if n_alike(best) <= 1 and spaced > len(lines) / 2 else best


def _sniff(lines: list[str]) -> _Format:
    """The header is the first row that fills the table's width."""
    separator = _separator(lines)
    rows = [(index, row) for index, row in enumerate(_fields(lines, separator)) if any(row)]
    if not rows:
        raise ValueError("it is empty.")
    filled = int(np.median([sum(map(bool, row)) for _, row in rows[len(rows) // 2 :]]))

    def is_header(row: list[str]) -> bool:
        # A title has one field. A header may leave the corner above the row names empty.
        named = sum(map(bool, row))
        is_title = named == 1 and row[0] != "" and filled > 1 and separator != " "
        return named >= 0.7 * (filled - 1) and not is_title and not row[0].startswith("# ")

    start, header = next(((index, row) for index, row in rows if is_header(row)), rows[0])
    names = list(filter(None, header))
    if all(map(_NUMBER.fullmatch, names)) and not all(map(str.isdigit, names)):
        raise ValueError(
            f"line {start + 1} holds numbers. Add a header line that names the columns."
        )
    body = [row for index, row in rows if index > start]
    if body and all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body):
        header = ["", *header]  # R's write.table gives the row names no header.
    commas = [field for row in body for field in row if _COMMA_DECIMAL.fullmatch(field)]
    decimal = "," if any(not _THOUSANDS.fullmatch(field) for field in commas) else "."
    return _Format(separator, decimal, header, start + 1)


def read_table(path: PathLike, text_columns: Collection[str] = ()) -> pd.DataFrame:
    """A UTF-8 table, perhaps compressed, indexed by its first column if that names the rows, or
    else by row numbers from 1.

    Titles, footers, empty rows and a row of totals are skipped. `text_columns` stay text.
    """
    lines, wanted = read_lines(path, _SAMPLE_LINES), {name.casefold() for name in text_columns}
    with _reading(path):
        form = _sniff(lines)
        names = dict(enumerate(form.header))
        text = [j for j, name in names.items() if name.casefold() in wanted or is_id_header(name)]
        table = pd.read_csv(
            path, sep=form.separator, decimal=form.decimal, header=None, skiprows=form.n_skipped,
            dtype=dict.fromkeys(text, object), keep_default_na=False, na_values=MISSING,
            skipinitialspace=True, low_memory=False,
        )  # fmt: skip
    for j in table.columns[~numeric_columns(table)]:
        table[j] = table[j].map(_trimmed).astype(object)
    unused = [j for j, is_empty in table.isna().all().items() if is_empty and not names.get(j)]
    table = without_total(_without_footer(table.dropna(how="all").drop(columns=unused)))
    if table.empty or table.columns[-1] >= len(names):
        raise ValueError(
            f"Cannot read {path}: its rows do not match its header. Name every column."
        )
    table = table.rename(columns=names)
    first = table.iloc[:, 0]
    if first.name.casefold() not in wanted and (holds_ids(first) or holds_names(first)):
        return table.iloc[:, 1:].set_axis(pd.Index(first.fillna("").astype(str)))
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _without_footer(table: pd.DataFrame) -> pd.DataFrame:
    """A note below a wide table fills only the first column."""
    while table.shape[1] > 3 and len(table) > 1 and table.iloc[-1, 1:].isna().all():
        table = table.iloc[:-1]
    return table


def _trimmed(value: object) -> object:
    if not isinstance(value, str):
        return value
    return None if value.strip() in MISSING else value.strip()
