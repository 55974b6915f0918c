"""Weights reach the fit and the scores, and the solver does no more work than it should."""

import mrlr_reference
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import mrlr_cvx
from mrlr_cvx import Hierarchy, MultiresolutionClassifier, MultiresolutionClassifierCV
from mrlr_cvx.design.storage import Design

ONE_POINT = {
    "gammas": [0.03],
    "lams": [0.02],
    "cv_tol": 1e-9,
    "store_cv_proba": True,
    "reweight": 0,
}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (MultiresolutionClassifier, {"gamma": 0.03, "lam": 0.02}),
        (MultiresolutionClassifierCV, ONE_POINT),
    ],
)
def test_estimators_use_set_and_feature_weights(small, kind, options):
    X, y, sets = small
    X, set_weights = X / X.std(axis=0), [3.0, 0.0, 0.5]
    feature_weights = [0.2, 3, 1, np.inf, 1, 1, 0.5, 1]
    hierarchy = Hierarchy(
        dict(zip("abc", sets, strict=True)), weights=dict(zip("abc", set_weights, strict=True))
    )
    model = kind(hierarchy, feature_weights=feature_weights, **options).fit(X, y)
    expected = mrlr_reference.solve(
        X, y, sets, 0.03, 0.02, set_weights=set_weights, feature_weights=feature_weights
    )
    assert_allclose(model.coef_.T, expected.beta, atol=1e-4)


def test_held_out_scores_use_row_weights_and_the_spread_between_folds(small):
    X, y, sets = small
    weights = np.random.default_rng(0).choice([0.2, 1.0, 5.0], 60)
    model = MultiresolutionClassifierCV(sets, cv=KFold(3), **ONE_POINT).fit(X, y, weights)
    [row] = model.cv_results_.itertuples()
    deviances = -2 * np.log(model.cv_proba_[np.arange(60), y])
    by_fold = np.average(deviances.reshape(3, 20), axis=1, weights=weights.reshape(3, 20))
    variance = np.cov(by_fold, aweights=weights.reshape(3, 20).sum(axis=1), ddof=0)
    assert row.deviance == pytest.approx(np.average(deviances, weights=weights))
    assert row.deviance_se == pytest.approx(np.sqrt(variance / (3 - 1)))
    assert row.accuracy == pytest.approx(
        np.average(model.cv_proba_.argmax(1) == y, weights=weights)
    )


def test_rows_of_a_class_that_a_fold_never_saw_are_errors():
    y = np.repeat([0, 1, 0, 1, 2], [10, 10, 5, 5, 10])
    split = [(np.arange(20), np.arange(20, 40))]
    with pytest.warns(UserWarning, match="no training rows of 2"):
        model = MultiresolutionClassifierCV(cv=split, **ONE_POINT).fit(np.eye(3)[y], y)
    assert model.cv_results_["accuracy"].tolist() == [pytest.approx(0.5)]


def test_a_path_iterates_on_few_features(monkeypatch):
    drawn, sizes, select = mrlr_cvx.simulate(4, 400, n_test=0, random_state=0), [], Design.select
    problem = (drawn.train.X, drawn.train.y, drawn.sets)
    gammas = mrlr_cvx.gamma_max(*problem, 0.01) * np.geomspace(0.9, 0.3, 10)
    monkeypatch.setattr(
        Design, "select", lambda self, *given: sizes.append(len(given[0])) or select(self, *given)
    )
    path = mrlr_cvx.solve_path(*problem, gammas, 0.01)
    assert sizes.count(400) == 1  # The certificate's.
    assert sorted(sizes)[-2] <= 2 * len(path[-1].support) < 100


def test_momentum_keeps_an_ill_conditioned_fit_within_its_budget():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + 0.05 * rng.normal(size=(200, 10))
    y = (20 * (X[:, :3] - X[:, 3:6]) + rng.gumbel(size=(200, 3))).argmax(axis=1)
    assert mrlr_cvx.solve(X, y, [], 1e-4, 0.0).n_iter < 8000  # It takes about 4,000.
