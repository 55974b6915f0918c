"""What the classes' profiles say of cells: their library sizes, and whether they are in scale."""

from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices, Mask

# A rare class's profile has gaps. This much of the mean profile fills them.
_SHRINKAGE = 0.1
_DEPTHS = np.geomspace(10, 1e7, 19)
_FEWEST_GENES = 50


def _row_means(block: Any, values: Floats) -> Floats:
    """Of `values`, which has an entry for each that the block stores."""
    sums = sparse.csr_array((values, block.indices, block.indptr), block.shape).sum(axis=1)
    return np.asarray(sums / np.maximum(np.diff(block.indptr), 1))


def _inequality(block: Any) -> Floats:
    """Theil's index of each cell's non-zero values: the mean of r log r, for r = value / mean."""
    ratios = block.data / np.repeat(_row_means(block, block.data), np.diff(block.indptr))
    return _row_means(block, ratios * np.log(ratios))


class Profiles:
    """The classes' shares of a library. Each method takes linear values of the same genes."""

    def __init__(self, shares: Floats, found: Mask) -> None:
        shares = shares + _SHRINKAGE * (shares.mean(axis=0, dtype=float) - shares)
        self._shares = shares * found
        self._covered = self._shares.sum(axis=1)
        self._log_shares = np.log(shares + 0.01 / len(found)).T.copy()
        self._simulated = cache(self._simulate)

    def _nearest(self, block: Any, covered: Floats) -> Indices:
        """The class under which the cell's values are likeliest, as draws from a multinomial."""
        totals = block.sum(axis=1)[:, None]
        likelihoods = block @ self._log_shares - totals * np.log(np.maximum(covered, 1e-9))
        return np.asarray(likelihoods.argmax(axis=1))

    def libraries(self, block: Any, unmeasured: Any) -> Floats:
        """Each cell's sum, scaled up by the share that its nearest class has in the other genes."""
        covered = np.broadcast_to(self._covered, (block.shape[0], len(self._covered)))
        covered = covered - unmeasured @ self._shares.T if unmeasured.nnz else covered
        share = covered[:, 0]
        if np.ptp(covered, axis=1).max() > 1e-3:
            share = covered[np.arange(len(covered)), self._nearest(block, covered)]
        return np.asarray(block.sum(axis=1) / np.maximum(share, 1e-9))

    def _simulate(self, k: int) -> tuple[Floats, Floats]:
        """The number of genes detected, and the inequality, in cells of class k at each depth."""
        shares = self._shares[k] / max(self._shares[k].sum(), 1e-300)
        drawn = np.random.default_rng(0).poisson(_DEPTHS[:, None] * shares)
        block = sparse.csr_array(drawn, dtype=float)
        return np.maximum.accumulate(np.diff(block.indptr)), _inequality(block)

    def contrast(self, block: Any) -> Floats:
        """How unequal each cell's values are, over those of its class with as many genes.

        It is near 1 for linear values and near 0.1 for logs. NaN if too few genes are detected.
        """
        n_genes, nearest = np.diff(block.indptr), self._nearest(block, self._covered)
        expected = np.zeros(len(nearest))
        for k in np.unique(nearest).tolist():
            expected[nearest == k] = np.interp(n_genes[nearest == k], *self._simulated(k))
        is_judged = (n_genes >= _FEWEST_GENES) & (expected > 0.05)
        return np.asarray(_inequality(block) / np.where(is_judged, expected, np.nan))

    def agreement(self, block: Any) -> Floats:
        """The correlation, over each cell's detected genes, of its log values with its class's.

        NaN where the classes share no pattern of high and low genes that any cell should show.
        """
        n_genes, nearest = np.diff(block.indptr), self._nearest(block, self._covered)
        expected = self._log_shares[block.indices, np.repeat(nearest, n_genes)]
        a, b = (
            v - np.repeat(_row_means(block, v), n_genes) for v in (np.log(block.data), expected)
        )
        spread = np.sqrt(_row_means(block, a * a) * _row_means(block, b * b))
        logs = self._log_shares[self._shares.any(axis=0)]
        has_pattern = logs.mean(axis=1).var() > 0.7 * logs.var(axis=0).mean()
        is_judged = has_pattern & (n_genes >= _FEWEST_GENES) & (spread > 0.05)
        return np.asarray(_row_means(block, a * b) / np.where(is_judged, spread, np.nan))
