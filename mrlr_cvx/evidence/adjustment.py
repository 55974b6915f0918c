"""Taking from a feature what the other features explain, as in an analysis of covariance.

A coefficient is constant on a set if and only if, among that set's rows, the class says nothing of
the feature once the other features are known. So the feature is regressed on the others, with a
mean for each class, and those means are compared.
"""

from typing import Any

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.averages import class_means, dense

# The others are the strongest features, one for this many rows, within these limits.
_ROWS_FOR_EACH, _FEWEST_OTHERS, _MOST_OTHERS = 20, 30, 1000
# A feature that stronger ones explain but for this share of its variance is their copy.
_COPY = 0.01
# A correlation counts from this many standard errors. It is low, as a miss could be a false claim.
_CORRELATED, _MOST_CORRELATES = 1.5, 200


class Adjustment:
    """For the rows of one set. The first `n_used` columns of X are the fit's, strongest first."""

    def __init__(self, X: Any, classes: Indices, n_used: int) -> None:
        self._X, counts, means = X, np.bincount(classes), class_means(X, classes)
        mean = counts @ means / len(classes)
        allowed = min(max(len(classes) // _ROWS_FOR_EACH, _FEWEST_OTHERS), _MOST_OTHERS)
        n_leading = min(n_used, allowed, (len(classes) - len(counts)) // 4)
        # Sums of products with the leading columns: about the mean, and about the class means.
        total = dense(X[:, :n_leading].T @ X) - len(classes) * np.outer(mean[:n_leading], mean)
        self._others = others = _without_copies(total[:, :n_leading])
        self._between = np.sqrt(counts)[:, None] * (means - mean)
        within = total[others] - self._between[:, others].T @ self._between
        # A feature may be constant in each class.
        within[range(len(others)), others] += 1e-9 * total[others, others]
        self._products = within, total[others]
        self._slopes = [_slopes(products, others) for products in self._products]
        self._known = X[:, others]

    def for_all(self, features: Indices) -> tuple[Floats, Floats]:
        """These columns less what the others explain, and how far to trust each class's mean."""
        own = dense(self._X[:, features])
        return self._adjusted(own, features, *(slopes[:, features] for slopes in self._slopes))

    def for_correlates(self, features: Indices) -> tuple[Floats, Floats]:
        """The same, from only those others that vary with the feature inside the classes.

        A feature that merely follows another does so inside the classes too. Two markers of one
        class need not, and then neither is held against the other.
        """
        own, others, within = dense(self._X[:, features]), self._others, self._products[0]
        left = len(own) * own.var(axis=0) - (self._between[:, features] ** 2).sum(axis=0)
        squares = np.outer(within[range(len(others)), others], np.maximum(left, 1e-12))
        scores = np.abs(within[:, features]) * np.sqrt(len(own) / squares)
        scores[others[:, None] == features] = 0.0
        slopes = np.zeros((2, *scores.shape))
        for index, feature in enumerate(features):
            count = min(np.count_nonzero(scores[:, index] > _CORRELATED), _MOST_CORRELATES)
            near = np.argsort(-scores[:, index])[:count]
            for found, products in zip(slopes, self._products, strict=True):
                square = products[np.ix_(near, others[near])]
                found[near, index] = np.linalg.solve(square, products[near, feature])
        return self._adjusted(own, features, *slopes)

    def _adjusted(
        self, own: Floats, features: Indices, slopes: Floats, null_slopes: Floats
    ) -> tuple[Floats, Floats]:
        """The slopes are estimated, and their errors move the class means too.

        Let t be those means, and u the means that a regression without the classes leaves. The
        exact F-test rests on Σₖ mₖ tₖ uₖ in place of Σₖ mₖ tₖ², so the trust is about uₖ / tₖ.
        """
        adjusted, if_alike = (own - self._known @ each for each in (slopes, null_slopes))
        between, known = self._between[:, features], self._between[:, self._others]
        t, u = between - known @ slopes, between - known @ null_slopes  # Each times √mₖ.
        terms, variance = np.maximum(t * u, 0.0), if_alike.var(axis=0)
        is_rounding = variance <= 1e-10 * own.var(axis=0)
        freedom = 1.0 - np.count_nonzero(slopes, axis=0) / len(own)
        total = freedom * np.maximum((t * u).sum(axis=0), 0.0) * adjusted.var(axis=0)
        scale = np.where(is_rounding, 0.0, total) / np.maximum(variance * terms.sum(axis=0), 1e-300)
        return adjusted, np.minimum(scale * terms / np.maximum(t**2, 1e-300), 1.0)


def _slopes(products: Floats, others: Indices) -> Floats:
    """Of each column on the others. One that is among them is regressed on the rest."""
    inverse = np.linalg.inv(products[:, others])
    slopes: Floats = inverse @ products
    slopes[:, others] = np.eye(len(others)) - inverse / inverse.diagonal()
    return slopes


def _without_copies(products: Floats) -> Indices:
    """Cholesky's method in the given order, passing over columns that the earlier ones explain.

    Of two copies, neither would matter given the other. This way the stronger stands for both.
    """
    kept: list[int] = []
    factor = np.zeros(products.shape)
    for j, variance in enumerate(products.diagonal()):
        left = products[j] - factor[: len(kept), j] @ factor[: len(kept)]
        if left[j] > _COPY * variance > 1e-10:
            factor[len(kept)] = left / np.sqrt(left[j])
            kept.append(j)
    return np.array(kept, dtype=np.int64)
