"""The quality filter of a reference. It removes poor cells, and never a type."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats, Mask
from mrlr_cvx.messages import listing, option

WHOLE_TRANSCRIPTOME = 5_000  # From this many genes on, a row is taken to hold all of a cell.


def mitochondrial(namings: list[list[str]]) -> Mask:
    by_naming = [[name[:3].upper() in ("MT-", "MT.") for name in names] for names in namings]
    return np.asarray(np.any(by_naming, axis=0))


def measure_quality(counts: Any, is_mito: Mask) -> Floats:
    """For each cell, its number of genes and its percentage of mitochondrial counts."""
    percentage = 100 * (counts @ is_mito) / np.maximum(counts.sum(axis=1), 1e-300)
    return np.column_stack([np.diff(counts.indptr), percentage])


@dataclass(frozen=True)
class Quality:
    """A cell is kept if it has more than `min_genes` genes and under `max_mito` % of its counts in
    mitochondrial ones. A rule that most cells of a type break is not applied to that type."""

    min_genes: int
    max_mito: float

    def passes(self, measures: Floats, labels: pd.Series) -> Mask:
        """`measures` has a row from `measure_quality` for each cell, or NaN where none applies."""
        rules = {
            f"have {self.min_genes} genes or fewer": measures[:, 0] <= self.min_genes,
            f"are {self.max_mito:g}% mitochondrial or more": measures[:, 1] >= self.max_mito,
        }
        kept = np.ones(len(labels), dtype=bool)
        for rule, fails in rules.items():
            # Only the cells that are left count, so that two rules together spare a type too.
            is_spared = pd.Series(fails[kept]).groupby(labels.to_numpy()[kept]).mean() > 0.5
            if is_spared.all():
                raise ValueError(
                    f"Most cells of every type {rule}, so the quality filter does not suit these "
                    f"data. Change {option('--min-genes')} or {option('--max-mito')}."
                )
            if is_spared.any():
                spared = listing(is_spared.index[is_spared])
                warnings.warn(f"Most cells of {spared} {rule}, and they are kept.", stacklevel=4)
            kept &= ~fails | labels.isin(is_spared.index[is_spared]).to_numpy()
        return kept
