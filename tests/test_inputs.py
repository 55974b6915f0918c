"""Odd but valid input gives the same answer. Bad input gets an error that names the cause."""

import mrlr_reference
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mrlr_cvx

both = pytest.mark.parametrize("package", [mrlr_cvx, mrlr_reference])


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def with_int64_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_duplicates(X):
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)


LAYOUTS = [
    read_only, np.asfortranarray, np.float32, np.int64, np.ndarray.tolist,
    lambda X: X.repeat(2, axis=1)[:, ::2], sparse.csc_matrix, sparse.coo_array,
    lambda X: sparse.csr_array(X, dtype=np.int16), with_int64_indices, with_duplicates,
]  # fmt: skip


@both
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_nothing(small, layout, package):
    X, y, sets = np.round(2 * small[0]), *small[1:]
    given = layout(X)
    before = np.array(given.data if sparse.issparse(given) else given)
    fit = package.solve(given, y, sets, 0.05, 0.02, tol=1e-9)
    assert_allclose(fit.beta, mrlr_cvx.solve(X, y, sets, 0.05, 0.02, tol=1e-9).beta, atol=1e-6)
    assert_array_equal(given.data if sparse.issparse(given) else given, before)


@both
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gamma", [0.0, 0.02])
def test_a_constant_column_is_exactly_zero(layout, gamma, package):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.full(1000, 14.62), rng.normal(size=1000), np.zeros(1000)])
    y = (X[:, 1] + rng.normal(size=1000) > 0).astype(int)
    fit = package.solve(layout(X), y, [], gamma, 0.0)
    assert fit.converged
    assert fit.beta.any(axis=1).tolist() == [False, True, False]


def test_raw_columns_converge(small):
    X, y, sets = small
    X = (X + 50) * np.geomspace(1e-3, 1e3, 8)
    fit = mrlr_cvx.solve(X, y, sets, 0.02, 0.01)
    assert fit.objective == pytest.approx(mrlr_reference.solve(X, y, sets, 0.02, 0.01).objective)


def spoil(array, value):
    array = array.astype(float)
    array.flat[3] = value
    return array


@both
@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("X", lambda X: spoil(X, np.nan), "X contains NaN.*Replace"),
        ("X", lambda X: sparse.csr_array(spoil(X, np.inf)), "X contains an infinity.*Replace"),
        ("X", lambda X: X[:-1], "X has 59 rows. Give a label each"),
        ("X", lambda X: X[:, 0], "must be a matrix"),
        ("X", lambda X: X * 1j, "real numbers"),
        ("y", lambda y: 0 * y, "only one class. Give rows"),
        ("y", lambda y: y - 1, "0 to K − 1"),
        ("y", lambda y: y + 1, "Class 0 has no rows.*no minimiser"),
        ("y", lambda y: spoil(y, np.nan), "y contains NaN"),
        ("y", lambda y: np.ones((60, 5)), "sum to 1"),
        ("y", lambda y: y * 10**9, "classes"),
        ("gamma", lambda _: -0.1, "gamma must be a finite, non-negative"),
        ("lam", lambda _: np.nan, "lam must be a finite, non-negative"),
        ("sets", lambda _: [[0, 5]], "class 5, but the classes are 0 to 4"),
        ("sets", lambda _: [[0, -1]], "class -1"),
        ("sets", lambda _: [[0, 0]], "twice"),
        ("sets", lambda _: [[]], "non-empty list"),
        ("sets", lambda _: [0, 1], "non-empty list"),
        ("sets", lambda _: [[0.5, 1]], "class numbers"),
        ("sets", lambda _: {"T": [0, 1]}, "list of lists"),
        ("set_weights", lambda _: [1.0], "one weight per set: 3"),
        ("sample_weight", lambda _: -np.ones(60), "non-negative"),
        ("feature_weights", lambda _: np.ones(3), "one weight per column"),
    ],
)
def test_bad_input(small, package, name, change, message):
    arguments = dict(zip(["X", "y", "sets"], small, strict=True), gamma=0.1, lam=0.1)
    arguments[name] = change(arguments.get(name))
    with pytest.raises(ValueError, match=message):
        package.solve(**arguments)


@both
@pytest.mark.parametrize(
    ("eta", "message"), [([1.0, np.nan], "NaN"), (np.ones((2, 2, 2)), "shape"), (3.0, "shape")]
)
def test_bad_input_to_prox(package, eta, message):
    with pytest.raises(ValueError, match=message):
        package.prox(eta, [[0, 1]], 0.1, 0.1)


def test_each_limit_is_refused_before_anything_else_is_read():
    X, unreadable = np.eye(2001, 2), [None] * 5001
    with pytest.raises(ValueError, match="2,001 classes, and the limit is 2,000"):
        mrlr_cvx.solve(X, np.arange(2001), [], 0.1, 0.1)
    with pytest.raises(ValueError, match="2,001 classes, and the limit is 2,000"):
        mrlr_cvx.Hierarchy.from_table({"group": "a", "barcode": np.arange(2001)})
    with pytest.raises(ValueError, match="5,001 sets, and the limit is 5,000"):
        mrlr_cvx.solve(X, np.arange(2001) % 2, unreadable, 0.1, 0.1)
    with pytest.raises(ValueError, match="5,001 sets, and the limit is 5,000"):
        mrlr_cvx.Hierarchy(unreadable)


@pytest.mark.parametrize(
    ("layout", "array", "value", "cause"),
    [
        (sparse.csr_array, "indices", 2 * 10**9, "column indices include 2000000000"),
        (sparse.csr_matrix, "indices", -1, "column indices include -1"),
        (sparse.csr_array, "indices", 8, "outside 0 to 7"),
        (sparse.csr_array, "indptr", 2 * 10**9, "indptr"),
        (sparse.csc_array, "indices", 60, "row indices include 60"),
        (sparse.csc_matrix, "indptr", -1, "indptr"),
        (sparse.coo_array, "row", 2 * 10**9, "row indices"),
        (sparse.coo_matrix, "col", -1, "column indices"),
        (lambda X: sparse.bsr_array(X, blocksize=(2, 2)), "indices", 4, "column indices"),
    ],
)
def test_a_damaged_sparse_matrix(small, layout, array, value, cause):
    X, y, sets = layout(small[0]), *small[1:]
    fitted = mrlr_cvx.MultiresolutionClassifier(sets).fit(X, y)
    getattr(X, array)[3] = value
    for call in (
        lambda: mrlr_cvx.solve(X, y, sets, 0.1, 0.1),
        lambda: fitted.predict(X),
        lambda: fitted.fit(X, y),
        lambda: mrlr_cvx.MultiresolutionClassifierCV(sets).fit(X, y),
    ):
        with pytest.raises(ValueError, match=f"damaged.*{cause}"):
            call()
