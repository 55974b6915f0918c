"""Coefficients, stored for some of the features only."""

from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import kernel


class Point(NamedTuple):
    """Coefficients of standardised columns: a row for each of `features`, then the intercept."""

    features: Indices
    rows: Floats

    def on(self, features: Indices) -> Floats:
        """The rows for other (sorted) features: zero where it has none, and the intercept last."""
        rows = np.zeros((len(features) + 1, self.rows.shape[1]))
        _copy_shared_rows(self.features, self.rows, features, rows)
        rows[-1] = self.rows[-1]
        return rows

    def widened(self, features: Indices) -> Point:
        return Point(features, self.on(features))

    def centred(self) -> Point:
        """Rows with mean zero: the same loss and ties, and the least norm."""
        rows = self.rows - self.rows[:, :1]  # A constant row becomes exactly zero.
        rows -= np.einsum("jk->j", rows)[:, None] / rows.shape[1]
        return Point(self.features, rows)

    def without_zeros(self) -> Point:
        kept = np.asarray(self.rows.any(axis=1))
        kept[-1] = True
        return Point(self.features[kept[:-1]], self.rows.compress(kept, axis=0))


@kernel
def _copy_shared_rows(features: Indices, rows: Floats, wanted: Indices, out: Floats) -> None:
    j = 0
    for position in range(len(wanted)):
        while j < len(features) and features[j] < wanted[position]:
            j += 1
        if j < len(features) and features[j] == wanted[position]:
            for k in range(rows.shape[1]):
                out[position, k] = rows[j, k]
