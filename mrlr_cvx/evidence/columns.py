"""The p-values of many columns among the rows of one set, a block of columns at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.evidence.adjustment import Adjustment, Regression
from mrlr_cvx.evidence.class_means import p_values
from mrlr_cvx.evidence.products import VALUES_AT_ONCE, Products


@dataclass(frozen=True)
class Rows:
    """The rows of X whose class is known, and for each its class, group and covariates."""

    positions: Indices
    classes: Indices
    groups: Indices | None
    covariates: Floats


@dataclass(frozen=True)
class SetTests:
    """The columns are the covariates, then `n_used` of the fit's, strongest first, then any more.

    The first two kinds serve as the others. Each test has a p-value for each column behind the
    covariates. One that is not `below` the level asked for is given as 1, which spares most of
    the work on it.
    """

    columns: Products
    classes: Indices
    groups: Indices | None
    n_covariates: int
    n_used: int

    @classmethod
    def inside(cls, members: Sequence[int], columns: Any, rows: Rows, n_used: int) -> Self:
        """The columns and the covariates are standardised. Some of the `members` must have rows."""
        inside, n_covariates = (
            np.flatnonzero(np.isin(rows.classes, members)),
            rows.covariates.shape[1],
        )
        if len(inside) < len(rows.classes):
            columns = columns[inside] if sparse.issparse(columns) else columns.T.take(inside, 1).T
        if n_covariates and sparse.issparse(columns):
            columns = sparse.hstack([sparse.csr_array(rows.covariates[inside]), columns], "csr")
        elif n_covariates:
            columns = np.hstack([np.asfortranarray(rows.covariates[inside]), columns])
        classes = np.unique(rows.classes[inside], return_inverse=True)[1]
        groups = None if rows.groups is None else rows.groups[inside]
        return cls(Products(columns), classes, groups, n_covariates, n_used)

    def between(self, blocks: Indices) -> Self:
        """The same rows and columns, with each row's block for its class."""
        return replace(self, classes=np.unique(blocks, return_inverse=True)[1])

    @property
    def _features(self) -> Indices:
        return np.arange(self.n_covariates, self.columns.X.shape[1])

    @cached_property
    def _adjustment(self) -> Adjustment:
        return Adjustment(self.columns, self.classes, self.n_covariates + self.n_used)

    @cached_property
    def _on_covariates(self) -> Regression:
        return Adjustment(self.columns, self.classes, self.n_covariates).on_all(self._features)

    def alone(self, below: Floats | float = 1.0) -> Floats:
        """Given no other feature, but given the covariates."""
        return self._test(self._on_covariates, below)

    def given_others(self, below: Floats | float = 1.0) -> Floats:
        return self._test(self._adjustment.on_all(self._features), below)

    def alone_and_given_correlates(self, below: Floats, alone_below: float) -> Floats:
        """Both must hold, as a correlate that is picked by chance would itself move the means."""
        found, level = np.ones(len(below)), np.minimum(below, alone_below)
        hopeful = np.flatnonzero(self._on_covariates.least_p < level)
        regression = self._adjustment.on_correlates(self._features[hopeful])
        found[hopeful] = self._test(regression, below[hopeful])
        return np.maximum(found, self.alone(np.where(found < 1, level, 0.0)))

    def _test(self, regression: Regression, below: Floats | float) -> Floats:
        features, others, slopes, trust, least_p = regression
        found, hopeful = np.ones(len(features)), np.flatnonzero(least_p < below)
        size = max(VALUES_AT_ONCE // len(self.classes), 1)
        for start in range(0, len(hopeful), size):
            block = hopeful[start : start + size]
            columns = self.columns.residuals(features[block], others, slopes[:, block])
            found[block] = p_values(columns, self.classes, self.groups, trust[:, block])
        return np.where(found < below, found, 1.0)


def standardised(X: Any) -> tuple[Any, Floats]:
    """With wild values drawn in, and each column's standard deviation before that.

    One wild value would hold all of a column's variance, and hide its class means.
    The result is an array that is stored by columns, or if X is sparse and large, a CSR matrix.
    """
    n_rows, n_columns = X.shape
    if not sparse.issparse(X):
        X = np.array(X, dtype=float, order="F")
        return X, np.array([_standardise(column, n_rows) for column in X.T])
    X = sparse.csc_array(X, dtype=float, copy=True)
    X.sum_duplicates()
    sd = np.array([_standardise(stored, n_rows) for stored in np.split(X.data, X.indptr[1:-1])])
    return X.toarray() if n_rows * n_columns <= VALUES_AT_ONCE else X.tocsr(), sd


def _standardise(stored: Floats, n_rows: int) -> float:
    """Changes the values that one column stores, and gives its standard deviation before that."""
    nonzero = stored.copy() if stored.all() else stored[stored != 0]
    if not len(nonzero):
        return 0.0
    nonzero.sort()
    low, high = float(nonzero[cut := int(0.03 * len(nonzero))]), float(nonzero[-1 - cut])
    if len(nonzero) < n_rows:
        low, high = min(low, 0.0), max(high, 0.0)
    least, most = 3 * low - 2 * high, 3 * high - 2 * low
    mean, sd = before = _mean_and_sd(stored, n_rows)
    if high > low and (nonzero[0] < least or nonzero[-1] > most):
        mean, sd = _mean_and_sd(np.clip(stored, least, most, out=stored), n_rows)
    if len(stored) == n_rows:  # A large mean would cancel the digits of the products.
        stored -= mean
    stored /= sd or 1.0
    return before[1]


def _mean_and_sd(stored: Floats, n_rows: int) -> tuple[float, float]:
    mean = float(stored.sum()) / n_rows
    offsets = stored - mean
    return mean, math.sqrt((offsets @ offsets + (n_rows - len(stored)) * mean**2) / n_rows)
