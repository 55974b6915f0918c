"""The names of cells or genes: where a table keeps them, and how R respells them."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Indices, Mask
from mrlr_cvx.tables import as_labels, holds_names

_PUNCTUATION, _R_PREFIX = re.compile(r"[\W_]"), re.compile(r"X(?=[\d.])")
_LONGEST_NAME = 100


def without_spelling(names: Iterable[str]) -> pd.Index:
    """R writes HLA-A as HLA.A, and 7SK as X7SK. Seurat writes a dash for an underscore."""
    dotted = (name if name.isalnum() else _PUNCTUATION.sub(".", name) for name in names)
    return pd.Index([name[1:] if _R_PREFIX.match(name) else name for name in dotted], dtype=object)


def positions_in(known: pd.Index, given: pd.Index, is_offered: Mask) -> Indices:
    """For each given name, its first place in `known` if that place is offered, or else −1."""
    places = np.flatnonzero(is_offered & ~known.duplicated())
    return np.asarray(np.append(places, -1)[known[places].get_indexer(given)])


def are_numbers(names: Iterable[str]) -> bool:
    return all(name.isdecimal() for name in names if name)


def count_rows(names: pd.Index) -> bool:
    """Whether these are the numbers of the rows, from 0 or from 1, in any order."""
    if not (are_numbers(names) and names.is_unique and "" not in names):
        return False
    return max(map(int, names)) - min(map(int, names)) < len(names) and min(map(int, names)) <= 1


def namings(frame: pd.DataFrame, but: Collection[str] = ()) -> list[pd.Index]:
    """Each way that the rows are named: the index and any column, with text before numbers."""
    others = {name.casefold() for name in but}
    columns = [
        as_labels(column).fillna("")
        for name, column in frame.items()
        if str(name).casefold() not in others and holds_names(column)
    ]
    found = [pd.Index([str(name).strip() for name in frame.index.tolist()], dtype=object)]
    found += [pd.Index(c, dtype=object) for c in columns if c.str.len().median() < _LONGEST_NAME]
    return sorted(found, key=are_numbers)
