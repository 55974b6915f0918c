"""Cheap rankings of features, to shrink a wide problem before it is fitted."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from sklearn.metrics.pairwise import euclidean_distances

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.averages import class_means_and_variances
from mrlr_cvx.inputs import check_array
from mrlr_cvx.losses.labels import Labels

_ROUNDING = 1e-12


class LabelSummary(NamedTuple):
    """All that a screen reads of X, with an entry or a row for each label that has weight."""

    codes: Indices
    is_class: Mask
    n_rows: Indices
    shares: Floats
    means: Floats
    variances: Floats


def summarise(X: Any, labels: Labels, weights: Floats) -> LabelSummary:
    shares = np.bincount(labels.codes, weights / weights.sum())
    codes, n_rows = np.flatnonzero(shares), np.bincount(labels.codes, weights > 0)
    tables = (n_rows, shares, *class_means_and_variances(X, labels.codes, weights))
    return LabelSummary(codes, codes < labels.first_coarse, *(table[codes] for table in tables))


def class_means(X: Any, labels: Labels, weights: Floats) -> Floats:
    """Of the classes that have weight."""
    summary = summarise(X, labels, weights)
    return np.compress(summary.is_class, summary.means, axis=0)


def between_class_variance(summary: LabelSummary) -> Floats:
    """Σₖ πₖ (mean of xⱼ in class k − mean of xⱼ)². A coarse label counts as a class of its own."""
    shares, means = summary.shares, summary.means
    return np.asarray(shares @ (means - shares @ means) ** 2)


def between_class_share(summary: LabelSummary) -> Floats:
    """That variance over the feature's whole variance, so that units do not matter."""
    return np.asarray(between_class_variance(summary) / _whole_variance(summary))


def _whole_variance(summary: LabelSummary) -> Floats:
    """inf for a feature that is constant but for rounding, so that it scores 0."""
    whole = summary.shares @ summary.variances + between_class_variance(summary)
    return np.where(whole > (_ROUNDING * summary.means[0]) ** 2, whole, np.inf)


RANKINGS = {"share": between_class_share, "variance": between_class_variance}


def check_ranking(screen_by: Any, n_features: int) -> str | Floats:
    if not isinstance(screen_by, str):
        return check_array("screen_by", screen_by, (n_features,))
    if screen_by not in RANKINGS:
        raise ValueError(f"screen_by must be 'share', 'variance' or scores, not {screen_by!r}.")
    return screen_by


def marker_scores(summary: LabelSummary, sets: Sequence[list[int]]) -> Floats:
    """A row for each split: how far each feature is higher on one side, in standard deviations.

    A ranking over all classes weighs each by its size, and so passes over a rare one's markers.
    Here each class faces its neighbours in the tree that joins the nearest classes, and each set
    faces the nearest class outside it, whatever their sizes.
    """
    is_class, unit = summary.is_class, _whole_variance(summary)
    present, variances = summary.codes[is_class], summary.variances[is_class] / unit
    means = (summary.means[is_class] - summary.shares @ summary.means) / np.sqrt(unit)

    # E ‖meanₐ − mean_b‖² = ‖μₐ − μ_b‖² + Σⱼ varianceₐⱼ / nₐ + Σⱼ variance_bⱼ / n_b
    noise = variances.sum(axis=1) / np.maximum(summary.n_rows[is_class] - 1, 1)
    distances = euclidean_distances(means, squared=True) - noise - noise[:, None]
    # With both triangles, rounding would choose each edge's direction, and so the splits' order.
    lengths = np.triu(distances - distances.min(initial=0) + 1)
    edges = np.transpose(minimum_spanning_tree(lengths).nonzero())
    splits = [([a], b) for edge in edges for a, b in (edge, edge[::-1])]
    for members in sets:
        inside = np.isin(present, members)
        if 1 < inside.sum() < len(inside):
            outside = np.flatnonzero(~inside)
            nearest = outside[distances[inside][:, outside].mean(axis=0).argmin()]
            splits.append((np.flatnonzero(inside).tolist(), nearest))
    scores = np.zeros((len(splits), len(unit)), np.float32)
    for row, (side, rival) in zip(scores, splits, strict=True):
        mean, spread = means[side[0]], variances[side[0]]
        if len(side) > 1:
            mean, spread = (
                means[side].mean(axis=0),
                (means[side].var(axis=0) + variances[side].mean(axis=0)),
            )
        row[:] = (mean - means[rival]) / np.sqrt(1.0 + spread + variances[rival])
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
