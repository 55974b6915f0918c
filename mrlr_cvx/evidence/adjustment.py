"""Taking from a feature what the other features explain, as in an analysis of covariance.

A coefficient is constant on a set if and only if, among that set's rows, the class says nothing of
the feature once the other features are known. So the feature is regressed on the others, with a
mean for each class, and those means are compared.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.averages import class_means
from mrlr_cvx.evidence.products import Products

# The others are the strongest features, one for this many rows, within these limits.
_ROWS_FOR_EACH, _FEWEST_OTHERS, _MOST_OTHERS = 20, 30, 1000
# A feature that stronger ones explain but for this share of its variance is their copy.
_COPY = 0.01
# A correlation counts from this many standard errors. It is low, as a miss could be a false claim.
_CORRELATED, _MOST_CORRELATES = 1.5, 200


class Regression(NamedTuple):
    """Of some columns on the others. The last axis of each array runs over those `features`.

    trust : the share of each class's squared mean that counts, once the others are taken out
    least_p : the p-value if what is left were normal, which the real one is never below
    """

    features: Indices
    others: Indices
    slopes: Floats
    trust: Floats
    least_p: Floats


class Adjustment:
    """For the rows of one set. The first `n_used` columns are the fit's, strongest first.

    It works with sums of products alone, and never goes through the rows again.
    """

    def __init__(self, columns: Products, classes: Indices, n_used: int) -> None:
        self._columns, self._n_rows, counts = columns, len(classes), np.bincount(classes)
        allowed = min(max(len(classes) // _ROWS_FOR_EACH, _FEWEST_OTHERS), _MOST_OTHERS)
        n_leading = min(n_used, allowed, (len(classes) - len(counts)) // 4)
        # Sums of products with the leading columns: about the mean, and about the class means.
        total = columns.with_leading(n_leading)
        self._others = others = _without_copies(total[:, :n_leading])
        self._between = np.sqrt(counts)[:, None] * (class_means(columns.X, classes) - columns.mean)
        within = total[others] - self._between[:, others].T @ self._between
        # A feature may be constant in each class.
        within[range(len(others)), others] += 1e-9 * total[others, others]
        self._products = within, total[others]

    def on_all(self, features: Indices) -> Regression:
        slopes = (_slopes(products, self._others)[:, features] for products in self._products)
        return self._regression(features, *slopes)

    def on_correlates(self, features: Indices) -> Regression:
        """On only those others that vary with the feature inside the classes.

        A feature that merely follows another does so inside the classes too. Two markers of one
        class need not, and then neither is held against the other.
        """
        others, products = self._others, np.array(self._products)
        among, with_each = products[:, :, others], products[:, :, features]
        left = self._columns.squares[features] - (self._between[:, features] ** 2).sum(axis=0)
        squares = np.outer(among[0].diagonal(), np.maximum(left, 1e-12))
        scores = np.abs(with_each[0]) * np.sqrt(self._n_rows / squares)
        scores[others[:, None] == features] = 0.0
        counts = np.minimum(np.count_nonzero(scores > _CORRELATED, axis=0), _MOST_CORRELATES)
        slopes = np.zeros(with_each.shape)
        for index in np.flatnonzero(counts):
            near = np.argsort(-scores[:, index])[: counts[index]]
            square = among.take(near, axis=1).take(near, axis=2)
            slopes[:, near, index] = np.linalg.solve(square, with_each[:, near, index, None])[
                ..., 0
            ]
        return self._regression(features, *slopes)

    def _regression(self, features: Indices, slopes: Floats, null_slopes: Floats) -> Regression:
        """The slopes are estimated, and their errors move the class means too.

        Let t be those means, and u the means that a regression without the classes leaves. The
        exact F-test rests on Σₖ mₖ tₖ uₖ in place of Σₖ mₖ tₖ², so the trust is about uₖ / tₖ.
        """
        variance, if_alike = (self._variance_left(features, each) for each in (slopes, null_slopes))
        between, known = self._between[:, features], self._between[:, self._others]
        t, u = between - known @ slopes, between - known @ null_slopes  # Each times √mₖ.
        terms, own = np.maximum(t * u, 0.0), self._columns.squares[features] / self._n_rows
        is_rounding = if_alike <= 1e-10 * own + 1e-13 * self._columns.mean[features] ** 2
        freedom = 1.0 - np.count_nonzero(slopes, axis=0) / self._n_rows
        total = freedom * np.maximum((t * u).sum(axis=0), 0.0) * variance
        scale = np.where(is_rounding, 0.0, total) / np.maximum(if_alike * terms.sum(axis=0), 1e-300)
        trust = np.minimum(scale * terms / np.maximum(t**2, 1e-300), 1.0)
        statistic = (trust * t**2).sum(axis=0) / np.maximum(variance, 1e-300)
        least_p = chdtrc(len(t) - 1, statistic) if len(t) > 1 else np.ones(len(features))
        return Regression(features, self._others, slopes, trust, least_p)

    def _variance_left(self, features: Indices, slopes: Floats) -> Floats:
        """‖x − Z b‖² = ‖x‖² − bᵀ (2 Zᵀx − ZᵀZ b), for the others Z, all about their means."""
        total = self._products[1]
        gains = slopes * (2 * total[:, features] - total[:, self._others] @ slopes)
        left = self._columns.squares[features] - gains.sum(axis=0)
        return np.asarray(np.maximum(left, 0.0) / self._n_rows)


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
