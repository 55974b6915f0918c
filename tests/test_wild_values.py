"""No few held-out rows decide what is chosen."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import PredefinedSplit

from mrlr_cvx import MultiresolutionClassifierCV, NestedMixtureRegression
from mrlr_cvx.models.wild_values import wild_values

SETS = {"A": [0, 1], "B": [2, 3]}
FIRST_40 = PredefinedSplit(np.where(np.arange(200) < 40, 0, -1))


def blobs(n, seed):
    y = np.arange(n) % 4
    return np.random.default_rng(seed).normal(size=(n, 6)) + 2.5 * np.eye(4, 6)[y], y


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize("value", [999, 1e6])
@pytest.mark.filterwarnings("ignore:A few wild values")
def test_one_wild_value(layout, rule, value):
    X, y = blobs(200, 0)
    X[1, 0] = value
    weights = np.random.default_rng(0).gamma(4, size=200)
    model = MultiresolutionClassifierCV(SETS, lams=2, rule=rule).fit(layout(X), y, weights)
    assert model.score(*blobs(2000, 1)) > 0.78


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_wild_rows_in_a_validation_set_do_not_stop_the_path(rule):
    X, y = blobs(200, 0)
    X[:4] *= -1000
    model = MultiresolutionClassifierCV(SETS, cv=FIRST_40, rule=rule).fit(X, y)
    clean = MultiresolutionClassifierCV(SETS, cv=FIRST_40, rule=rule).fit(*blobs(200, 0))
    assert model.cv_results_["deviance"].min() < clean.cv_results_["deviance"].min() + 0.3


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_wild_training_rows_do_not_stop_the_path(layout):
    X, y = blobs(200, 0)
    X[[-4, -3, -2], [0, 1, 2]] *= 999
    model = MultiresolutionClassifierCV(cv=FIRST_40).fit(layout(X), y)
    assert model.score(*blobs(2000, 1)) > 0.78


def test_a_signal_that_no_path_can_reach_is_named():
    X, y = blobs(200, 0)
    X[:, 4] = 0.7
    X[1, [2, 4, 5]] = 1e6  # The last two columns have no signal.
    with pytest.warns(UserWarning, match="hide the signal in the features 2, so"):
        MultiresolutionClassifierCV().fit(X, y)


def test_a_row_within_the_training_range_is_bounded_too():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 1)) + 20.0 * y[:, None]
    X[0] = 50
    model = MultiresolutionClassifierCV(gammas=[1e-5], cv=FIRST_40).fit(X, y)
    assert model.cv_results_["deviance"][0] == pytest.approx(-2 * np.log(0.5e-4) / 40, abs=1e-3)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_which_values_are_wild(layout):
    train = np.array([[0.0, 100, 5], [1, 101, 5]])
    test = np.array([[3.0, 0, 9], [3.5, 98, 0], [-2.5, 104, 5], [0, 100, 5]])
    wanted = [[0, 1, 0], [1, 0, 0], [1, 1, 0], [0, 0, 0]]
    assert_array_equal(wild_values(layout(train), layout(test)).toarray(), wanted)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_one_training_row_among_many_is_enough_to_widen_a_range(layout):
    train = np.repeat(np.arange(2000.0)[:, None] % 3, 3, axis=1)
    train[1, 1] = -40
    found = wild_values(layout(train), layout(np.array([[1.0, -100, -100], [1, -130, 1]])))
    assert_array_equal(found.toarray(), [[0, 0, 1], [0, 1, 0]])


def test_the_mixtures_held_out_criterion():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = rng.choice([-3, 3], 200) * X[:, 0] + 0.5 * rng.normal(size=200)
    X[114, 0] = 25  # The default seed holds this row out.
    model = NestedMixtureRegression((range(1, 3),), criterion="held_out", n_starts=2).fit(X, y)
    assert model.n_components_ == (2,)
