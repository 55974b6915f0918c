"""What the classes' profiles say of cells: their library sizes, and whether they are in scale."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.cells.matrix import in_pieces

# A rare class's profile has gaps. This much of the mean profile fills them.
_SHRINKAGE = 0.1
_DEPTHS = np.geomspace(10, 1e7, 19)
_FEWEST_GENES = 50


def _row_means(indptr: Indices, values: Floats) -> Floats:
    """`values` has an entry for each that a CSR matrix with this `indptr` stores."""
    sizes, sums = np.diff(indptr), np.zeros(len(indptr) - 1)
    sums[sizes > 0] = np.add.reduceat(values, indptr[:-1][sizes > 0])
    return np.asarray(sums / np.maximum(sizes, 1))


def _inequality(indptr: Indices, values: Floats) -> Floats:
    """Theil's index of each cell's non-zero values: the mean of r log r, for r = value / mean."""
    mean, terms = _row_means(indptr, values), np.log(values)
    mean[mean == 0] = 1.0
    terms *= values
    return np.asarray(_row_means(indptr, terms) / mean - np.log(mean))


def _covariance(indptr: Indices, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """In each row, with the product of the two standard deviations."""
    mean = partial(_row_means, indptr)
    mean_a, mean_b = mean(a), mean(b)
    variances = np.maximum([mean(a * a) - mean_a**2, mean(b * b) - mean_b**2], 0.0)
    return mean(a * b) - mean_a * mean_b, np.sqrt(variances.prod(axis=0))


class Profiles:
    """The classes' shares of a library. Each method takes linear values of the same genes."""

    def __init__(self, shares: Floats, found: Mask) -> None:
        shares = shares + _SHRINKAGE * (shares.mean(axis=0, dtype=float) - shares)
        self.shares = shares * found
        self._covered = self.shares.sum(axis=1)
        self.log_shares = np.log(shares + 0.01 / len(found)).T.copy()

    def nearest(self, block: Any, covered: Floats | None = None) -> Indices:
        """The class under which the cell's values are likeliest, as draws from a multinomial."""
        totals, covered = block.sum(axis=1)[:, None], self._covered if covered is None else covered
        likelihoods = block @ self.log_shares - totals * np.log(np.maximum(covered, 1e-9))
        return np.asarray(likelihoods.argmax(axis=1))

    def libraries(self, block: Any, unmeasured: Any) -> Floats:
        """Each cell's sum, scaled up by the share that its nearest class has in the other genes."""
        covered = np.broadcast_to(self._covered, (block.shape[0], len(self._covered)))
        covered = covered - unmeasured @ self.shares.T if unmeasured.nnz else covered
        share = covered[:, 0]
        if np.ptp(covered, axis=1).max() > 1e-3:
            share = covered[np.arange(len(covered)), self.nearest(block, covered)]
        return np.asarray(block.sum(axis=1) / np.maximum(share, 1e-9))

    def expected_inequality(self, k: int, n_genes: Indices) -> Floats:
        """In cells of class k that have so many genes. They are drawn ever deeper until they do."""
        shares, rng = self.shares[k] / max(self.shares[k].sum(), 1e-300), np.random.default_rng(0)
        drawn = []
        for depth in _DEPTHS:
            counts = rng.poisson(depth * shares)
            drawn.append(counts[counts > 0])
            if len(drawn[-1]) > n_genes.max():
                break
        sizes, values = np.array(list(map(len, drawn))), np.concatenate(drawn).astype(float)
        inequality = _inequality(np.r_[0, sizes.cumsum()], values)
        return np.asarray(np.interp(n_genes, np.maximum.accumulate(sizes), inequality))


class Likeness:
    """Two measures of how like its nearest class each cell of a block of linear values is."""

    def __init__(self, profiles: Profiles, block: Any) -> None:
        self._profiles, self._block, self._nearest = profiles, block, profiles.nearest(block)
        self.n_genes: Indices = np.diff(block.indptr)

    @cached_property
    def contrast(self) -> Floats:
        """How unequal each cell's values are, over those of its class with as many genes.

        It is near 1 for linear values and near 0.1 for logs. NaN if too few genes are detected.
        """
        block, nearest, expected = self._block, self._nearest, np.zeros(len(self._nearest))
        for k in np.unique(nearest).tolist():
            expected[nearest == k] = self._profiles.expected_inequality(
                k, self.n_genes[nearest == k]
            )
        is_judged = (self.n_genes >= _FEWEST_GENES) & (expected > 0.05)
        found = np.empty(len(nearest))
        for rows, indptr, entries in in_pieces(block):
            found[rows] = _inequality(indptr, block.data[entries])
        return np.asarray(found / np.where(is_judged, expected, np.nan))

    @cached_property
    def agreement(self) -> Floats:
        """The correlation, over each cell's detected genes, of its log values with its class's.

        NaN where the classes share no pattern of high and low genes that any cell should show.
        """
        block, log_shares = self._block, self._profiles.log_shares
        by_class, (covariance, spread) = log_shares.T.ravel(), np.empty((2, block.shape[0]))
        for rows, indptr, entries in in_pieces(block):
            starts = np.repeat(self._nearest[rows] * len(log_shares), self.n_genes[rows])
            expected = by_class.take(starts + block.indices[entries])
            covariance[rows], spread[rows] = _covariance(
                indptr, np.log(block.data[entries]), expected
            )
        logs = log_shares[self._profiles.shares.any(axis=0)]
        has_pattern = logs.mean(axis=1).var() > 0.7 * logs.var(axis=0).mean()
        is_judged = has_pattern & (self.n_genes >= _FEWEST_GENES) & (spread > 0.05)
        return np.asarray(covariance / np.where(is_judged, spread, np.nan))
