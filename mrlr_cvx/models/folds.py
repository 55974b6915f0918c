"""A classifier's splits of the rows, and the scores of a fit on the held-out ones."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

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


@dataclass(frozen=True)
class Fold:
    train: Part
    test: Indices


class Splits:
    """The `Folds` of a search for a classifier's penalties."""

    def __init__(self, X: Any, training: Training, folds: list[Fold]) -> None:
        self.X, self.training, self.folds = X, training, folds
        self.scored = [training.informative(fold.test, fold.train.classes) for fold in folds]
        self.wild = [
            wild_values(fold.train.of(X), fold.train.of(X, rows))
            for fold, rows in zip(folds, self.scored, strict=True)
        ]
        weights = np.array([training.weights[fold.test].sum() for fold in folds])
        self.held_out_weights = weights / weights.sum()
        trained = [training.weights[fold.train.rows].sum() for fold in folds]
        self.training_share = float(np.mean(trained) / training.weights.sum())
        sets = zip(training.sets, training.set_weights, strict=True)
        self.uses_lam = any(len(members) > 1 and weight > 0 for members, weight in sets)

    def problem(self, index: int, factors: Factors | None) -> Problem:
        # The folds already share the cores.
        return self.training.problem(self.X, self.folds[index].train, 1, factors)

    def scorer(self, index: int) -> Callable[[Solution], Score]:
        return _HeldOut(self, index).score

    def held_out_proba(self, solutions: Sequence[Solution]) -> Floats:
        """From a fit to each fold. A class that it never saw has 0, and an untested row NaN."""
        proba = np.full((self.X.shape[0], self.training.labels.n_classes), np.nan)
        for fold, fit in zip(self.folds, solutions, strict=True):
            X = self.X[:, fold.train.features[fit.support]][fold.test]
            proba[fold.test] = 0.0
            z = X @ fit.support_beta + fit.intercept
            proba[np.ix_(fold.test, fold.train.classes)] = softmax(z, axis=1)
        return proba


def without_unused_columns(X: Any, training: Training, folds: list[Fold]) -> Splits:
    """The same folds on a narrower X, without the columns that all of them screen out."""
    used = np.unique(np.concatenate([fold.train.features for fold in folds]))
    if len(used) == X.shape[1]:
        return Splits(X, training, folds)
    parts = [replace(fold.train, features=used.searchsorted(fold.train.features)) for fold in folds]
    narrowed = [Fold(part, fold.test) for part, fold in zip(parts, folds, strict=True)]
    X = X[:, used]
    # A screen keeps the well-filled columns, which are then faster, and little larger, as an array.
    if sparse.issparse(X) and X.nnz > DENSE_FROM * X.shape[0] * X.shape[1]:
        X = X.toarray()
    return Splits(X, replace(training, feature_weights=training.feature_weights[used]), narrowed)


class _HeldOut:
    """Scores a fold's fits. Each row's deviance has a bound, so that no few rows rule the mean."""

    def __init__(self, splits: Splits, index: int) -> None:
        training, fold, rows = splits.training, splits.folds[index], splits.scored[index]
        held_out = fold.train.of(splits.X, rows)
        self._X = held_out.tocsc() if sparse.issparse(held_out) else np.asfortranarray(held_out)
        self._allowed = training.labels.targets[:, fold.train.classes][training.labels.codes[rows]]
        weights = training.weights[fold.train.rows]
        class_shares = training.labels_of(fold.train).class_shares(weights / weights.sum())
        self._wild, self._null_likelihood = splits.wild[index], self._allowed @ class_shares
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
