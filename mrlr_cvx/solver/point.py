"""Coefficients, stored for some of the features only."""

from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import kernel
from mrlr_cvx.kernels.vectors import at


class Point(NamedTuple):
    """Coefficients of standardised columns: a row for each of `features`, then the intercept."""

    features: Indices
    rows: Floats

    def on(self, features: Indices, width: int | None = None) -> Floats:
        """The rows for other (sorted) features: zero where it has none, and the intercept last."""
        rows = np.zeros((len(features) + 1, width or self.rows.shape[1]))
        _add_shared_rows(self.features, self.rows, 1.0, features, rows)
        return rows

    def widened(self, features: Indices) -> Point:
        return Point(features, self.on(features))

    def away_from(self, other: Point, reach: float) -> Point:
        """self + reach · (self − other), on its own features."""
        rows = (1.0 + reach) * self.rows
        _add_shared_rows(other.features, other.rows, -reach, self.features, rows)
        return Point(self.features, rows)

    def tidied(self, centres: bool) -> Point:
        """Without its zero rows. Centred rows have the same loss and ties, and the least norm."""
        features, rows = self.features.copy(), self.rows.copy()
        n_kept = _tidy(features, rows, centres)
        return Point(features[:n_kept], rows[: n_kept + 1])


@kernel
def _add_shared_rows(
    features: Indices, rows: Floats, factor: float, wanted: Indices, out: Floats
) -> None:
    j = 0
    for position in range(len(out)):
        is_intercept = position == len(wanted)
        while j < len(features) and (is_intercept or features[j] < wanted[position]):
            j += 1
        if is_intercept or (j < len(features) and features[j] == wanted[position]):
            for k in range(rows.shape[1]):
                out[position, k] += factor * at(rows, (j, k))


@kernel
def _tidy(features: Indices, rows: Floats, centres: bool) -> int:
    """In place. Returns the number of features that are left."""
    n_kept = 0
    for j in range(len(rows)):
        first, offset, size = rows[j, 0] * centres, 0.0, 0.0
        for k in range(rows.shape[1]):  # Taking `first` off makes a constant row exactly zero.
            offset += at(rows, (j, k)) - first
            size += abs(at(rows, (j, k)) - first)
        offset *= centres / rows.shape[1]
        for k in range(rows.shape[1]):
            rows[n_kept, k] = at(rows, (j, k)) - first - offset
        if size != 0.0 and j < len(features):
            features[n_kept] = features[j]
            n_kept += 1
    return n_kept
