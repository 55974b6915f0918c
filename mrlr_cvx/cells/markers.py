"""How the classes express a model's genes, which is not what its coefficients say."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mrlr_cvx.arrays import Floats
from mrlr_cvx.cells.scoring import Annotator

_NEAR_THE_TOP = 0.1


class Expression(NamedTuple):
    """For each group of cells: its size, and each selected gene's mean and share of non-zeros."""

    sizes: Floats
    means: Floats
    shares: Floats

    def pooled(self, groups: Sequence[Sequence[int]]) -> Expression:
        """Each group lists rows, whose cells are taken together."""
        cells = np.zeros((len(groups), len(self.sizes)))
        for row, members in zip(cells, map(list, groups), strict=True):
            row[members] = self.sizes[members]
        weights = cells / cells.sum(axis=1, keepdims=True)
        return Expression(cells.sum(axis=1), weights @ self.means, weights @ self.shares)


def expression_of(model: Annotator) -> Expression | None:
    """With a row for each class. A model of file format 1 has none."""
    if (memory := model.memory) is None:
        return None
    means = memory.moments.means[:, : len(model.selected)].astype(float)
    return Expression(memory.moments.sizes, means, memory.detected)


def most_expressed(means: Floats, classes: Sequence[Hashable]) -> tuple[Hashable, ...]:
    """The classes in the top tenth of the range of one gene's means, the highest first."""
    is_near = means > means.max() - _NEAR_THE_TOP * np.ptp(means)
    return tuple(classes[k] for k in np.argsort(-means, kind="stable").tolist() if is_near[k])


def with_expression(genes: pd.DataFrame, model: Annotator) -> pd.DataFrame:
    """A table of genes with the column `most_expressed_in`, if the model knows it."""
    if (expression := expression_of(model)) is None:
        return genes
    means = dict(zip(model.fit.features, expression.means.T, strict=True))
    found = [most_expressed(means[gene], model.fit.classes) for gene in genes.index]
    return genes.assign(most_expressed_in=pd.Series(found, genes.index, object))
