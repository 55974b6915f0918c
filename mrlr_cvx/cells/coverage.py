"""How much of a model's weight a query has genes for, and what to say when some is lacking."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Mask
from mrlr_cvx.cells.genes import ENSEMBL, match_genes, names_of
from mrlr_cvx.cells.matrix import Cells
from mrlr_cvx.cells.reader import Reader
from mrlr_cvx.messages import listing, option

# Without a covariance, or in a single cell, a missing gene can only be set to its mean.
_COVERAGE_FOR_MEANS = 0.9
_LEAST_SKILL = 0.5
_SOME = "A part of the query has NaN or blanks. If they mean zero, write 0. As they are, it"


class LowCoverageError(ValueError):
    """The query lacks too many of the genes that the model relies on."""


class Coverage:
    """
    genes, names : the model's table of genes, and its selected genes in their own order
    accuracy : its held-out accuracy, or None if it cannot estimate a query's
    least : the share of its weight that a query needs, if the user has set one
    """

    def __init__(
        self, genes: pd.DataFrame, names: list[str], accuracy: float | None, least: float | None
    ) -> None:
        self._genes = genes.assign(share=genes["strength"] / genes["strength"].sum())
        self._names, self._accuracy, self._least = np.array(names, dtype=object), accuracy, least
        self._shares = self._genes["share"].loc[names].to_numpy()
        self._lacking, self._unmeasured = np.zeros((2, len(names)), dtype=bool)
        self._advice: Callable[[], str | None] = lambda: None
        self._estimates: list[float] = []
        self.foreignness = 0.0

    @property
    def expected_accuracy(self) -> float | None:
        """That of the query's worst part, if its cells have different genes."""
        return min(self._estimates, default=self._accuracy)

    def of(self, lacking: Mask) -> pd.DataFrame:
        is_lacking = self._genes.index.isin(self._names[lacking])
        return self._genes.loc[is_lacking, ["share", "highest_in"]]

    def _refusal(self, subject: str, lacking: Mask, harm: str) -> LowCoverageError:
        flag = option("--genes-of QUERY", "genes_of=")
        advice = self._advice() or f"Fit again on the genes that both have, with {flag}."
        return LowCoverageError(
            f"{subject} lacks {lacking.sum()} of the model's {len(lacking)} genes "
            f"({listing(self.of(lacking).index, 3)}), and {harm}. {advice}"
        )

    def _check_weight(self, subject: str, lacking: Mask, least: float) -> None:
        if (covered := max(0.0, 1 - self._shares[lacking].sum())) < least:
            harm = f"covers {covered:.0%} of its weight where {least:.0%} is needed"
            raise self._refusal(subject, lacking, harm)

    @property
    def _least_for_means(self) -> float:
        return _COVERAGE_FOR_MEANS if self._least is None else self._least

    def check_genes(
        self, found: Mask, n_useful: int, known: Sequence[Sequence[str]], cells: Cells
    ) -> None:
        self._lacking, self._advice = ~found, lambda: _likely_cause(known, cells.var, cells.obs)
        least = self._least_for_means if self._accuracy is None else self._least or 0.0
        self._check_weight("The query", ~found, least)
        if not n_useful:
            raise self._refusal("The query", ~found, "has nothing to go by")

    def check_cells(self, lacking: Mask, names: pd.Index) -> None:
        """For cells whose NaN are set to the mean. `lacking` has a row for each."""
        self._unmeasured |= lacking.any(axis=0) & ~self._lacking
        if self._accuracy is not None and self._least is None:  # The others are allowed for.
            lacking = lacking & ~self._lacking
        worst = int((lacking @ self._shares).argmax())
        subject = (
            f"The cell {str(names[worst])!r} has NaN or blanks. If they mean zero, write 0. "
            "As they are, it"
        )
        self._check_weight(subject, lacking[worst], self._least_for_means)

    def refusal_of_nan(self, lacking: Mask) -> LowCoverageError:
        return self._refusal(_SOME, lacking, "has nothing to go by")

    def check_reader(self, reader: Reader, lacking: Mask) -> None:
        assert self._accuracy is not None
        self._unmeasured |= (own := lacking & ~self._lacking)
        subject = _SOME if own.any() else "The query"
        if self._least is not None:
            self._check_weight(subject, lacking, self._least)
        elif lacking.any() and (skill := reader.share_of_skill()) < _LEAST_SKILL:
            harm = f"its other genes keep only about {max(skill, 0):.0%} of the model's skill"
            raise self._refusal(subject, lacking, harm)
        self.foreignness = max(self.foreignness, reader.foreignness)
        if lacking.any() or reader.foreignness:
            self._estimates.append(self._accuracy * reader.relative_accuracy())

    def warn(self) -> None:
        if len(missing := self.of(self._lacking | self._unmeasured)):
            affected = missing.explode("highest_in").groupby("highest_in")["share"].sum()
            share, where = missing["share"].sum(), " in some cells" * bool(self._unmeasured.any())
            outlook = "They are set to their mean in the reference."
            if self._estimates:
                outlook = (
                    "Other genes stand in for them. The finest labels should be about "
                    f"{self.expected_accuracy:.0%} right, against {self._accuracy:.0%} in the "
                    "reference."
                )
            warnings.warn(
                f"The query lacks {len(missing)} of the model's genes ({share:.1%} of its weight)"
                f"{where}: {listing(missing.index)}. They mostly mark "
                f"{listing(affected.nlargest(4).index)}. {outlook}",
                stacklevel=4,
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
        "Name the genes in the same way, in the index or in a column. For another species, give "
        f"{option('--orthologues FILE', 'Source(orthologues=)')}."
    )
