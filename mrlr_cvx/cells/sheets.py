"""Joining a table of labels to the cells: by name, or by order where there are no names."""

import warnings
from collections.abc import Collection
from itertools import product

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Indices
from mrlr_cvx.cells.matrix import Cells
from mrlr_cvx.cells.names import are_numbers, count_rows, namings, positions_in, without_spelling
from mrlr_cvx.files import PathLike
from mrlr_cvx.messages import option
from mrlr_cvx.tables import as_labels, holds_ids, read_table


def with_labels(cells: Cells, path: PathLike, columns: Collection[str]) -> pd.DataFrame:
    """`cells.obs` with the sheet's columns, which are missing for cells that it does not list."""
    sheet = read_table(path, columns)
    wanted = sheet.loc[:, sheet.columns.str.casefold().isin([name.casefold() for name in columns])]
    ours, theirs = namings(cells.obs, columns), namings(sheet, columns)
    numbers = _whole_numbers(sheet.drop(columns=wanted.columns))
    if not _is_a_run(ours[0]):  # Ids that are the cells' own name them, whatever their header.
        theirs += [names for names in numbers.values() if ours[0].isin(names).all()]
    pair = _best_pair(ours, theirs)
    if is_by_order := pair is None or all(map(_is_a_run, pair)):
        _refuse_unmatched_ids(sheet, numbers, path)
    if pair is not None:
        rows = _rows_by_name(*pair, wanted, path)
    elif len(sheet) == len(cells.obs) and _has_only_order(ours, theirs):
        rows = np.arange(len(sheet))
    else:
        hint = "Name the cells in the same way in both."
        if len(sheet) == len(cells.var):
            hint = f"Try {option('--genes-by-cells', 'Source(genes_by_cells=True)')}."
        raise ValueError(
            f"The {len(sheet):,} rows of {path}, such as {theirs[0][0]!r}, do not match the names "
            f"of the {len(cells.obs):,} cells, such as {ours[0][0]!r}. {hint}"
        )
    if is_by_order:
        warnings.warn(f"{path} does not name the cells, so it is joined by order.", stacklevel=2)
    labels = sheet.reset_index(drop=True).reindex(rows).set_axis(cells.obs.index)
    is_replaced = cells.obs.columns.astype(str).str.casefold().isin(sheet.columns.str.casefold())
    return pd.concat([labels, cells.obs.loc[:, ~is_replaced]], axis=1)


def _whole_numbers(sheet: pd.DataFrame) -> dict[str, pd.Index]:
    columns = {name: pd.Index(as_labels(column).fillna("")) for name, column in sheet.items()}
    return {name: values for name, values in columns.items() if are_numbers(values)}


def _refuse_unmatched_ids(
    sheet: pd.DataFrame, numbers: dict[str, pd.Index], path: PathLike
) -> None:
    """Ids that are out of order show that the sheet has been sorted, so its order is no guide."""
    for name, values in numbers.items():
        are_ids = holds_ids(sheet[name]) and values.nunique() > max(10, len(values) / 50)
        if (are_ids or count_rows(values)) and not _rises(values):
            raise ValueError(
                f"The ids in the column {name!r} of {path} do not match the cells' names, and are "
                "out of order. Give the cells' names in a column headed cell_id."
            )


def _best_pair(ours: list[pd.Index], theirs: list[pd.Index]) -> tuple[pd.Index, pd.Index] | None:
    """The namings that agree on most cells. Any real names come before mere row numbers."""

    def merit(pair: tuple[pd.Index, pd.Index]) -> tuple[bool, bool, int, int]:
        cells, sheet = pair
        found = cells.isin(sheet) & (cells != "")
        # Rows may be counted from 0 or from 1, so such numbers serve only if every cell is found.
        if not found.any() or (any(map(count_rows, pair)) and not found.all()):
            return False, False, 0, 0
        return True, not are_numbers(cells), -sum(map(_is_a_run, pair)), int(found.sum())

    if not all(map(_is_a_run, ours)) and not all(map(_is_a_run, theirs)):  # Both have names.
        ours = [names for names in ours if not _is_a_run(names)]
    pairs = list(product(ours, theirs))
    pairs += product(map(without_spelling, ours), map(without_spelling, theirs))
    best = max(pairs, key=merit)
    return best if merit(best)[0] else None


def _rises(names: pd.Index) -> bool:
    return are_numbers(names) and "" not in names and names.map(int).is_monotonic_increasing


def _is_a_run(names: pd.Index) -> bool:
    return count_rows(names) and _rises(names)


def _has_only_order(ours: list[pd.Index], theirs: list[pd.Index]) -> bool:
    """Whether the sheet is only numbered, in a way that cannot be meant to name these cells."""
    has_ids = any(are_numbers(names) and not _is_a_run(names) for names in ours)
    return all(map(_is_a_run if has_ids else _rises, theirs))


def _rows_by_name(
    cells: pd.Index, sheet: pd.Index, labels: pd.DataFrame, path: PathLike
) -> Indices:
    """For each cell its row of the sheet, or −1."""
    if cells.equals(sheet):
        return np.arange(len(cells))
    distinct = sheet[~labels.assign(_name=sheet.to_numpy()).duplicated().to_numpy()]
    for names, owner in ((distinct, f"{path} has different labels for"), (cells, "Two cells have")):
        repeated = names[names.duplicated() & names.isin(cells.intersection(sheet)) & (names != "")]
        if len(repeated):
            raise ValueError(f"{owner} the name {repeated[0]!r}. Give each cell a name of its own.")
    return positions_in(sheet, cells, sheet != "")
