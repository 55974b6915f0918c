"""What a model keeps of its reference in place of cells: means, variances and a few factors.

Inside a class, the prepared values have about the covariance FᵀF + diag(ψ), for the factors F.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask

_N_READ = 1000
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

    @cached_property
    def pooled(self) -> Floats:
        """The variance inside a class. It is positive, even for a gene that is constant in each."""
        floor = 1e-4 * self.means.var(axis=0) + 1e-30
        return np.asarray(class_weights(self.sizes) @ self.variances + floor)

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


def class_weights(sizes: Floats) -> Floats:
    """Between counting each class alike, and each cell."""
    return np.asarray(np.sqrt(sizes) / np.sqrt(sizes).sum())
