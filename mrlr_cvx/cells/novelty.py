"""How unlike its class a cell is.

The cell is projected on the directions in which the classes differ. That averages out the noise of
single genes, and a cell of an unknown type lands away from every class. Its squared Mahalanobis
distance there, over the distance that few of the reference's cells exceed, is its novelty.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import chi2

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.cells.moments import Moments

# With few classes, factors make up the first number of directions.
_FEWEST_DIRECTIONS, _MOST_DIRECTIONS = 3, 50
# Added to the variance of log expression, so that a gene that is seldom seen does not weigh most.
_LOG_NOISE = 0.3
_KNOWN_SHARE, _NORMAL_TAIL = 0.96, 0.01
# Another study's cells all lie further out. The limit grows with them, by at most this factor.
_MOST_SLACK = 6.0
# Classes this many standard deviations apart, with this many cells, show that a query holds both.
_WELL_APART, _FEWEST_CELLS = 8.0, 8


class Usual(NamedTuple):
    """The median distance of the reference's cells, and the limit."""

    median: float
    limit: float


class Space:
    def __init__(self, moments: Moments, is_log: bool) -> None:
        units = np.sqrt(moments.pooled + _LOG_NOISE * is_log)
        apart = (moments.means - moments.means.mean(axis=0)) / units
        left, lengths, directions = np.linalg.svd(apart, full_matrices=False)
        count = int(np.clip(np.sum(lengths > 1e-6 * lengths[0]), 1, _MOST_DIRECTIONS))
        more = moments.factors[: max(min(_FEWEST_DIRECTIONS, len(units)) - count, 0)] / units
        basis = np.linalg.qr(np.vstack([directions[:count], more]).T)[0]
        basis[:, :count] = directions[:count].T  # The same but for signs.
        self.basis: Floats = basis / units[:, None]
        self.centres: Floats = moments.means @ self.basis
        # The directions lean towards the noise in each class's mean, which a new cell lacks.
        noise = (moments.variances / units**2).sum(axis=1) / np.maximum(moments.sizes - 1, 1)
        self._lean = np.zeros(self.centres.shape)
        self._lean[:, :count] = noise[:, None] * left[:, :count] / np.maximum(lengths[:count], 1e-9)
        self._variances, self._shared = moments.steady_variances, moments.factors @ self.basis
        self._whitening = cache(self._whitening_of)

    def _whitening_of(self, k: int) -> Floats:
        scatter = (self.basis.T * self._variances[k]) @ self.basis + self._shared.T @ self._shared
        scatter += 0.2 * np.trace(scatter) / len(scatter) * np.eye(len(scatter))
        return np.asarray(np.linalg.inv(np.linalg.cholesky(scatter)).T / np.sqrt(len(scatter)))

    def distances(self, points: Floats, classes: Indices, are_new: bool = True) -> Floats:
        """`points` is X @ basis."""
        found, centres = np.empty(len(points)), self.centres - are_new * self._lean
        for k in np.unique(classes).tolist():
            rows = np.flatnonzero(classes == k)
            found[rows] = (((points[rows] - centres[k]) @ self._whitening(k)) ** 2).sum(axis=1)
        return found

    def distances_from_set(self, points: Floats, k: int, members: Indices) -> Floats:
        """For cells nearest class k: what is left when the set's own differences are forgiven."""
        centres, whitening = self.centres - self._lean, self._whitening(k)
        offsets, spanned = (
            (points - centres[k]) @ whitening,
            (centres[members] - centres[k]) @ whitening,
        )
        return np.asarray(
            ((offsets - offsets @ np.linalg.pinv(spanned, 1e-8) @ spanned) ** 2).sum(1)
        )

    def usual(self, X: Any, classes: Indices) -> Usual:
        """Of the reference's cells. Where their tail is light, the normal one sets the limit."""
        median, high = np.quantile(
            self.distances(X @ self.basis, classes, False), [0.5, _KNOWN_SHARE]
        )
        freedom = self.basis.shape[1]
        normal = median * chi2.isf(_NORMAL_TAIL, freedom) / chi2.median(freedom)
        return Usual(max(float(median), 1e-3), float(max(high, normal, 1e-2)))

    def slack(
        self, points: Floats, classes: Indices, usual: Usual, is_surely_foreign: bool
    ) -> float:
        """How much further out than the reference's these cells lie, in a typical class.

        A query of one unknown type lies far out too. So, unless it is surely from another study,
        it must first show two known classes.
        """
        filled = np.flatnonzero(np.bincount(classes) >= _FEWEST_CELLS)
        if not len(filled) or not (is_surely_foreign or self._shows_two(points, classes, filled)):
            return 1.0
        distances = self.distances(points, classes)
        ratios = np.array([np.median(distances[classes == k]) for k in filled]) / usual.median
        # An unknown type pushes some classes out, and a protocol all. So the nearest has a veto.
        return float(np.clip(min(np.median(ratios), ratios.min() ** 3), 1.0, _MOST_SLACK))

    def _shows_two(self, points: Floats, classes: Indices, filled: Indices) -> bool:
        seen, centres = (
            np.array([points[classes == k].mean(axis=0) for k in filled]),
            self.centres[filled],
        )
        for k, here, centre in zip(filled.tolist(), seen, centres, strict=True):
            expected, found = (
                (centres - centre) @ self._whitening(k),
                (seen - here) @ self._whitening(k),
            )
            squares = (expected**2).sum(axis=1)
            is_apart = squares * expected.shape[1] > _WELL_APART**2
            if (is_apart & ((found * expected).sum(axis=1) > 0.5 * squares)).any():
                return True
        return False
