"""Matching the genes of a query to those of a model, by name."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.arrays import Indices, Mask
from mrlr_cvx.cells.names import are_numbers, namings, positions_in, without_spelling
from mrlr_cvx.tables import as_labels

ENSEMBL = re.compile(r"ENS[A-Z]*G\d+")


class Match(NamedTuple):
    target: Indices  # For each gene of the query, its position in the model, or −1.
    n_genes: int  # Those of the model.
    ignores_case: bool = False

    @property
    def found(self) -> Mask:
        return np.bincount(self.target[self.target >= 0], minlength=self.n_genes) > 0

    def among(self, kept: Indices) -> "Match":
        """The match to a model of only these genes, in this order."""
        position = np.full(self.n_genes + 1, -1)
        position[kept] = np.arange(len(kept))
        return Match(position[self.target], len(kept), self.ignores_case)

    def gather(self, block: Any) -> Any:
        """The query's CSR rows with the model's columns. A gene listed twice has two entries."""
        columns = self.target[block.indices]
        if (self.target >= 0).all():
            return sparse.csr_array(
                (block.data.copy(), columns, block.indptr.copy()), (block.shape[0], self.n_genes)
            )
        kept = np.flatnonzero(columns >= 0)
        entries = (block.data[kept], columns[kept], kept.searchsorted(block.indptr))
        return sparse.csr_array(entries, (block.shape[0], self.n_genes))


def names_of(var: pd.DataFrame) -> list[list[str]]:
    """Each way that the genes are named, such as symbols and Ensembl ids."""
    return [names.tolist() for names in namings(var)]


def with_symbols_first(var: pd.DataFrame) -> list[list[str]]:
    """The first naming is the one shown. CELLxGENE has ids there, and symbols in a column."""
    names = names_of(var)
    if "feature_name" not in var or not ENSEMBL.match(names[0][len(var) // 2]):
        return names
    symbols = as_labels(var["feature_name"])
    symbols = symbols.mask(symbols.isna() | symbols.duplicated(), pd.Series(names[0]))
    return [symbols.tolist(), *(naming for naming in names if naming != symbols.tolist())]


def _spellings(names: Sequence[str]) -> list[pd.Index]:
    """From the strictest to the loosest. ENSG00000141510.17 is version 17 of ENSG00000141510."""
    exact = [
        name.partition(".")[0] if name[:3] == "ENS" and ENSEMBL.match(name) else name
        for name in names
    ]
    respelt = without_spelling(exact)
    return [pd.Index(exact, dtype=object), respelt, respelt.map(str.casefold)]


def _match(known: list[pd.Index], given: list[pd.Index]) -> Match:
    """Each spelling pairs the genes that the stricter ones left."""
    target = np.full(len(given[0]), -1)
    for ours, theirs in zip(known, given, strict=True):
        before = Match(target, len(ours)).found
        is_free = ~before & ~ours.isin(["", "nan"])
        target = np.where(target < 0, positions_in(ours, theirs, is_free), target)
    n_found = Match(target, len(before)).found.sum()
    return Match(target, len(before), ignores_case=bool(n_found > 2 * before.sum()))


def match_genes(known: Sequence[Sequence[str]], given: Sequence[Sequence[str]]) -> Match:
    """By the pair of namings that agrees on the most genes.

    Numbers may be mere positions, so they serve only where hardly any other names agree.
    """
    pairs = list(product(map(_spellings, known), map(_spellings, given)))
    matches = [_match(*pair) for pair in pairs]
    merits = [
        match.found.sum() * (0.01 if are_numbers(ours[0]) else 1.0)
        for match, (ours, _) in zip(matches, pairs, strict=True)
    ]
    return matches[int(np.argmax(merits))]
