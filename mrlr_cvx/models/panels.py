"""Which few of a fit's features keep every pair of classes apart."""

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask

# With many classes, each is paired only with its nearest ones.
_MOST_PAIRS = 4000
# Each margin starts at this share of a usual one, so that none is infinitely bad.
_HEAD_START = 0.02


def panel(beta: Floats, means: Floats, sizes: Floats, forced: Mask, size: int) -> Indices:
    """`beta` and the class `means` are features × classes. The `forced` features come first.

    Feature j adds (βⱼₐ − βⱼᵦ)(meanⱼₐ − meanⱼᵦ) to the margin between classes a and b. Each step
    takes the feature that most lowers Σ (sizeₐ sizeᵦ)^¼ / margin. The pairs that are still close
    rule that sum, so large classes come first, and a rare one soon after.
    """
    a, b = _near_pairs(beta, means)
    gains = np.maximum((beta[:, a] - beta[:, b]) * (means[:, a] - means[:, b]), 0.0)
    kept, stakes = forced.copy(), (sizes[a] * sizes[b]) ** 0.25
    margins = gains[kept].sum(axis=0) + max(_HEAD_START * np.median(gains.sum(axis=0)), 1e-12)
    for _ in range(min(size, len(kept)) - kept.sum()):
        best = np.where(kept, np.inf, (stakes / (margins + gains)).sum(axis=1)).argmin()
        kept[best], margins = True, margins + gains[best]
    return np.flatnonzero(kept)


def _near_pairs(beta: Floats, means: Floats) -> Indices:
    products, n_classes = beta.T @ means, beta.shape[1]
    margins = products.diagonal() + products.diagonal()[:, None] - products - products.T
    np.fill_diagonal(margins, np.inf)
    rivals = margins.argsort(axis=1)[:, : min(max(_MOST_PAIRS // n_classes, 2), n_classes - 1)]
    pairs = np.column_stack([np.repeat(np.arange(n_classes), rivals.shape[1]), rivals.ravel()])
    return np.unique(np.sort(pairs, axis=1), axis=0).T
