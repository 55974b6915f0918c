"""Giving a query's genes the names of their orthologues in the model's species."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.cells.genes import match_genes, names_of
from mrlr_cvx.cells.matrix import Cells
from mrlr_cvx.tables import read_table, with_header_as_row


def with_orthologues(cells: Cells, given: Any) -> Cells:
    """The table's column that names most of the genes is theirs, and the others are new names.

    Genes with one orthologue between them add up. A gene with none, or with several, is left out.
    """
    table, names = _as_table(given), names_of(cells.var)
    exact = [max(column.isin(each).sum() for each in names) for _, column in table.items()]
    own = table.columns[int(np.argmax(exact))]
    others = [name for name, count in zip(table, exact, strict=True) if count < 0.5 * max(exact)]
    table = table.dropna(subset=own).set_index(own)[others or table.columns.drop(own)]
    # Columns of few values, such as the kind of homology, name no genes.
    table = table.loc[:, table.nunique() >= 0.5 * table.nunique().max()].dropna(how="all")
    table = table[~table.reset_index().duplicated().to_numpy()]
    table = table[~table.index.duplicated(keep=False)]
    rows = match_genes([table.index.tolist()], names).target if len(table) else np.array([-1])
    if (rows < 0).all():
        raise ValueError(
            "The table of orthologues has none of the query's genes, whose names look like "
            f"{names[0][0]!r}. Give it a column of such names, and one of the model's."
        )
    var = table.iloc[rows[rows >= 0]].fillna("")
    var = var.set_index(var.columns[0]).rename_axis(None)
    return replace(cells.only(rows >= 0), var=var)


def _as_table(given: Any) -> pd.DataFrame:
    if isinstance(given, Mapping | pd.Series):
        given = pd.DataFrame(list(given.items()))
    table = with_header_as_row(given if isinstance(given, pd.DataFrame) else read_table(given))
    if table.shape[1] < 2:
        raise ValueError("The table of orthologues needs a column of gene names for each species.")
    return table
