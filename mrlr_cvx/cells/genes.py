"""Matching the genes of a query to those of a model, by name."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mrlr_cvx.engine.arrays import Indices, Mask

_ENSEMBL = re.compile(r"ENS[A-Z]*G\d+")
_NAME_COLUMN = re.compile(r"ensembl|symbol|gene|feature_name|^names?$|^ids?$", re.IGNORECASE)


class LowCoverageError(ValueError):
    """The query lacks too many of the genes that the model relies on."""


class Match(NamedTuple):
    target: Indices  # For each gene of the query, its position in the model, or −1.
    ignores_case: bool

    def found(self, n_genes: int) -> Mask:
        return np.bincount(self.target[self.target >= 0], minlength=n_genes) > 0


def names_of(var: pd.DataFrame) -> list[list[str]]:
    """Each way that the genes are named: the index, then columns of symbols or identifiers."""
    columns = [
        column
        for name, column in var.items()
        if _NAME_COLUMN.search(str(name))
        and not pd.api.types.is_numeric_dtype(column)
        and column.nunique() > len(var) / 2
    ]
    return [[str(name).strip() for name in names] for names in (var.index, *columns)]


def _keys(names: Sequence[str], fold: bool) -> pd.Index:
    """ENSG00000141510.17 is version 17 of ENSG00000141510."""
    keys = [
        name.partition(".")[0] if name[:3] == "ENS" and _ENSEMBL.match(name) else name
        for name in names
    ]
    return pd.Index(list(map(str.casefold, keys)) if fold else keys, dtype=object)


def _positions(known: pd.Index, given: pd.Index) -> Indices:
    first = np.flatnonzero(~known.duplicated() & ~known.isin(["", "nan"]))
    return np.take(
        np.append(first, -1), np.asarray(known[first].get_indexer(given))
    )  # No match is −1, and stays −1.


def match_genes(known: Sequence[Sequence[str]], given: Sequence[Sequence[str]]) -> Match:
    """By the pair of namings that agrees on the most genes. Case is ignored for what is left."""
    matches, given_keys = [], [(_keys(names, False), _keys(names, True)) for names in given]
    for model_names in known:
        model_keys = (_keys(model_names, False), _keys(model_names, True))
        for keys in given_keys:
            exact, folded = map(_positions, model_keys, keys)
            by_case = (exact < 0) & (folded >= 0) & ~np.isin(folded, exact)
            matches.append(
                Match(np.where(by_case, folded, exact), bool(by_case.sum() > (exact >= 0).sum()))
            )
    return max(matches, key=lambda match: match.found(len(known[0])).sum())


def likely_cause(
    known: Sequence[Sequence[str]], var: pd.DataFrame, obs: pd.DataFrame
) -> str | None:
    """Why hardly any names match, or None if the query just has fewer genes."""
    given, n_known = names_of(var), len(known[0])
    shared = match_genes(known, given).found(n_known).sum()
    if pd.Index(obs.index[:50_000].astype(str)).isin(known[0]).sum() > max(shared, 1):
        return "Its rows are named like genes: try --genes-by-cells."
    if shared > 0.05 * min(n_known, len(var)):
        return None
    uses_ensembl = [
        any(_ENSEMBL.match(names[len(names) // 2]) for names in each) for each in (known, given)
    ]
    kinds = " The model has no Ensembl ids." if uses_ensembl[1] and not uses_ensembl[0] else ""
    return (
        f"Its names look like {given[0][0]!r}, and the model's like {known[0][0]!r}.{kinds} "
        "Name the genes in the same way, in the index or a column of .var."
    )
