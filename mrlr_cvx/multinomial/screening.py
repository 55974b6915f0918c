"""A cheap ranking of features, to shrink a wide problem before it is fitted."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from mrlr_cvx.engine.arrays import Floats
from mrlr_cvx.multinomial.labels import Labels


def between_class_variance(X: Any, labels: Labels, weights: Floats) -> Floats:
    """Σₖ πₖ (mean of xⱼ in class k − mean of xⱼ)². A coarse label counts as a class of its own."""
    rows = np.arange(len(weights))
    membership = sparse.csr_array((weights / weights.sum(), (labels.codes, rows)))
    shares, sums = membership.sum(axis=1), membership @ X
    sums = sums.toarray() if sparse.issparse(sums) else sums
    means = sums[shares > 0] / shares[shares > 0, None]
    variance: Floats = shares[shares > 0] @ (means - sums.sum(axis=0)) ** 2
    return variance


def between_class_share(X: Any, labels: Labels, weights: Floats) -> Floats:
    """That variance over the feature's whole variance, so that units do not matter."""
    whole = StandardScaler(with_mean=False).fit(X, sample_weight=weights).scale_ ** 2
    return np.asarray(between_class_variance(X, labels, weights) / whole)


RANKINGS = {"share": between_class_share, "variance": between_class_variance}
