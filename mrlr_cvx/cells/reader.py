"""How a model scores the cells of one study that have one set of genes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.cells import transfer
from mrlr_cvx.cells.moments import Moments
from mrlr_cvx.cells.novelty import Space, Usual
from mrlr_cvx.cells.transfer import Scorer


@dataclass(frozen=True, eq=False)
class Memory:
    """What a model remembers of its reference, beside the fit.

    detected : for each class and selected gene, the share of cells in which it is not zero
    """

    moments: Moments
    usual: Usual
    detected: Floats


class Scores(NamedTuple):
    z: Floats
    novelty: Floats
    novelty_in_set: Floats  # As a member of the largest set of its class. inf if there is none.


class Reader:
    """`fit` has a row for each gene of the moments, and `seen` lists those that the cells have.

    `sample` is some of the cells on those genes. It shows how far they are from the reference.
    """

    def __init__(
        self, memory: Memory, fit: Scorer, seen: Indices, sample: Any, is_log: bool, is_cut: bool
    ) -> None:
        self._moments = memory.moments.only(np.arange(len(fit.weights)))
        self._fit, self._shared = fit, memory.moments.only(seen)
        self._plain = self._scorer = transfer.with_conditional_means(self._moments, fit, seen)
        self._space = Space(self._shared, is_log)
        self._limits = np.full(len(fit.intercept), memory.usual.limit)
        self.foreignness = 0.0
        if is_log and sample.shape[0]:
            classes = self._plain(sample).argmax(axis=1)
            self.foreignness = transfer.foreignness(self._shared, sample, classes)
        if self.foreignness:
            robust = transfer.for_another_study(self._moments, fit, seen)
            self._scorer = self._plain.blended(robust, self.foreignness)
            points, classes = sample @ self._space.projection, self._scorer(sample).argmax(axis=1)
            self._space.distrust_absent_classes(points, classes)
            slack = self._space.slack(points, classes, memory.usual, is_cut)
            self._limits *= slack**self.foreignness

    def __call__(
        self, X: Any, allowed: Mask, largest_sets: list[Indices], least_novelty: float
    ) -> Scores:
        """`allowed` marks each cell's possible classes. Only a novel cell is tried in a set."""
        z, points = self._scorer.and_products(X, self._space.projection)
        z[~allowed] = -np.inf
        classes = z.argmax(axis=1)
        space, limits = self._space, self._limits
        distances = space.distances(points, classes) / limits[classes]
        novelty = np.maximum(distances, space.lack_of_markers(points, classes))
        in_set, is_novel = novelty.copy(), novelty > least_novelty
        for k in np.unique(classes[is_novel]).tolist():
            rows = np.flatnonzero(is_novel & (classes == k))
            in_set[rows] = np.inf
            if len(members := largest_sets[k]):
                distances = space.distances_from_set(points[rows], k, members) / limits[k]
                in_set[rows] = np.maximum(distances, space.lack_of_set_markers(X[rows], members))
        return Scores(z, novelty, in_set)

    @cached_property
    def _full_accuracy(self) -> float:
        used = np.flatnonzero(self._fit.weights.any(axis=1))
        fit = Scorer(self._fit.weights[used], self._fit.intercept)
        return transfer.simulate(self._moments.only(used), 0.0).accuracy(fit)

    def relative_accuracy(self) -> float:
        """On simulated cells like these, over that on cells like the reference's with all genes."""
        accuracy = transfer.simulate(self._shared, self.foreignness).accuracy(self._scorer)
        return min(accuracy / self._full_accuracy, 1.0)

    def share_of_skill(self) -> float:
        """What the genes alone leave of the fit's gain over always naming the largest class."""
        guess = self._moments.sizes.max() / self._moments.sizes.sum()
        gain = transfer.simulate(self._shared, 0.0).accuracy(self._plain) - guess
        return float(gain / max(self._full_accuracy - guess, 1e-9))
