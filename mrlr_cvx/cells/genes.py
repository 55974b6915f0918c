"""Matching the genes of a query to those of a model, by name."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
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

    @property
    def has_repeats(self) -> bool:
        return bool((self.target >= 0).sum() > self.found.sum())

    def among(self, kept: Indices) -> Match:
        """The match to a model of only these genes, in this order."""
        position = np.full(self.n_genes + 1, -1)
        position[kept] = np.arange(len(kept))
        return Match(position[self.target], len(kept), self.ignores_case)

    def gather(self, block: Any) -> Any:
        """The query's CSR rows with the model's columns. A gene listed twice has two entries.

        If the columns are the same, that is the block itself.
        """
        shape = block.shape[0], self.n_genes
        if shape == block.shape and (self.target == np.arange(self.n_genes)).all():
            return block
        columns = self.target.astype(block.indices.dtype).take(block.indices)
        if (self.target >= 0).all():
            return sparse.csr_array((block.data.copy(), columns, block.indptr.copy()), shape)
        kept = np.flatnonzero(columns >= 0)
        starts = kept.searchsorted(block.indptr).astype(block.indptr.dtype)
        return sparse.csr_array((block.data.take(kept), columns.take(kept), starts), shape)


def names_of(var: pd.DataFrame) -> list[list[str]]:
    """Each way that the genes are named, such as symbols and Ensembl ids."""
    return [names.tolist() for names in namings(var)]


def with_symbols_first(var: pd.DataFrame, names: list[list[str]]) -> list[list[str]]:
    """The first naming is the one shown. CELLxGENE has ids there, and symbols in a column."""
    if "feature_name" not in var or not ENSEMBL.match(names[0][len(var) // 2]):
        return names
    symbols = as_labels(var["feature_name"])
    symbols = symbols.mask(symbols.isna() | symbols.duplicated(), pd.Series(names[0]))
    return [symbols.tolist(), *(naming for naming in names if naming != symbols.tolist())]


class _Spellings:
    """From the strictest to the loosest. The looser ones are seldom needed, so they wait."""

    def __init__(self, names: Sequence[str]) -> None:
        # ENSG00000141510.17 is version 17 of ENSG00000141510.
        exact = [
            name.partition(".")[0] if "." in name and ENSEMBL.match(name) else name
            for name in names
        ]
        self.exact = pd.Index(exact, dtype=object)

    @cached_property
    def _looser(self) -> list[pd.Index]:
        respelt = without_spelling(self.exact)
        return [respelt, respelt.map(str.casefold)]

    def __iter__(self) -> Iterator[pd.Index]:
        yield self.exact
        yield from self._looser


def _match(known: _Spellings, given: _Spellings) -> Match:
    """Each spelling pairs the genes that the stricter ones left."""
    match = Match(np.full(len(given.exact), -1), len(known.exact))
    for level, (ours, theirs) in enumerate(zip(known, given, strict=True)):
        before, target = match.found, match.target
        is_free = ~before & ~ours.isin(["", "nan"])
        match = match._replace(
            target=np.where(target < 0, positions_in(ours, theirs, is_free), target)
        )
        if not level and (match.found.all() or (match.target >= 0).all()):
            return match
    return match._replace(ignores_case=bool(match.found.sum() > 2 * before.sum()))


def match_genes(known: Sequence[Sequence[str]], given: Sequence[Sequence[str]]) -> Match:
    """By the pair of namings that agrees on the most genes.

    Numbers may be mere positions, so they serve only where hardly any other names agree.
    """
    matches, merits = [], []
    for ours, theirs in product(map(_Spellings, known), map(_Spellings, given)):
        matches.append(match := _match(ours, theirs))
        merits.append(match.found.sum() * (0.01 if are_numbers(ours.exact) else 1.0))
        if merits[-1] == match.n_genes:  # No pair can do better.
            break
    return matches[int(np.argmax(merits))]
