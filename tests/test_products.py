"""The products with X, at every remainder of rows, columns and classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from mrlr_cvx.design.blocks import Given
from mrlr_cvx.design.storage import DenseDesign, SparseDesign


@pytest.mark.parametrize(("is_sparse", "filled"), [(False, 0.2), (True, 0.02), (True, 0.5)])
@given(
    n=st.integers(2, 1100), p=st.integers(1, 14), K=st.integers(1, 50), seed=st.integers(0, 2**16)
)
def test_products_are_numpys(is_sparse, filled, n, p, K, seed):
    """A well-filled sparse X is also stored by columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < filled)
    X[:2] = [[1.0], [-2.0]]
    weights = np.full(n, 1 / n)
    kind, given_X = (SparseDesign, sparse.csr_array(X)) if is_sparse else (DenseDesign, X)
    design, features = kind(given_X, weights, K, 1), np.flatnonzero(rng.random(p) < 0.7)
    standard = ((X - X.mean(axis=0)) / X.std(axis=0))[:, features]
    with_ones = np.column_stack([standard, np.ones(n)])

    rows = rng.normal(size=(len(features) + 1, K))
    assert_allclose(design.predictor(features, rows), with_ones @ rows, atol=1e-11)

    R = rng.normal(size=(n, K)) / n
    writers = [Given(design.blocks.of_matrix(R))]
    found = design.select(features, np.float64).correlate(writers)
    assert_allclose(found[:, :K], with_ones.T @ R, atol=1e-12)
    assert not found[:, K:].any()
