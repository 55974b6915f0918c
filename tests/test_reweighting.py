"""The rounds of a tuned fit: their weights, their choice, and panels."""

import mrlr_reference
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

from mrlr_cvx import Hierarchy, MultiresolutionClassifier, MultiresolutionClassifierCV, simulate
from mrlr_cvx.hierarchy.resolution import is_fused

POINT = {"gammas": [0.03], "lams": [0.02], "tol": 1e-9, "cv_tol": 1e-9, "cv": KFold(3)}


@pytest.fixture(scope="module")
def drawn():
    return simulate(5, 60, nested=True, n_test=2000, random_state=1)


@pytest.fixture(scope="module")
def tuned(drawn):
    return MultiresolutionClassifierCV(drawn.sets, gammas=15).fit(drawn.train.X, drawn.train.y)


def tangent_weights(fit, X, sets):
    """The formula of the docs, written out again."""
    rows = fit.coef_.T * X.std(axis=0)[:, None]
    norms = np.linalg.norm(rows, axis=1)
    spreads = np.column_stack([np.sqrt(len(s)) * rows[:, s].std(axis=1) for s in sets])
    spreads[is_fused(rows, sets)] = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        of_rows = (norms**2).sum() / norms.sum() / norms
        of_sets = (spreads**2).sum() / spreads.sum() / spreads / of_rows[:, None]
    return of_rows, np.nan_to_num(of_sets, nan=1.0, posinf=np.inf)


def test_reweighting_wins_on_a_sparse_truth(drawn, tuned):
    paper = MultiresolutionClassifierCV(drawn.sets, gammas=15, reweight=0)
    paper.fit(drawn.train.X, drawn.train.y)
    is_noise = ~drawn.beta.any(axis=1)
    assert tuned.n_rounds_ == tuned.cv_results_.loc[tuned.best_index_, "round"] > 0
    assert tuned.support_[is_noise].sum() <= 3 < 20 < paper.support_[is_noise].sum()
    losses = [log_loss(drawn.test.y, fit.predict_proba(drawn.test.X)) for fit in (tuned, paper)]
    assert losses[0] < 0.9 * losses[1]


def test_a_dense_signal_keeps_the_papers_estimator():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    X = rng.normal(size=(300, 150)) + 0.2 * rng.normal(size=(3, 150))[y]
    model = MultiresolutionClassifierCV([[0, 1]], gammas=12, lams=2).fit(X, y)
    assert (model.n_rounds_, model.cv_results_["round"].max()) == (0, 1)
    assert_allclose(model.feature_weights_, 1)
    assert_allclose(model.set_weights_, 1)


def test_the_public_weights_give_the_fit_again_and_the_reference_certifies_it(drawn, tuned):
    X, y = drawn.train.X, drawn.train.y
    weights = {"feature_weights": tuned.feature_weights_, "set_weights": tuned.set_weights_}
    again = MultiresolutionClassifier(drawn.sets, tuned.gamma_, tuned.lam_, **weights).fit(X, y)
    assert again.objective_ == pytest.approx(tuned.objective_, rel=1e-6)
    assert_allclose(again.coef_, tuned.coef_, atol=1e-3)
    weights["feature_weights"] = weights["feature_weights"] * X.std(axis=0)
    proof = mrlr_reference.certify(
        X, y, drawn.sets, tuned.gamma_, tuned.lam_, tuned.coef_.T, tuned.intercept_, **weights
    )
    assert proof.objective == pytest.approx(tuned.objective_, rel=1e-9)
    assert proof.gap <= 1e-5


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_each_fold_takes_its_weights_from_its_own_rows(small, layout):
    X, y, sets = small
    X = X * np.arange(1, 9)
    model = MultiresolutionClassifierCV(sets, reweight=1, store_cv_proba=True, **POINT)
    model.fit(layout(X), y)
    single = MultiresolutionClassifier(sets, 0.03, 0.02, tol=1e-9)
    for train, test in KFold(3).split(X):
        single.set_params(feature_weights=None, set_weights=None).fit(X[train], y[train])
        of_rows, of_sets = tangent_weights(single, X[train], sets)
        single.set_params(feature_weights=of_rows, set_weights=of_sets).fit(X[train], y[train])
        assert_allclose(model.cv_proba_[test], single.predict_proba(X[test]), atol=1e-5)
    chosen = model.cv_results_.loc[model.best_index_]
    assert chosen["deviance"] == pytest.approx(2 * log_loss(y, model.cv_proba_), rel=1e-5)

    first = single.set_params(feature_weights=None, set_weights=None).fit(X, y)
    of_rows, of_sets = tangent_weights(first, X, sets)
    assert_allclose(model.feature_weights_, 2 / 3 * of_rows, rtol=1e-5)
    assert_allclose(model.set_weights_[first.support_], of_sets[first.support_], rtol=1e-5)


def test_what_has_no_penalty_gets_none(small):
    X, y, sets = small
    hierarchy = Hierarchy(dict(zip("abc", sets, strict=True)), weights={"b": 0})
    weights = [1, 1, 1, np.inf, 1, 1, 1, 0]
    model = MultiresolutionClassifierCV(
        hierarchy, reweight=2, max_features=2, feature_weights=weights, **POINT
    ).fit(X, y)
    assert (model.feature_weights_[7], model.feature_weights_[3]) == (0, np.inf)
    assert not model.set_weights_[model.support_, 1].any()
    assert model.support_[7]
    assert model.support_.sum() == 2


def test_a_fold_may_select_nothing():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.normal(size=(60, 3)) * 0.01
    X[:20, 0] += y[:20]
    model = MultiresolutionClassifierCV(reweight=2, cv=KFold(3), gammas=[0.2], lams=[0]).fit(X, y)
    assert np.isfinite(model.cv_results_["deviance"]).all()
    assert model.cv_results_["n_features"].iloc[-1] == pytest.approx(2 / 3)


def test_a_panel_keeps_the_marker_of_a_rare_class():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [200, 200, 8])
    X = rng.normal(size=(408, 30)) * np.r_[np.ones(29), 0.2]
    X[:, :20] += 1.5 * (y == 0)[:, None]
    X[:, 29] += 2 * (y == 2)
    model = MultiresolutionClassifierCV(gammas=12, cv=3, reweight=0, max_features=4).fit(X, y)
    assert model.support_.sum() == 4
    assert (model.predict(X[y == 2]) == 2).all()
    assert model.cv_results_.loc[model.best_index_, "n_features"] <= 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reweight": -1}, "reweight must be 'auto'"),
        ({"reweight": True}, "reweight must be 'auto'"),
        ({"max_features": 0.5}, "max_features must be"),
        ({"max_features": 1, "feature_weights": [0, 0, 1, 1, 1, 1, 1, 1]}, "no penalty"),
        ({"false_split_rate": 10}, "between 0 and 1"),
        ({"resamples": 3, "false_split_rate": None}, "needs a false_split_rate"),
    ],
)
def test_bad_options(small, options, message):
    with pytest.raises(ValueError, match=message):
        MultiresolutionClassifierCV(**options).fit(*small[:2])
