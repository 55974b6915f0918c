"""A classifier's splits of the rows, and the scores of a fit on the held-out ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.storage import DENSE_FROM
from mrlr_cvx.hierarchy.resolution import model_size
from mrlr_cvx.models.parts import Part, Training
from mrlr_cvx.models.wild_values import wild_values
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.solution import Solution
from mrlr_cvx.tuning.paths import Score
from mrlr_cvx.tuning.reweighting import Factors

# A held-out row counts as having at least this share of its likelihood with no features.
_LEAST_LIKELIHOOD = 1e-4
# Folds stay laid out between tasks, up to this many entries of X in all: 1 to 2 GB.
_KEPT_ENTRIES = 100_000_000


@dataclass(frozen=True)
class Fold:
    train: Part
    test: Indices


class Scope(NamedTuple):
    """How many folds a search scores, and their share of all the folds."""

    n_folds: int
    share: float = 1.0


class Splits:
    """The `Folds` of a search for a classifier's penalties. It scores the first `n_scored`."""

    def __init__(
        self, X: Any, training: Training, folds: list[Fold], scope: Scope, n_threads: int
    ) -> None:
        self.X, self.training, self.folds = X, training, folds
        self.n_scored, self.scored_share = scope
        # The folds share the cores. With two threads each, the last fold leaves none idle.
        self._n_threads = max(min(n_threads, 2), n_threads // self.n_scored)
        scored = folds[: self.n_scored]
        weights = np.array([training.weights[fold.test].sum() for fold in scored])
        self.held_out_weights = weights / weights.sum()
        trained = [training.weights[fold.train.rows].sum() for fold in scored]
        self.training_share = float(np.mean(trained) / training.weights.sum())
        sets = zip(training.sets, training.set_weights, strict=True)
        self.uses_lam = any(len(members) > 1 and weight > 0 for members, weight in sets)
        self._n_kept = _KEPT_ENTRIES // max(X.size, 1)
        self._problems: dict[int, tuple[Factors | None, Problem]] = {}
        self._scorers: dict[int, _HeldOut] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Each process lays the folds out for itself."""
        return vars(self) | {"_problems": {}, "_scorers": {}}

    def problem(self, index: int, factors: Factors | None) -> Problem:
        if (kept := self._problems.get(index)) and kept[0] is factors:
            return kept[1]
        problem = self.training.problem(self.X, self.folds[index].train, self._n_threads, factors)
        if index < min(max(self._n_kept, 1), self.n_scored):
            self._problems[index] = factors, problem
        return problem

    def scorer(self, index: int) -> Callable[[Solution], Score]:
        if index not in self._scorers:
            self._scorers[index] = _HeldOut(self, index)
        return self._scorers[index].score

    def held_out_proba(self, solutions: Sequence[Solution]) -> Floats:
        """From a fit to each fold. A class that it never saw has 0, and an untested row NaN."""
        proba = np.full((self.X.shape[0], self.training.labels.n_classes), np.nan)
        for fold, fit in zip(self.folds, solutions, strict=True):
            X = self.X[:, fold.train.features[fit.support]][fold.test]
            proba[fold.test] = 0.0
            z = X @ fit.support_beta + fit.intercept
            proba[np.ix_(fold.test, fold.train.classes)] = softmax(z, axis=1)
        return proba


def without_unused_columns(
    X: Any, training: Training, whole: Part, folds: list[Fold]
) -> tuple[Any, Training, Part, list[Fold]]:
    """The same parts on a narrower X, without the columns that all of them screen out."""
    used = np.unique(np.concatenate([whole.features, *(fold.train.features for fold in folds)]))
    if len(used) == X.shape[1]:
        return X, training, whole, folds

    def narrowed(part: Part) -> Part:
        return replace(part, features=used.searchsorted(part.features))

    X, training = X[:, used], replace(training, feature_weights=training.feature_weights[used])
    # A screen keeps the well-filled columns, which are then faster, and little larger, as an array.
    if sparse.issparse(X) and X.nnz > DENSE_FROM * X.shape[0] * X.shape[1]:
        X = X.toarray()
    return X, training, narrowed(whole), [Fold(narrowed(fold.train), fold.test) for fold in folds]


class _HeldOut:
    """Scores a fold's fits. Each row's deviance has a bound, so that no few rows rule the mean."""

    def __init__(self, splits: Splits, index: int) -> None:
        training, fold = splits.training, splits.folds[index]
        rows = training.informative(fold.test, fold.train.classes)
        held_out = fold.train.of(splits.X, rows)
        self._X = held_out.tocsc() if sparse.issparse(held_out) else np.asfortranarray(held_out)
        self._allowed = training.labels.targets[:, fold.train.classes][training.labels.codes[rows]]
        weights = training.weights[fold.train.rows]
        class_shares = training.labels_of(fold.train).class_shares(weights / weights.sum())
        self._wild = wild_values(fold.train.of(splits.X), held_out)
        self._null_likelihood = self._allowed @ class_shares
        self._weights = training.weights[rows] / training.weights[rows].sum()
        # A row of a class that the fit never saw is wrong at every point of the grid.
        self._reachable = training.weights[rows].sum() / training.weights[fold.test].sum()

    def _least_likelihood(self, solution: Solution) -> Floats:
        least: Floats = _LEAST_LIKELIHOOD * self._null_likelihood
        if self._wild.nnz:
            # A wild value would reach the bound as soon as its feature enters, before the other
            # rows have gained anything. So its row does no worse than with no features.
            rows = self._wild[:, solution.support].indices
            least[rows] = self._null_likelihood[rows]
        return least

    def score(self, solution: Solution) -> Score:
        z = self._X[:, solution.support] @ solution.support_beta + solution.intercept
        best = z.argmax(axis=1)
        z -= z[np.arange(len(z)), best, None]
        odds = np.exp(np.maximum(z, -700.0, out=z), out=z)
        likelihood = np.einsum("ik,ik->i", odds, self._allowed) / np.einsum("ik->i", odds)
        deviances = -2.0 * np.log(np.maximum(likelihood, self._least_likelihood(solution)))
        deviance = float(self._weights @ deviances)
        spread = self._weights * (deviances - deviance)
        return Score(
            deviance=deviance,
            deviance_se=math.sqrt(spread @ spread),
            accuracy=self._reachable * (self._weights @ self._allowed[np.arange(len(z)), best]),
            n_features=len(solution.support),
            model_size=model_size(solution.support_beta),
            converged=solution.converged,
        )
