"""From labelled references to one prepared matrix and one table of labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

from mrlr_cvx.cells.genes import match_genes, names_of
from mrlr_cvx.cells.reading import Cells
from mrlr_cvx.cells.recipe import (
    WHOLE_TRANSCRIPTOME,
    Preparation,
    Recipe,
    check_units,
    default_target_sum,
)
from mrlr_cvx.cells.values import Values, common_total, kind_of, recorded_totals
from mrlr_cvx.engine.arrays import Indices, Mask
from mrlr_cvx.messages import listing
from mrlr_cvx.tables import as_labels, find_column


@dataclass(frozen=True)
class Quality:
    """A cell is kept if it has more than `min_genes` genes and under `max_mito` % of its counts
    in mitochondrial ones. Both need counts of the whole transcriptome, or they are skipped."""

    min_genes: int
    max_mito: float

    def passes(self, cells: Cells) -> Mask:
        import scanpy  # Slow to import.

        namings = names_of(cells.var)
        is_mito = np.any([pd.Index(n).str.upper().str.startswith("MT-") for n in namings], axis=0)
        passed = []
        for span in cells.chunks():
            chunk = anndata.AnnData(sparse.csr_matrix(cells.rows(span)))
            mito = 100 * (chunk.X @ is_mito) / np.maximum(np.ravel(chunk.X.sum(axis=1)), 1e-300)
            enough = scanpy.pp.filter_cells(chunk, min_genes=self.min_genes + 1, inplace=False)[0]
            passed.append(enough & (mito < self.max_mito))
        return np.concatenate(passed)


class Prepared(NamedTuple):
    recipe: Recipe
    genes: Indices  # Which of the recipe's genes the columns of X are.
    X: Any
    obs: pd.DataFrame  # The columns that were asked for.
    n_low_quality: int


def _recipe_of(cells: Cells, values: Values, target_sum: float | None) -> Recipe:
    kind, names = kind_of(cells, values), names_of(cells.var)
    first = np.flatnonzero(~pd.Index(names[0]).duplicated())
    target = common_total(cells) if kind == "log" else None
    if kind == "counts":
        target = target_sum or default_target_sum(cells)
    genes = [[naming[j] for j in first] for naming in names]
    whole = len(cells.var) >= WHOLE_TRANSCRIPTOME or recorded_totals(cells) is not None
    recipe = Recipe(kind, target, whole, genes, np.full(len(first), 1 / len(first)))
    if kind not in ("counts", "log"):
        return recipe
    match, everything = match_genes(genes[:1], names[:1]), np.arange(len(first))
    preparation = Preparation(
        recipe, cells, match, everything, "counts" if kind == "counts" else "log"
    )
    totals, n_cells = np.zeros(len(first)), 0
    for block, is_empty in map(preparation.rows, cells.chunks()):
        totals, n_cells = totals + block.expm1().sum(axis=0), n_cells + int((~is_empty).sum())
    if not n_cells:
        raise ValueError("Every value of the reference is zero.")
    return replace(recipe, shares=totals / (n_cells * (target or 1.0)))


def _label_columns(
    references: Sequence[Cells], columns: Sequence[str], missing: Collection[Any]
) -> pd.DataFrame:
    """A reference may lack a column that another has: it is labelled less deeply."""
    every = dict.fromkeys(name for cells in references for name in cells.obs.columns)
    table, marked = {}, False
    for column in columns:
        if not any(str(name).casefold() == column.casefold() for name in every):
            find_column(column, every)
        parts = []
        for cells in references:
            has_it = column.casefold() in cells.obs.columns.astype(str).str.casefold()
            values = (
                cells.obs[find_column(column, cells.obs.columns)]
                if has_it
                else [None] * len(cells.obs)
            )
            parts.append(as_labels(values, missing))
            marked |= parts[-1].count() < as_labels(values).count()
        table[column] = pd.concat(parts, ignore_index=True)
        distinct = pd.Index(table[column].dropna().unique(), dtype=object)
        if len(twins := distinct[distinct.str.casefold().duplicated(keep=False)]):
            pair = sorted(twins, key=str.casefold)[:2]
            raise ValueError(
                f"The column {column!r} has both {pair[0]!r} and {pair[1]!r}. Spell them alike."
            )
    if missing and not marked:
        raise ValueError(f"No cell has a label from --unlabelled: {listing(missing)}.")
    return pd.DataFrame(table)


def prepare(
    references: Sequence[Cells],
    columns: Sequence[str],
    missing: Collection[Any],
    allowed_genes: list[list[str]] | None,
    values: Values,
    target_sum: float | None,
    quality: Quality,
) -> Prepared:
    """The first reference sets the recipe. Only allowed genes that all of them have are kept."""
    obs = _label_columns(references, columns, missing)
    recipe = _recipe_of(references[0], values, target_sum)
    namings = [names_of(cells.var) for cells in references] + (
        [allowed_genes] if allowed_genes else []
    )
    matches = [match_genes(recipe.genes[:1], namings[0][:1])]
    matches += [match_genes(recipe.genes, names) for names in namings[1:]]
    genes = np.flatnonzero(np.all([match.found(len(recipe.shares)) for match in matches], axis=0))
    if not len(genes):
        raise ValueError("The files have no gene in common. Name their genes in the same way.")

    blocks: list[Any] = []
    kept = []
    for cells, match in zip(references, matches, strict=False):
        preparation = Preparation(recipe, cells, match, genes, values)
        is_filtered = len(cells.var) >= WHOLE_TRANSCRIPTOME and kind_of(cells, values) == "counts"
        if blocks and values == "auto" and preparation.kind not in ("counts", "log"):
            first, later = blocks[0].toarray(), preparation.rows(slice(0, 600))[0].toarray()
            check_units(
                later, first.mean(axis=0), first.std(axis=0), [recipe.genes[0][j] for j in genes]
            )
        is_good = quality.passes(cells) if is_filtered else np.ones(len(cells.obs), dtype=bool)
        for span in cells.chunks():
            block, is_empty = preparation.rows(span)
            kept.append(~is_empty & is_good[span])
            blocks.append(block[kept[-1]])
    keep = np.concatenate(kept)
    if keep.mean() < 0.5:
        raise ValueError(
            f"{(~keep).sum():,} of {len(keep):,} cells are empty or fail the quality filter (over "
            f"{quality.min_genes} genes, under {quality.max_mito:g}% mitochondrial). "
            "Change --min-genes or --max-mito."
        )
    X = sparse.vstack(blocks, format="csr")
    X = X.toarray() if recipe.kind in ("scaled", "as-is") else X
    return Prepared(recipe, genes, X, obs[keep].reset_index(drop=True), int((~keep).sum()))
