"""How unlike its class a cell is.

The cell is projected on the directions in which the classes differ. That averages out the noise of
single genes, and a cell of an unknown type lands away from every class. Its squared Mahalanobis
distance there, over the distance that few of the reference's cells exceed, is its novelty.
A cell that shows next to none of its class's markers is novel wherever it lands.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtri

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.cells.moments import Moments

# With few classes, factors make up the first number of directions.
_FEWEST_DIRECTIONS, _MOST_DIRECTIONS = 3, 50
# Added to the variance of log expression, so that a gene that is seldom seen does not weigh most.
_LOG_NOISE = 0.3
_KNOWN_SHARE, _NORMAL_TAIL = 0.97, 0.01
# A cell may lack this share of its class's markers, or this many standard deviations if more.
_MAY_LACK, _MAY_LACK_SDS = 0.9, 3.0
# Another study's cells all lie further out. The limit grows with them, by at most this factor.
_MOST_SLACK = 6.0
# A query holds a class if so many cells are nearest it, and lack at most this of its markers.
_FEWEST_CELLS, _CLASS_MAY_LACK = 8, 0.65
_WELL_APART = 8.0  # In standard deviations.


class Usual(NamedTuple):
    """The median distance of the reference's cells, and the limit."""

    median: float
    limit: float


def _markers(excess: Floats) -> Floats:
    """Weights on the genes that are higher, scaled so that the whole excess scores 1."""
    higher = np.maximum(excess, 0.0)
    return np.asarray(higher**2 / np.maximum((higher**3).sum(axis=-1, keepdims=True), 1e-12))


class Space:
    """A cell's point is x @ projection: its place among the classes, then each one's markers."""

    def __init__(self, moments: Moments, is_log: bool) -> None:
        units = np.sqrt(moments.pooled + _LOG_NOISE * is_log)
        centre, self._variances = moments.means.mean(axis=0), moments.steady_variances
        apart = (moments.means - centre) / units
        left, lengths, directions = np.linalg.svd(apart, full_matrices=False)
        count = int(np.clip(np.sum(lengths > 1e-6 * lengths[0]), 1, _MOST_DIRECTIONS))
        more = moments.factors[: max(min(_FEWEST_DIRECTIONS, len(units)) - count, 0)] / units
        basis = np.linalg.qr(np.vstack([directions[:count], more]).T)[0]
        basis[:, :count] = directions[:count].T  # The same but for signs.
        self._basis: Floats = basis / units[:, None]
        self._centres, self._shared = moments.means @ self._basis, moments.factors @ self._basis
        # The directions lean towards the noise in each class's mean, which a new cell lacks.
        noise = (moments.variances / units**2).sum(axis=1) / np.maximum(moments.sizes - 1, 1)
        self._lean = np.zeros(self._centres.shape)
        self._lean[:, :count] = noise[:, None] * left[:, :count] / np.maximum(lengths[:count], 1e-9)
        self._whitening = cache(self._whitening_of)

        self._means, self._is_log = moments.means, is_log
        markers = _markers(moments.means - centre) * is_log
        self._full = np.einsum("kj,kj->k", markers, moments.means)
        variance = np.einsum("kj,kj->k", markers**2, self._variances)
        variance += ((moments.factors @ markers.T) ** 2).sum(axis=0)
        self._may_lack = np.maximum(_MAY_LACK, _MAY_LACK_SDS * np.sqrt(variance))
        self.projection: Floats = np.hstack([self._basis, markers.T])

    def _whitening_of(self, k: int) -> Floats:
        scatter = (self._basis.T * self._variances[k]) @ self._basis + self._shared.T @ self._shared
        scatter += 0.2 * np.trace(scatter) / len(scatter) * np.eye(len(scatter))
        return np.asarray(np.linalg.inv(np.linalg.cholesky(scatter)).T / np.sqrt(len(scatter)))

    def _places(self, points: Floats) -> Floats:
        return points[:, : self._basis.shape[1]]

    def _lacking(self, points: Floats, classes: Indices) -> Floats:
        shown = points[np.arange(len(points)), self._basis.shape[1] + classes]
        return np.asarray(self._full[classes] - shown)

    def distrust_absent_classes(self, points: Floats, classes: Indices) -> None:
        """If most cells that are nearest a class lack its markers, noise is no excuse for any."""
        lacking = self._lacking(points, classes)
        for k in np.flatnonzero(np.bincount(classes) >= _FEWEST_CELLS):
            if np.median(lacking[classes == k]) > 1.0:
                self._may_lack[k] = _MAY_LACK

    def lack_of_markers(self, points: Floats, classes: Indices) -> Floats:
        """Over 1 for a cell that is novel by that alone, and otherwise 0."""
        excess = self._lacking(points, classes) / self._may_lack[classes]
        return np.where(excess > 1, excess, 0.0)

    def lack_of_set_markers(self, X: Any, members: Indices) -> Floats:
        """Over 1 for a cell that lacks the genes that are high in every class of the set."""
        shared = self._means[members].min(axis=0)
        markers = _markers(shared - np.delete(self._means, members, axis=0).mean(axis=0))
        return np.asarray(self._is_log * (markers @ shared - X @ markers) / _MAY_LACK)

    def distances(self, points: Floats, classes: Indices, are_new: bool = True) -> Floats:
        found, centres = np.empty(len(points)), self._centres - are_new * self._lean
        for k in np.unique(classes).tolist():
            rows = np.flatnonzero(classes == k)
            offsets = (self._places(points)[rows] - centres[k]) @ self._whitening(k)
            found[rows] = (offsets**2).sum(axis=1)
        return found

    def distances_from_set(self, points: Floats, k: int, members: Indices) -> Floats:
        """For cells nearest class k: what is left when the set's own differences are forgiven."""
        centres, whitening = self._centres - self._lean, self._whitening(k)
        offsets = (self._places(points) - centres[k]) @ whitening
        spanned = (centres[members] - centres[k]) @ whitening
        offsets -= offsets @ np.linalg.pinv(spanned, 1e-8) @ spanned
        return np.asarray((offsets**2).sum(axis=1))

    def usual(self, X: Any, classes: Indices) -> Usual:
        """Of the reference's cells. Where their tail is light, the normal one sets the limit."""
        distances = self.distances(X @ self._basis, classes, are_new=False)
        (median, high), freedom = np.quantile(distances, [0.5, _KNOWN_SHARE]), self._basis.shape[1]
        normal = median * chdtri(freedom, _NORMAL_TAIL) / chdtri(freedom, 0.5)
        return Usual(max(float(median), 1e-3), float(max(high, normal, 1e-2)))

    def slack(self, points: Floats, classes: Indices, usual: Usual, is_cut: bool) -> Floats:
        """For each class, a factor on the limit: how much further out this study's cells lie.

        A query of one unknown type lies far out too. So it must first show two known classes,
        unless it lacks genes of the reference, and so is surely from another study.
        """
        slack, lacking = np.ones(len(self._centres)), self._lacking(points, classes)
        filled = np.flatnonzero(np.bincount(classes) >= _FEWEST_CELLS)
        is_held = np.array([np.median(lacking[classes == k]) for k in filled]) <= _CLASS_MAY_LACK
        if len(held := filled[is_held]) and (is_cut or self._shows_two(points, classes, held)):
            distances = self.distances(points, classes)
            ratios = np.array([np.median(distances[classes == k]) for k in held]) / usual.median
            # An unknown type pushes some classes out, and a protocol all: the nearest have a veto.
            low, middle = np.quantile(ratios, [0.25, 0.5])
            slack[:] = np.clip(min(middle, low**2), 1.0, _MOST_SLACK)
            slack[filled[~is_held]] = 1.0
        return slack

    def _shows_two(self, points: Floats, classes: Indices, held: Indices) -> bool:
        seen = np.array([self._places(points)[classes == k].mean(axis=0) for k in held])
        for k, here in zip(held.tolist(), seen, strict=True):
            expected = (self._centres[held] - self._centres[k]) @ self._whitening(k)
            found, squares = (seen - here) @ self._whitening(k), (expected**2).sum(axis=1)
            is_apart = squares * expected.shape[1] > _WELL_APART**2
            if (is_apart & ((found * expected).sum(axis=1) > 0.5 * squares)).any():
                return True
        return False
