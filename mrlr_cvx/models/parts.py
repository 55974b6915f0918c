"""Everything about a classifier's training data but X, and the part of it that one fit sees."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.losses.labels import Labels
from mrlr_cvx.models.screening import RANKINGS, marker_scores, screened, summarise
from mrlr_cvx.problems import make_problem
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.tuning.reweighting import Factors


@dataclass(frozen=True)
class Part:
    """The rows, columns and classes of one fit."""

    rows: Indices
    features: Indices
    classes: Indices

    def of(self, X: Any, rows: Indices | None = None) -> Any:
        rows = self.rows if rows is None else rows
        if len(rows) < X.shape[0] / 2:  # Rows are the quicker to pick, and few are left.
            X, rows = X[rows], np.arange(len(rows))
        if len(self.features) < X.shape[1]:
            X = X[:, self.features] if sparse.issparse(X) else X.take(self.features, axis=1)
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
        by, summary = self.screen_by, summarise(X, self.labels, weights)
        ranking = RANKINGS[by](summary) if isinstance(by, str) else by.copy()
        ranking[self.feature_weights == 0] = np.inf
        ranking[np.isinf(self.feature_weights)] = -np.inf
        return screened(ranking, marker_scores(summary, self.sets), self.screen)

    def informative(self, rows: Indices, classes: Indices) -> Indices:
        """Those of the rows that have weight, and may be one of the classes."""
        possible = self.labels.targets[:, classes].sum(axis=1)[self.labels.codes[rows]] > 0
        return np.compress(possible & (self.weights[rows] > 0), rows)

    def labels_of(self, part: Part) -> Labels:
        masks = self.labels.targets[:, part.classes] > 0
        return Labels.from_masks(self.labels.codes[part.rows], masks)

    def sets_of(self, part: Part) -> list[list[int]]:
        """Each set as positions among the part's classes. It may be empty."""
        position = {k: index for index, k in enumerate(part.classes.tolist())}
        return [sorted(position[k] for k in members if k in position) for members in self.sets]

    def weights_of(self, part: Part, factors: Factors | None) -> tuple[Indices, Floats, Floats]:
        """The columns of X that a fit may use, their weights, and the sets' weights."""
        features = part.features if factors is None else part.features[factors.features]
        of_rows, of_sets = self.feature_weights[features], self.set_weights
        if of_sets.ndim == 2:
            of_sets = of_sets[features]
        if factors is None:
            return features, of_rows, of_sets
        # What has no penalty keeps none, and is not held to a tie that it has by chance.
        is_penalised = (of_rows > 0)[:, None] & (of_sets > 0)
        of_sets = of_sets * np.where(is_penalised, factors.of_sets, 1.0)
        return features, of_rows * factors.of_rows, of_sets

    def problem(
        self, X: Any, part: Part, n_jobs: int | None, factors: Factors | None = None
    ) -> Problem:
        sets = self.sets_of(part)
        kept = [index for index, members in enumerate(sets) if len(members)]
        features, feature_weights, set_weights = self.weights_of(part, factors)
        return make_problem(
            replace(part, features=features).of(X),
            self.labels_of(part),
            [sets[index] for index in kept],
            set_weights=set_weights[..., kept],
            feature_weights=feature_weights,
            sample_weight=self.weights[part.rows],
            standardize=self.standardize,
            n_jobs=n_jobs,
        )
