"""The correlated features of both simulations."""

import math

import numpy as np

from mrlr_cvx.arrays import Floats


def autoregressive_rows(
    n_rows: int, n_features: int, correlation: float, rng: np.random.Generator
) -> Floats:
    """Normal rows with Cov(xⱼ, xₖ) = correlation^|j − k|."""
    columns = rng.standard_normal((n_features, n_rows))
    for j in range(1, n_features):
        columns[j] = correlation * columns[j - 1] + math.sqrt(1 - correlation**2) * columns[j]
    return np.ascontiguousarray(columns.T)
