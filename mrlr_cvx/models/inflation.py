"""Features whose standard deviation a few wild rows have inflated.

Such a feature is penalised by its inflated sd, so it enters at a far smaller γ than its signal
deserves. A path looks finished long before that, and has to be told to go on.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.storage import Design
from mrlr_cvx.messages import listing
from mrlr_cvx.models.parts import Part, Training
from mrlr_cvx.models.wild_values import column_ranges

# The wild rows are at most this share of all, and multiply the sd by at least this much.
_FEW, _INFLATION = 0.03, 10.0
# A feature has a signal if its covariance with some class is this many standard errors.
_SIGNIFICANT = 4.0
# A feature has had its effect at this share of the γ at which it enters.
_PAST_ENTRY = 0.1
# Below this γ, the wild rows make the fits too ill-conditioned to be worth waiting for.
_LEAST_GAMMA = 1e-4


def needed_gammas(X: Any, training: Training, part: Part, design: Design) -> dict[int, float]:
    """The γ that a path must reach to use each inflated column of the part that has a signal."""
    if not training.standardize:
        return {}
    X, n_few = part.of(X), math.ceil(_FEW * len(part.rows))
    weights, labels = training.weights[part.rows], training.labels.take(part.rows)
    needed = {}
    for j, x in _suspects(X, weights / weights.sum(), design, n_few):
        x -= np.median(x)  # So a column that is constant in the calm rows is exactly zero there.
        calm = np.argpartition(np.abs(x), -n_few)[:-n_few]
        w, known = weights[calm] / weights[calm].sum(), labels.take(calm)
        x = x[calm] - w @ x[calm]
        sd = math.sqrt(w @ x**2)
        if _INFLATION * sd < design.sd[j]:
            # With no features, the loss's gradient is −cov(x, Y).
            covariance, shares = known.known_weight(w * x), known.known_weight(w)
            errors: Floats = sd * np.sqrt(shares * np.abs(1 - shares) * (w @ w))
            if (np.abs(covariance) > _SIGNIFICANT * errors).any():
                entry = float(np.linalg.norm(covariance) / design.sd[j])
                needed[j] = _PAST_ENTRY * entry
    return needed


def highest_end(needed: dict[int, float], names: Sequence[Any]) -> float:
    """The γ that reaches the inflated features, or as many of them as it can."""
    if lost := [names[j] for j, gamma in needed.items() if gamma < _LEAST_GAMMA]:
        warnings.warn(
            f"A few wild values hide the signal in the features {listing(lost)}, so the fit "
            "is unlikely to use them. Correct or remove their most extreme rows.",
            stacklevel=4,
        )
    return min((gamma for gamma in needed.values() if gamma >= _LEAST_GAMMA), default=math.inf)


def _suspects(X: Any, weights: Floats, design: Design, n_few: int) -> Iterator[tuple[int, Floats]]:
    """Columns with a value far out and few at a middling distance, unless nearly all are zero."""
    low, high = column_ranges(X)
    farthest = np.maximum(high - design.mean, design.mean - low) * design.inverse_sd
    far = np.flatnonzero(farthest > 0.8 * math.sqrt(X.shape[0] / n_few))
    # If the wild rows have the weight w, the calm ones' mean is within √(w / (1 − w)) sd of the
    # column's. By Chebyshev's inequality, under (2 / inflation)² of them lie half an sd off it.
    wild = np.partition(weights, -n_few)[-n_few:].sum()
    reach, most = 0.5 + math.sqrt(wild / max(1 - wild, 1e-12)), wild + (2 / _INFLATION) ** 2
    for j, x in zip(far.tolist(), _columns(X[:, far]), strict=True):
        is_out = np.abs(x - design.mean[j]) > reach * design.sd[j]
        if weights @ is_out <= most and np.count_nonzero(x) > 4 * n_few:
            yield j, x


def _columns(X: Any) -> Iterator[Floats]:
    """Each as a new float64 vector."""
    if not sparse.issparse(X):
        yield from (column.astype(float) for column in X.T)
        return
    X = X.tocsc()
    for start, end in pairwise(X.indptr):
        column = np.zeros(X.shape[0])
        column[X.indices[start:end]] = X.data[start:end]
        yield column
