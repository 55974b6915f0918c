"""Everything about a classifier's training data but X, and the part of it that one fit sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.losses.labels import Labels
from mrlr_cvx.models.screening import RANKINGS, marker_scores, screened
from mrlr_cvx.problems import make_problem
from mrlr_cvx.solver.problem import Problem


@dataclass(frozen=True)
class Part:
    """The rows, columns and classes of one fit."""

    rows: Indices
    features: Indices
    classes: Indices

    def of(self, X: Any, rows: Indices | None = None) -> Any:
        rows = self.rows if rows is None else rows
        if len(self.features) < X.shape[1]:
            X = X[:, self.features]
        return X if np.array_equal(rows, np.arange(X.shape[0])) else X[rows]


@dataclass(frozen=True)
class Training:
    labels: Labels
    weights: Floats
    sets: list[list[int]]
    set_weights: Floats
    feature_weights: Floats
    standardize: bool
    screen: int | None
    screen_by: str | Floats

    def part(self, X: Any, rows: Indices | None = None) -> Part:
        """Leave out the classes these rows lack, rows that then say nothing, and weak columns."""
        rows = np.arange(X.shape[0]) if rows is None else rows
        classes = np.flatnonzero(self.labels.take(rows).known_weight(self.weights[rows]))
        rows = self.informative(rows, classes)
        features = np.arange(X.shape[1])
        if self.screen is not None and self.screen < X.shape[1] and len(rows):
            features = self._screened(X, np.bincount(rows, self.weights[rows], X.shape[0]))
        return Part(rows, features, classes)

    def _screened(self, X: Any, weights: Floats) -> Indices:
        assert self.screen is not None
        by = self.screen_by
        ranking = RANKINGS[by](X, self.labels, weights) if isinstance(by, str) else by.copy()
        ranking[self.feature_weights == 0] = np.inf
        ranking[np.isinf(self.feature_weights)] = -np.inf
        return screened(ranking, marker_scores(X, self.labels, weights, self.sets), self.screen)

    def informative(self, rows: Indices, classes: Indices) -> Indices:
        """Those of the rows that have weight, and may be one of the classes."""
        possible = self.labels.targets[:, classes].sum(axis=1)[self.labels.codes[rows]] > 0
        return np.compress(possible & (self.weights[rows] > 0), rows)

    def labels_of(self, part: Part) -> Labels:
        masks = self.labels.targets[:, part.classes] > 0
        return Labels.from_masks(self.labels.codes[part.rows], masks)

    def problem(self, X: Any, part: Part, n_jobs: int | None) -> Problem:
        position = {k: index for index, k in enumerate(part.classes.tolist())}
        sets = [sorted(position[k] for k in members if k in position) for members in self.sets]
        kept = [index for index, members in enumerate(sets) if len(members)]
        return make_problem(
            part.of(X),
            self.labels_of(part),
            [sets[index] for index in kept],
            set_weights=self.set_weights[kept],
            feature_weights=self.feature_weights[part.features],
            sample_weight=self.weights[part.rows],
            standardize=self.standardize,
            n_jobs=n_jobs,
        )
