"""What a model keeps of its reference in place of cells: means, variances and a few factors.

Inside a class, the prepared values have about the covariance FᵀF + diag(ψ), for the factors F.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.utils.extmath import randomized_svd

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.averages import class_means_and_variances

_N_KEPT, _N_READ, _N_FACTORS, _MOST_CELLS = 5000, 1000, 20, 3000
# A class's variances are drawn towards the pooled ones, as if by this many more cells.
_PRIOR_CELLS = 3


@dataclass(frozen=True, eq=False)
class Moments:
    """
    genes : positions in the recipe: the selected genes in their order, then the most informative
    sizes : each class's number of cells
    means, variances : classes × genes
    factors : a few rows, with a column for each gene
    """

    genes: Indices
    sizes: Floats
    means: Floats
    variances: Floats
    factors: Floats

    def only(self, positions: Indices) -> Self:
        tables = {
            name: getattr(self, name)[:, positions].astype(float)
            for name in ("means", "variances", "factors")
        }
        return replace(self, genes=self.genes[positions], **tables)

    def worth_reading(self, found: Mask, n_selected: int) -> Indices:
        """Of the recipe's `found` genes, the selected ones and enough others, as positions here."""
        available = np.flatnonzero(found[self.genes])
        return available[: max(_N_READ, np.count_nonzero(available < n_selected))]

    @property
    def pooled(self) -> Floats:
        """The variance inside a class. It is positive, even for a gene that is constant in each."""
        floor = 1e-4 * self.means.var(axis=0) + 1e-30
        return np.asarray(_class_weights(self.sizes) @ self.variances + floor)

    @property
    def own(self) -> Floats:
        """ψ, which the factors leave."""
        pooled = self.pooled
        return np.asarray(np.maximum(pooled - (self.factors**2).sum(axis=0), 0.1 * pooled))

    @property
    def steady_variances(self) -> Floats:
        sizes = self.sizes[:, None]
        total = sizes * self.variances + _PRIOR_CELLS * self.pooled
        return np.asarray(total / (sizes - 1 + _PRIOR_CELLS))

    @property
    def repeatable_means(self) -> Floats:
        """Less what chance explains of each gene's differences, which new cells would not show."""
        centre, freedom = self.sizes @ self.means / self.sizes.sum(), len(self.sizes) - 1
        ratio = self.sizes @ (self.means - centre) ** 2 / freedom / self.pooled
        chance = 1.0 + np.sqrt(2.0 / freedom)  # The mean of that F ratio, and one sd more.
        return np.asarray(
            centre + (1.0 - chance / np.maximum(ratio, chance)) * (self.means - centre)
        )

    @property
    def sensitivity(self) -> Floats:
        """How far log(1 + x) moves when x is multiplied by e, at each class's mean."""
        return np.asarray(-np.expm1(-self.means))


def _class_weights(sizes: Floats) -> Floats:
    """Between counting each class alike, and each cell."""
    return np.asarray(np.sqrt(sizes) / np.sqrt(sizes).sum())


def some_of_each(classes: Indices, most: int) -> Indices:
    """About that many evenly spaced rows at most, class by class. A small one keeps more."""
    shares = _class_weights(np.bincount(classes))
    rows = [np.flatnonzero(classes == k) for k in range(len(shares))]
    strides = [
        1 + int(len(each) / (most * share + 1)) for each, share in zip(rows, shares, strict=True)
    ]
    return np.concatenate([each[::stride] for each, stride in zip(rows, strides, strict=True)])


def measure(X: Any, classes: Indices, selected: Indices, with_others: bool) -> Moments:
    """X has the prepared values of the cells whose class is known."""
    sizes, genes = np.bincount(classes).astype(float), selected
    means, variances = class_means_and_variances(X, classes)
    if with_others:
        by_cell = sizes @ (means - sizes @ means / sizes.sum()) ** 2
        ranks = np.minimum(rankdata(-by_cell), rankdata(-means.var(axis=0)))
        best = np.argsort(ranks, kind="stable")[:_N_KEPT]
        genes = np.concatenate([selected, best[~np.isin(best, selected) & (by_cell[best] > 0)]])
    means, variances = means[:, genes], variances[:, genes]
    moments = Moments(genes, sizes, means, variances, np.zeros((0, len(genes))))
    units = np.ones(len(genes)) if with_others else np.sqrt(moments.pooled)
    kind = np.float32 if with_others else float  # Other values may need all their digits.
    factors = _factors(X, classes, moments, units, kind)
    return Moments(genes, sizes, *(table.astype(kind) for table in (means, variances, factors)))


def _factors(X: Any, classes: Indices, moments: Moments, units: Floats, kind: type) -> Floats:
    # With too many for its rows, they would be noise, and would give single cells away.
    count = min(_N_FACTORS, len(classes) // 30, len(moments.genes) // 3)
    if not count:
        return moments.factors
    rows = some_of_each(classes, _MOST_CELLS)
    residuals, counts = X[rows][:, moments.genes], np.bincount(classes[rows])
    if sparse.issparse(residuals):  # Its own `astype` would sort the indices.
        residuals.data = residuals.data.astype(kind)
        residuals = residuals.toarray()
    weights = np.sqrt(_class_weights(moments.sizes) / counts)
    # In place, a class at a time, as this is the largest array of a fit.
    for k, block in enumerate(np.split(residuals, np.cumsum(counts)[:-1])):
        block -= moments.means[k].astype(kind)
        block *= (weights[k] / units).astype(kind)
    residuals = residuals.astype(np.float32, copy=False)
    _, lengths, directions = randomized_svd(residuals, count, n_iter=2, random_state=0)
    return np.asarray(lengths[:, None] * directions * units)
