"""Sums and means by class, against a loop over the classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mrlr_cvx.averages import class_means_and_variances, class_sums, dense

LAYOUTS = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_classes", [3, 40])
def test_sums_by_class(layout, n_classes):
    rng = np.random.default_rng(0)
    values = rng.poisson(0.7, (200, 50)).astype(np.float32)
    classes, weights = rng.permutation(200) % n_classes, rng.random(200)
    weights[classes == 1] = 0.0
    X, membership = layout(values.copy()), weights * (classes == np.arange(n_classes)[:, None])
    assert_allclose(class_sums(X, classes, weights), membership @ values, rtol=1e-12)
    assert_array_equal(dense(X), values)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_weight_repeats_a_row_in_the_means_and_variances(layout):
    rng, classes = np.random.default_rng(0), np.arange(61) % 3
    values, weights = rng.poisson(0.7, (61, 5)) / 3, rng.integers(0, 3, 61)
    X = layout(values.copy())
    means, variances = class_means_and_variances(X, classes, weights.astype(float))
    repeated = [values[classes == k].repeat(weights[classes == k], axis=0) for k in range(3)]
    assert_allclose(means, [rows.mean(axis=0) for rows in repeated])
    assert_allclose(variances, [rows.var(axis=0) for rows in repeated])
    assert_array_equal(dense(X), values)
