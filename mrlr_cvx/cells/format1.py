"""Models of file format 1, whose libraries could cover genes that a query lacks.

Such a model has one profile for all classes, so it cannot tell how much of a cell is missing.
The query has to say so itself, or it is refused.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.cells.matrix import Cells, without_unmeasured
from mrlr_cvx.cells.quality import WHOLE_TRANSCRIPTOME
from mrlr_cvx.cells.recipe import Recipe
from mrlr_cvx.cells.values import DESCRIPTIONS, Scale, are_whole

Libraries = Callable[[Any, slice | Indices], Floats]  # From these rows' linear values.
_LEEWAY, _USUAL_TOTAL = 1.5, 1e4


@dataclass(frozen=True)
class Format1Recipe(Recipe):
    """The profile holds shares of the whole library or, for logs with no target, mean counts."""

    whole_library: bool

    def describe(self) -> str:
        return (
            super().describe()
            if self.kind == "counts"
            else f"{DESCRIPTIONS[self.kind]}, used as they are"
        )

    def libraries(self, cells: Cells, found: Mask, shared: Any, scale: Scale) -> Libraries | None:
        """How to get a cell's whole library, or None if its sum over the `found` genes tells.

        `shared` is the sample of the cells on those genes.
        """
        shares = self.profiles[0]
        has_nearly_all = shares[found].sum() >= 0.95 * shares.sum()
        if has_nearly_all and shares.sum() >= 0.98:
            return None
        rules = self._rules(cells, scale, is_partial=shares.sum() < 0.98)
        sample = scale.linear_rows(without_unmeasured(cells.sample)[0])
        estimate = scale.linear_rows(shared).sum(axis=1).mean() / shares[found].sum()
        for rule in rules:
            recorded = np.mean(rule(sample, cells.sampled))
            if 1 / _LEEWAY < recorded / estimate < _LEEWAY:
                return rule
        if has_nearly_all and (scale.kind == "log" or not rules):
            return None
        raise ValueError(
            f"The genes of this query make up {shares[found].sum():.0%} of the reference's "
            "libraries, and the query gives no library sizes that agree with that. A model file of "
            "format 1 cannot work them out. Fit the model again."
        )

    def _rules(self, cells: Cells, scale: Scale, is_partial: bool) -> list[Libraries]:
        rules: list[Libraries] = []
        if self.whole_library and "total_counts" in cells.obs and are_whole(cells.sample.data):
            totals = pd.to_numeric(cells.obs["total_counts"], errors="coerce").to_numpy(float)
            if np.nansum(totals[cells.sampled]) > 1.02 * cells.sample.sum():
                rules.append(lambda block, rows: np.fmax(block.sum(axis=1), totals[rows]))
        if is_partial and len(cells.var) >= WHOLE_TRANSCRIPTOME:
            rules.append(lambda block, _: np.asarray(block.sum(axis=1)))
        if scale.kind == "log" and not are_whole(scale.linear(cells.sample.data)):
            rules += [_constant(total) for total in (_USUAL_TOTAL, self.target_sum) if total]
        return rules

    def other_total(self, found: Mask, shared: Any) -> str | None:
        """For logs that are used as they are: whether they were made in another way."""
        sums = np.asarray(Scale("log", base=math.e).linear_rows(shared).sum(axis=1))
        ratio, leeway = sums.mean() / self.profiles[0, found].sum(), _LEEWAY + 6 / len(sums)
        if 1 / leeway < ratio < leeway:
            return None
        return f"stand for {ratio:.2g} times the reference's counts"


def _constant(total: float) -> Libraries:
    return lambda block, _: np.full(block.shape[0], total)
