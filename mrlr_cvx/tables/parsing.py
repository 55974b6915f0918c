"""CSV and TSV files, read as people save them."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from pandas.io.common import get_handle

from mrlr_cvx.files import PathLike
from mrlr_cvx.tables.columns import MISSING

_ID_NAMES = {"", "id", "index", "row", "cell", "barcode", "sample", "unnamed: 0"}
_SAMPLE_LINES = 60
_COMMA_DECIMAL = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class _Format(NamedTuple):
    separator: str
    decimal: str
    header: list[str]
    n_skipped: int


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
