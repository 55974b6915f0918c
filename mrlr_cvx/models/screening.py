"""Cheap rankings of features, to shrink a wide problem before it is fitted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import StandardScaler

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.averages import class_sums, squared
from mrlr_cvx.inputs import check_array
from mrlr_cvx.losses.labels import Labels


def _by_label(X: Any, labels: Labels, weights: Floats) -> tuple[Indices, Floats, Floats]:
    """The labels that have weight, their shares of it, and their mean rows."""
    weights = weights / weights.sum()
    shares, sums = np.bincount(labels.codes, weights), class_sums(X, labels.codes, weights)
    present = np.flatnonzero(shares)
    return present, shares[present], sums[present] / shares[present, None]


def class_means(X: Any, labels: Labels, weights: Floats) -> Floats:
    present, _, means = _by_label(X, labels, weights)
    return np.compress(present < labels.first_coarse, means, axis=0)


def between_class_variance(X: Any, labels: Labels, weights: Floats) -> Floats:
    """Σₖ πₖ (mean of xⱼ in class k − mean of xⱼ)². A coarse label counts as a class of its own."""
    _, shares, means = _by_label(X, labels, weights)
    return np.asarray(shares @ (means - shares @ means) ** 2)


def between_class_share(X: Any, labels: Labels, weights: Floats) -> Floats:
    """That variance over the feature's whole variance, so that units do not matter."""
    whole = StandardScaler(with_mean=False).fit(X, sample_weight=weights).scale_ ** 2
    return np.asarray(between_class_variance(X, labels, weights) / whole)


RANKINGS = {"share": between_class_share, "variance": between_class_variance}


def check_ranking(screen_by: Any, n_features: int) -> str | Floats:
    if not isinstance(screen_by, str):
        return check_array("screen_by", screen_by, (n_features,))
    if screen_by not in RANKINGS:
        raise ValueError(f"screen_by must be 'share', 'variance' or scores, not {screen_by!r}.")
    return screen_by


def marker_scores(X: Any, labels: Labels, weights: Floats, sets: Sequence[list[int]]) -> Floats:
    """A row for each split: how far each feature is higher on one side, in standard deviations.

    A ranking over all classes weighs each by its size, and so passes over a rare one's markers.
    Here each class faces its neighbours in the tree that joins the nearest classes, and each set
    faces the nearest class outside it, whatever their sizes.
    """
    present, shares, means = _by_label(X, labels, weights)
    squares = _by_label(squared(X), labels, weights)[2]
    whole = np.maximum(shares @ squares - (shares @ means) ** 2, 0.0)
    is_class, unit = present < labels.first_coarse, np.where(whole > 0, whole, np.inf)
    present, means = present[is_class], means[is_class] / np.sqrt(unit)
    variances = np.maximum(squares[is_class] / unit - means**2, 0.0)

    # E ‖meanₐ − mean_b‖² = ‖μₐ − μ_b‖² + Σⱼ varianceₐⱼ / nₐ + Σⱼ variance_bⱼ / n_b
    noise = variances.sum(axis=1) / np.maximum(
        np.bincount(labels.codes, weights > 0)[present] - 1, 1
    )
    distances = euclidean_distances(means, squared=True) - noise - noise[:, None]
    edges = np.transpose(minimum_spanning_tree(distances - distances.min(initial=0) + 1).nonzero())
    splits = [([a], b) for edge in edges for a, b in (edge, edge[::-1])]
    for members in sets:
        inside = np.isin(present, members)
        if 1 < inside.sum() < len(inside):
            outside = np.flatnonzero(~inside)
            nearest = outside[distances[inside][:, outside].mean(axis=0).argmin()]
            splits.append((np.flatnonzero(inside).tolist(), nearest))
    scores = np.zeros((len(splits), X.shape[1]), np.float32)
    for row, (side, rival) in zip(scores, splits, strict=True):
        spread = means[side].var(axis=0) + variances[side].mean(axis=0) + variances[rival]
        row[:] = (means[side].mean(axis=0) - means[rival]) / np.sqrt(1.0 + spread)
    return scores


def screened(ranking: Floats, markers: Floats, size: int) -> Indices:
    """The `size` features to keep. inf in `ranking` forces one in, and −inf keeps it out.

    The splits take their best markers in turn, for up to half of the places, or for one place each
    if that is more and there is room. The ranking fills the rest.
    """
    share = max(size // 2, len(markers)) if 0 < len(markers) <= size else 0
    markers = np.where(np.isneginf(ranking), -np.inf, markers)
    best = np.argpartition(-markers, size - 1, axis=1)[:, :size]
    best = np.take_along_axis(best, np.argsort(-np.take_along_axis(markers, best, 1), 1), 1)
    in_turn = best.T[np.take_along_axis(markers, best, 1).T > 0]
    reserved = np.zeros(len(ranking), dtype=bool)
    reserved[list(dict.fromkeys(in_turn.tolist()))[:share]] = True
    return np.sort(np.lexsort((-ranking, ~reserved, ~np.isposinf(ranking)))[:size])
