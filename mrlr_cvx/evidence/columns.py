"""The p-values of many columns among the rows of one set, a block of columns at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.averages import dense
from mrlr_cvx.evidence.adjustment import Adjustment
from mrlr_cvx.evidence.class_means import p_values

_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Rows:
    """The rows of X whose class is known, and for each its class, group and covariates."""

    positions: Indices
    classes: Indices
    groups: Indices | None
    covariates: Floats


class SetTests:
    """The first `n_used` columns are the fit's, strongest first.

    They serve as the others, behind the covariates.
    """

    def __init__(self, columns: Any, rows: Rows, members: Sequence[int], n_used: int) -> None:
        inside, n_covariates = np.isin(rows.classes, members), rows.covariates.shape[1]
        self._all = n_covariates + np.arange(columns.shape[1])
        if n_covariates:
            both = [standardised(rows.covariates)[0], columns]
            columns = sparse.hstack(both, "csc") if sparse.issparse(columns) else np.hstack(both)
        self._classes = np.unique(rows.classes[inside], return_inverse=True)[1]
        self._columns = columns if inside.all() else columns[np.flatnonzero(inside)]
        self._groups = None if rows.groups is None else rows.groups[inside]
        self._n_covariates, self._n_used = n_covariates, n_covariates + n_used

    @cached_property
    def _adjustment(self) -> Adjustment:
        return Adjustment(self._columns, self._classes, self._n_used)

    def alone(self) -> Floats:
        """Given no other feature, but given the covariates."""
        if self._n_covariates and self._classes.any():
            adjustment = Adjustment(self._columns, self._classes, self._n_covariates)
            return self._test(self._all, adjustment.for_all)
        return self._test(self._all, lambda block: (dense(self._columns[:, block]), 1.0))

    def given_others(self) -> Floats:
        return self._test(self._all, lambda block: self._adjustment.for_all(block))

    def alone_and_given_correlates(self, below: float) -> Floats:
        """Both must hold, as a correlate that is picked by chance would itself move the means.

        A column whose p-value alone is not `below` that level gets 1, unseen.
        """
        alone, found = self.alone(), np.ones(len(self._all))
        hopeful = np.flatnonzero(alone < below)
        found[hopeful] = self._test(
            self._all[hopeful], lambda block: self._adjustment.for_correlates(block)
        )
        return np.maximum(found, alone)

    def _test(
        self, features: Indices, values: Callable[[Indices], tuple[Floats, Floats | float]]
    ) -> Floats:
        found = np.ones(len(features))
        if not self._classes.any():  # The rows that may be tested have one class, or none.
            return found
        size = max(_VALUES_AT_ONCE // len(self._classes), 1)
        for start in range(0, len(features), size):
            columns, trust = values(features[start : start + size])
            found[start : start + size] = p_values(columns, self._classes, self._groups, trust)
        return found


def standardised(X: Any) -> tuple[Any, Floats]:
    """With wild values drawn in, and each column's standard deviation before that.

    One wild value would hold all of a column's variance, and hide its class means.
    """
    if sparse.issparse(X):
        X = sparse.csc_array(X, dtype=float, copy=True)
        X.sum_duplicates()
        values = np.split(X.data, X.indptr[1:-1])
    else:
        X = np.array(X, dtype=float, order="F")
        values = list(X.T)
    sd, n_rows = np.zeros(X.shape[1]), X.shape[0]
    for j, column in enumerate(values):
        if len(nonzero := np.sort(column[column != 0])):
            sd[j] = _sd(column, n_rows)
            low, high = nonzero[cut := int(0.03 * len(nonzero))], nonzero[-1 - cut]
            if len(nonzero) < n_rows:
                low, high = min(low, 0.0), max(high, 0.0)
            if high > low:
                np.clip(column, 3 * low - 2 * high, 3 * high - 2 * low, out=column)
            if len(column) == n_rows:  # A large mean would cancel the digits of the products.
                column -= column.mean()
            column /= _sd(column, n_rows) or 1.0
    return X, sd


def _sd(stored: Floats, n_rows: int) -> float:
    mean = stored.sum() / n_rows
    squares = (stored - mean) @ (stored - mean) + (n_rows - len(stored)) * mean**2
    return float(np.sqrt(squares / n_rows))
