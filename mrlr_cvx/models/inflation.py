"""Features whose standard deviation a few wild rows have inflated.

Such a feature is penalised by its inflated sd, so it enters at a far smaller γ than its signal
deserves. A path looks finished long before that, and has to be told to go on.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.storage import Design
from mrlr_cvx.models.parts import Part, Training
from mrlr_cvx.models.wild_values import column_ranges, flat

# The wild rows are at most this share of all, and multiply the sd by at least this much.
_FEW, _INFLATION = 0.03, 10.0
# A feature has a signal if its covariance with some class is this many standard errors.
_SIGNIFICANT = 4.0
# A feature has had its effect at this share of the γ at which it enters.
_PAST_ENTRY = 0.1
# Below this γ, the wild rows make the fits too ill-conditioned to be worth waiting for.
LEAST_GAMMA = 1e-4


def needed_gammas(X: Any, training: Training, part: Part, design: Design) -> dict[int, float]:
    """For each inflated feature with a signal, the γ that a path must reach to make use of it."""
    if not training.standardize:
        return {}
    X, n_few = part.of(X), math.ceil(_FEW * len(part.rows))
    weights, labels = training.weights[part.rows], training.labels.take(part.rows)
    X = X.tocsc() if sparse.issparse(X) else X
    needed = {}
    for j in _suspects(X, design, n_few):
        x = flat(X[:, [j]])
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
                needed[int(part.features[j])] = _PAST_ENTRY * entry
    return needed


def _suspects(X: Any, design: Design, n_few: int) -> Indices:
    """Columns with a value far enough out, and that are not merely zero in nearly every row."""
    low, high = column_ranges(X)
    farthest = np.maximum(high - design.mean, design.mean - low) * design.inverse_sd
    far = np.flatnonzero(farthest > 0.8 * math.sqrt(X.shape[0] / n_few))
    n_filled = np.ravel((X[:, far] != 0).sum(axis=0))
    return np.compress(n_filled > 4 * n_few, far)
