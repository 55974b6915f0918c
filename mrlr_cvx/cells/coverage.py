"""How much of a model's weight a query has genes for, and what to say when some is lacking."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Mask
from mrlr_cvx.cells.genes import ENSEMBL, match_genes, names_of
from mrlr_cvx.cells.matrix import Cells
from mrlr_cvx.messages import listing, option

MIN_COVERAGE = 0.9


class LowCoverageError(ValueError):
    """The query lacks too many of the genes that the model relies on."""


class Coverage:
    """`genes` is the model's table of genes, and `names` its selected genes in their own order."""

    def __init__(self, genes: pd.DataFrame, names: list[str], least: float) -> None:
        self._genes = genes.assign(share=genes["strength"] / genes["strength"].sum())
        self._names, self._least = np.array(names, dtype=object), least
        self._shares = self._genes["share"].loc[names].to_numpy()
        self._lacking, self._unmeasured = np.zeros((2, len(names)), dtype=bool)

    def of(self, lacking: Mask) -> pd.DataFrame:
        is_lacking = self._genes.index.isin(self._names[lacking])
        return self._genes.loc[is_lacking, ["share", "highest_in", "splits"]]

    def _refusal(self, subject: str, lacking: Mask, advice: str | None) -> LowCoverageError:
        flag, covered = option("--genes-of QUERY", "genes_of="), self._shares[~lacking].sum()
        advice = advice or f"Fit again on the genes that both have, with {flag}."
        return LowCoverageError(
            f"{subject} lacks {lacking.sum()} of the model's {len(lacking)} genes "
            f"({listing(self.of(lacking).index, 3)}), and covers {covered:.0%} "
            f"of its weight where {self._least:.0%} is needed. {advice}"
        )

    def check_genes(self, found: Mask, known: Sequence[Sequence[str]], cells: Cells) -> None:
        self._lacking = ~found
        if max(0.0, 1 - self._shares[~found].sum()) < self._least or not found.any():
            raise self._refusal("The query", ~found, _likely_cause(known, cells.var, cells.obs))

    def check_cells(self, unmeasured: Any, names: pd.Index) -> None:
        """`unmeasured` marks the selected genes that each of these cells has NaN for."""
        if unmeasured.nnz:
            gaps = unmeasured.toarray() > 0
            self._unmeasured |= gaps.any(axis=0)
            lost = (gaps | self._lacking) @ self._shares
            if max(0.0, 1 - lost.max()) < self._least:
                subject = (
                    f"The cell {str(names[lost.argmax()])!r} has NaN or blanks. If they mean zero, "
                    "write 0. As they are, it"
                )
                raise self._refusal(subject, gaps[lost.argmax()] | self._lacking, None)

    def warn(self) -> None:
        if len(missing := self.of(self._lacking | self._unmeasured)):
            affected = missing.explode("highest_in").groupby("highest_in")["share"].sum()
            share, where = missing["share"].sum(), " in some cells" * bool(self._unmeasured.any())
            warnings.warn(
                f"The query lacks {len(missing)} of the model's genes ({share:.1%} "
                f"of its weight){where}, which are set to "
                f"their mean in the reference: {listing(missing.index)}. They mostly mark "
                f"{listing(affected.nlargest(4).index)}.",
                stacklevel=3,
            )


def _likely_cause(
    known: Sequence[Sequence[str]], var: pd.DataFrame, obs: pd.DataFrame
) -> str | None:
    """Why hardly any names match, or None if the query just has fewer genes."""
    given = names_of(var)
    shared = match_genes(known, given).found.sum()
    if match_genes(known, names_of(obs[:100_000])).found.sum() > max(shared, 1):
        flag = option("--genes-by-cells", "Source(genes_by_cells=True)")
        return f"Its rows are named like genes: try {flag}."
    if shared > 0.05 * min(len(known[0]), len(var)):
        return None
    if "genome" in var and var["genome"].nunique() > 1:
        return f"It has several genomes: choose one with {option('--genome', 'Source(genome=)')}."
    uses_ensembl = [
        any(ENSEMBL.match(names[len(names) // 2]) for names in each) for each in (known, given)
    ]
    kinds = " The model has no Ensembl ids." if uses_ensembl[1] and not uses_ensembl[0] else ""
    return (
        f"Its names look like {given[0][0]!r}, and the model's like {known[0][0]!r}.{kinds} "
        "Name the genes in the same way, in the index or in a column."
    )
