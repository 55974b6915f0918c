"""From a user's table to a matrix: a text column becomes indicators of its values."""

import numbers
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from mrlr_cvx.arrays import Floats
from mrlr_cvx.messages import listing, option
from mrlr_cvx.mixture.variables import Variables
from mrlr_cvx.tables import as_labels, as_numbers, find_column, numeric_columns, value_columns

MAX_VALUES = 50


def _holds_text(table: pd.DataFrame, j: int) -> bool:
    column = table.iloc[:, j]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if not is_string_dtype(column.dtype):
        raise ValueError(
            f"The column {column.name!r} holds {column.dtype}, which is neither numbers nor text. "
            "Turn it into numbers, or leave it out."
        )
    if value_columns(table.iloc[:, [j]])[0]:  # Mostly numbers: the rest are slips, and not values.
        as_numbers(table.iloc[:, [j]])
    return bool(pd.to_numeric(column.dropna(), errors="coerce").isna().any())


def _labels(column: pd.Series) -> pd.Series:
    labels = as_labels(column)
    if labels.isna().any():
        raise ValueError(
            f"Row {column.index[labels.isna().argmax()]} has no value in the column "
            f"{column.name!r}. Write one there, such as 'unknown', or remove the row."
        )
    # Spellings that look the same, such as with a no-break space, are one value.
    return labels.str.normalize("NFKC").str.split().str.join(" ")


def _values(column: pd.Series) -> list[str]:
    """The baseline, which is the commonest value, and then the others in order."""
    counts = _labels(column).value_counts().sort_index()
    if len(counts) > MAX_VALUES or len(counts) == len(column) > 2:
        raise ValueError(
            f"The text column {column.name!r} has {len(counts):,} different values in "
            f"{len(column):,} rows. The limit is {MAX_VALUES}, and some must repeat. Merge the "
            f"rare ones, or leave it out with {option('--ignore', 'X.drop')}."
        )
    return [counts.idxmax(), *counts.index.drop(counts.idxmax())]


class Encoding:
    """`values[j]` lists the values of text column j. All but the first have an indicator."""

    def __init__(self, X: Any) -> None:
        is_table = isinstance(X, pd.DataFrame)
        others = np.flatnonzero(~numeric_columns(X)).tolist() if is_table else []
        self.values = {j: _values(X.iloc[:, j]) for j in others if _holds_text(X, j)}

    def _indicated(self, j: int) -> list[str]:
        return self.values[j][1:] or self.values[j]  # A constant column stays one.

    def matrix(self, X: Any) -> Floats:
        """The table with indicators in place of its text."""
        table, parts, done = pd.DataFrame(X), [], 0
        for j, known in self.values.items():
            labels = _labels(table.iloc[:, j])
            if len(unknown := labels[~labels.isin(known)].unique()):
                raise ValueError(
                    f"The column {table.columns[j]!r} has {listing(unknown)}, which the model was "
                    f"not fitted to. It knows {listing(known)}."
                )
            indicators = labels.to_numpy()[:, None] == np.array(self._indicated(j), dtype=object)
            parts += [as_numbers(table.iloc[:, done:j]), indicators]
            done = j + 1
        return np.hstack([*parts, as_numbers(table.iloc[:, done:])])

    def column_names(self, names: Iterable[Hashable]) -> list[Hashable]:
        """An indicator is named as in "site=lung"."""
        found: list[Hashable] = []
        for j, name in enumerate(names):
            found += [f"{name}={v}" for v in self._indicated(j)] if j in self.values else [name]
        return found

    def variables(self, names: list[Hashable], unpenalised: Any) -> Variables:
        """`unpenalised` has names or positions of the table's columns."""
        is_free = np.zeros(len(names), dtype=bool)
        is_one = isinstance(unpenalised, str) or not isinstance(unpenalised, Iterable)
        for entry in [] if unpenalised is None else [unpenalised] if is_one else unpenalised:
            is_free[_position(entry, names)] = True
        widths = [len(self._indicated(j)) if j in self.values else 1 for j in range(len(names))]
        return Variables(np.repeat(np.arange(len(names)), widths), np.repeat(is_free, widths))


def _position(entry: Any, names: list[Hashable]) -> int:
    if isinstance(entry, str):
        return names.index(find_column(entry, names))
    is_whole = isinstance(entry, numbers.Integral) and not isinstance(entry, bool)
    if not is_whole or not -len(names) <= entry < len(names):
        raise ValueError(
            f"unpenalised lists columns by name, or by position from 0 to {len(names) - 1}, "
            f"but has {entry!r}."
        )
    return int(entry)
