"""Where each coefficient lives.

Components are numbered through the levels, coarsest first. Tier t has a column for each component
of level t and of every finer level, and a component's coefficient is the sum of its columns. With
two levels, tier 0 is the paper's (β, α) and tier 1 its γ. A row of `coef` is the tiers in turn.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from mrlr_cvx.arrays import Floats


class Layout:
    def __init__(self, n_components: tuple[int, ...], grouped: bool) -> None:
        self.n_components, self.grouped = n_components, grouped
        self.level_starts = np.cumsum([0, *n_components])
        self.levels = [slice(*span) for span in pairwise(self.level_starts.tolist())]
        self.n_total = sum(n_components)
        self.level_of = np.repeat(np.arange(len(n_components)), n_components)
        tiers = [np.arange(level.start, self.n_total) for level in self.levels]
        self.component_of = np.concatenate(tiers)
        self.n_columns = len(self.component_of)
        self.tier_edges = np.cumsum([0, *map(len, tiers)])
        # The penalty takes the norm of each group: a tier, or without grouping, one column.
        self.edges = self.tier_edges if grouped else np.arange(self.n_columns + 1)
        self.tier_of_group = self.tier_edges.searchsorted(self.edges[:-1], "right") - 1
        self.adder = np.eye(self.n_total)[self.component_of]
        self._members = np.repeat(np.eye(len(self.edges) - 1), np.diff(self.edges), axis=0)

    def totals(self, coef: Floats) -> Floats:
        """Each component's coefficients."""
        return np.asarray(coef @ self.adder)

    def squares(self, coef: Floats) -> Floats:
        """The squared norm of each group in each row."""
        return np.asarray(coef**2 @ self._members)

    def tiers(self, coef: Floats) -> list[Floats]:
        return np.split(coef, self.tier_edges[1:-1], axis=-1)


@cache
def layout_of(n_components: tuple[int, ...], grouped: bool = True) -> Layout:
    return Layout(n_components, grouped)
