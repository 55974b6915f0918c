"""Giving a query's genes the names of their orthologues in the model's species."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from mrlr_cvx.cells.genes import match_genes
from mrlr_cvx.cells.matrix import Cells
from mrlr_cvx.tables import read_table, with_header_as_row


def with_orthologues(cells: Cells, given: Any) -> Cells:
    """The table's column that names most of the genes is theirs, and the others are new names.

    Genes with one orthologue between them add up. A gene with none, or with several, is left out.
    """
    table, names = _as_table(given), cells.names

    def n_named(column: pd.Series) -> int:
        loosely = match_genes([column.dropna().unique().tolist() or [""]], names).found.sum()
        return int(loosely + max(column.drop_duplicates().isin(each).sum() for each in names))

    by_gene = table.groupby(max(table, key=lambda name: n_named(table[name])))
    # Column by column, as a gene may have a row for each of its transcripts.
    table = by_gene.first().where(by_gene.nunique() == 1)
    rows = match_genes([table.index.tolist() or [""]], names).target
    if (rows < 0).all():
        raise ValueError(
            "The table of orthologues has none of the query's genes, whose names look like "
            f"{names[0][0]!r}. Give it a column of such names, and one of the model's."
        )
    var = table.iloc[rows[rows >= 0]]
    first = var.nunique().idxmax()
    var = var.drop(columns=first).set_axis(pd.Index(var[first].fillna("").to_numpy()))
    return replace(cells.only(rows >= 0), var=var)


def _as_table(given: Any) -> pd.DataFrame:
    if isinstance(given, Mapping | pd.Series):
        given = pd.DataFrame(list(given.items()), columns=["theirs", "ours"]).explode("ours")
        given = given.reset_index(drop=True)
    table = with_header_as_row(given if isinstance(given, pd.DataFrame) else read_table(given))
    if table.shape[1] < 2:
        raise ValueError("The table of orthologues needs a column of gene names for each species.")
    return table
