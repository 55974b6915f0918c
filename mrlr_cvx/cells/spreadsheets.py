"""Cells from a table: which of its lines are cells, which are genes, and which describe those."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Mask
from mrlr_cvx.cells.matrix import Cells
from mrlr_cvx.tables import is_id_header, numeric_columns, value_columns, without_total

_SUMMARY = r"(grand|row|col|column)?[\W_]?(totals?|sums?|means?|average)"
# As featureCounts, RSEM, Salmon and Bioconductor head them.
_ABOUT_GENES = re.compile(
    rf"{_SUMMARY}|chr(om|omosome)?|seqnames|strand|gc|basemean"
    r"|((gene|exon|transcript|effective|feature)[\W_]?)?(start|end|length|width)([\W_]position)?",
    re.IGNORECASE,
)
# As scanpy, Seurat, scater, HTSeq and STAR head them.
_ABOUT_CELLS = re.compile(
    rf"(?i:{_SUMMARY}|n[\W_]?(counts?|genes?|features?|umis?)([\W_].*)?|size[\W_]?factors?"
    r"|(log1p|total|pct|percent)[\W_].*|.*[\W_](scores?|clusters?|res\W.*)|(umap|tsne|pc)_\d+"
    r"|umap\d|tsne\d|leiden|louvain|clusters?|batch|donor|orig.ident)|__.*|N_[a-z]\w+|X"
)


def from_table(table: pd.DataFrame, genes_by_cells: bool, text_columns: Collection[str]) -> Cells:
    """`text_columns` are labels, even if they hold numbers."""
    var = pd.DataFrame(index=table.columns)
    if genes_by_cells:
        is_cell = value_columns(table) & ~_named(_ABOUT_GENES, table.columns)
        is_cell[is_cell] = ~_full_at_the_edges(table.loc[:, is_cell])
        var, table = table.loc[:, ~is_cell], table.loc[:, is_cell].T
    table = without_total(table.loc[~_named(re.compile(_SUMMARY, re.IGNORECASE), table.index)])
    labels = {name.casefold() for name in text_columns} | {"total_counts"}
    is_gene = value_columns(table) & ~table.columns.astype(str).str.casefold().isin(labels)
    return Cells(table.loc[:, is_gene], table.loc[:, ~is_gene], var[is_gene].rename(index=str))


def _named(pattern: re.Pattern[str], names: pd.Index) -> Mask:
    return np.array([pattern.fullmatch(str(name)) is not None for name in names], dtype=bool)


def _full_at_the_edges(by_gene: pd.DataFrame) -> Mask:
    """Outer columns with a value for every detected gene, beside cells that all lack many."""
    is_set = (by_gene != 0).to_numpy(dtype=bool, na_value=True)
    n_columns = is_set.shape[1]
    detected = is_set[is_set[:, n_columns // 3 : n_columns - n_columns // 3].any(axis=1)]
    if len(detected) < 100:
        return np.zeros(n_columns, dtype=bool)
    filled = detected.mean(axis=0)
    is_full = (filled > 0.99) & numeric_columns(by_gene)
    outer = np.minimum.accumulate(is_full) | np.minimum.accumulate(is_full[::-1])[::-1]
    return np.asarray(outer & (n_columns > outer.sum() + 5 and filled[~outer].max() < 0.9))


def describe_cells(cells: Cells) -> tuple[Mask, Mask]:
    """The columns of a table of genes that are no genes by their names, and by their values."""
    names = cells.var.index
    by_name = _named(_ABOUT_CELLS, names) | np.fromiter(map(is_id_header, names), bool)
    X = np.nan_to_num(cells.sample.toarray()) * ~by_name
    is_set, is_whole = X != 0, (np.abs(X - np.round(X)) < 1e-3).all(axis=0)
    is_used = is_set.any(axis=0)
    lowest_gene = np.where(is_set & ~is_set.all(axis=0), X, np.inf).min(axis=1, keepdims=True)
    signs = (
        (X < 0).any(axis=0),  # coordinates
        ~is_whole,  # scores among counts
        is_whole
        & (is_set.mean(axis=0) > 0.5)
        & (2 * is_whole[is_used].sum() < is_used.sum()),  # an age among logs
        (is_set & (lowest_gene > X)).mean(axis=0) > 0.5,  # a score that is less than one count
        (X.sum(axis=1, keepdims=True) < 2 * X).mean(axis=0) > 0.9,  # a number of reads
    )
    # A sign marks a column as odd only if few columns show it.
    by_value = [sign & (sign.sum() <= 0.02 * is_used.sum()) for sign in signs]
    return by_name, np.asarray(np.any(by_value, axis=0))
