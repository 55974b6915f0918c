import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, LeaveOneGroupOut, PredefinedSplit, cross_val_predict

from mrlr_cvx import MultiresolutionClassifier, MultiresolutionClassifierCV, simulate
from mrlr_cvx.hierarchy.resolution import is_fused
from mrlr_cvx.tuning.choice import choose


@pytest.fixture(scope="module")
def simulation():
    return simulate(6, 30, n_train=400, n_test=2000, random_state=0)


@pytest.fixture(scope="module")
def tuned(simulation):
    return MultiresolutionClassifierCV(simulation.sets, reweight=0, rule="min").fit(
        simulation.train.X, simulation.train.y
    )


def test_tuning_finds_that_fusing_helps(simulation, tuned):
    train, test = simulation.train, simulation.test
    grouped = MultiresolutionClassifierCV(reweight=0).fit(train.X, train.y)
    assert tuned.lam_ > 0
    assert set(grouped.cv_results_["lam"]) == {0}
    assert log_loss(test.y, tuned.predict_proba(test.X)) < log_loss(
        test.y, grouped.predict_proba(test.X)
    )


@pytest.mark.parametrize("screen", [None, 3])
def test_scores_equal_those_of_separate_fits(small, screen):
    X, y, sets = small
    model = MultiresolutionClassifierCV(
        sets, gammas=[0.1, 0.05], lams=[0.02], cv=KFold(3), cv_tol=1e-9, screen=screen,
        store_cv_proba=True, reweight=0,
    ).fit(X, y)  # fmt: skip
    for index, row in model.cv_results_.iterrows():
        single = MultiresolutionClassifier(sets, row["gamma"], 0.02, tol=1e-9, screen=screen)
        P = cross_val_predict(single, X, y, cv=KFold(3), method="predict_proba")
        assert row["deviance"] == pytest.approx(2 * log_loss(y, P), rel=1e-6)
        assert row["accuracy"] == pytest.approx(np.mean(P.argmax(axis=1) == y))
        if index == model.best_index_:
            assert_allclose(model.cv_proba_, P, atol=1e-6)


def test_the_one_standard_error_rule_penalises_more(simulation, tuned):
    train = simulation.train
    model = MultiresolutionClassifierCV(simulation.sets, rule="1se", reweight=0, n_jobs=2).fit(
        train.X, train.y
    )
    pd.testing.assert_frame_equal(model.cv_results_, tuned.cv_results_)
    best, chosen = (model.cv_results_.loc[m.best_index_] for m in (tuned, model))
    assert best["deviance"] < chosen["deviance"] <= best["deviance"] + best["deviance_se"]
    assert model.gamma_ > tuned.gamma_
    assert model.lam_ >= tuned.lam_


def test_a_near_tie_goes_to_more_fusion():
    results = pd.DataFrame(
        {"gamma": 0.1, "lam": [0, 0.01, 0.01, 0.1], "deviance": [1, 1.02, 1.01, 1.05]}
    ).assign(deviance_se=0.1, converged=True)
    assert (choose(results, "min"), choose(results, "fused")) == (0, 2)


def test_the_grid_grows_past_its_edge(simulation, tuned):
    model = MultiresolutionClassifierCV(
        simulation.sets, gammas=4, gamma_min_ratio=0.5, lams=2, reweight=0
    )
    results = model.fit(simulation.train.X, simulation.train.y).cv_results_
    assert results[results["lam"] == model.lam_]["gamma"].min() < model.gamma_
    assert 0 < model.lam_ < results["lam"].max()
    assert results["deviance"].min() < 1.03 * tuned.cv_results_["deviance"].min()


def test_a_path_stops_once_the_deviance_rises():
    rng = np.random.default_rng(0)
    model = MultiresolutionClassifierCV().fit(rng.normal(size=(100, 50)), np.arange(100) % 3)
    assert len(model.cv_results_) < 20


def test_one_validation_set(small):
    X, y, sets = small
    split = PredefinedSplit(np.where(np.arange(60) < 40, -1, 0))
    results = MultiresolutionClassifierCV(sets, cv=split, rule="1se").fit(X, y).cv_results_
    assert (results["deviance"] == results["split0_deviance"]).all()
    assert (results["deviance_se"] > 0).all()


def test_a_class_of_one_row():
    y = np.repeat(["a", "b", "rare"], [20, 19, 1])
    X = np.random.default_rng(0).normal(size=(40, 3)) + (y == "a")[:, None]
    with pytest.warns(UserWarning, match="no training rows of 'rare'") as caught:
        model = MultiresolutionClassifierCV({"s": ["b", "rare"]}).fit(X, y)
    assert len(caught) == 1
    assert model.classes_.tolist() == ["a", "b", "rare"]
    assert np.isfinite(model.cv_results_["deviance"]).all()


@pytest.mark.parametrize("cv", [5, LeaveOneGroupOut()])
def test_a_class_of_one_donor(small, cv):
    X, y, sets = small
    donor = np.where(y == 4, 0, np.arange(60) % 3)
    with pytest.warns(UserWarning, match="no training rows of 4"):
        model = MultiresolutionClassifierCV(sets, cv=cv).fit(X, y, groups=donor)
    assert model.rare_classes_.tolist() == [4]


def test_unconverged_points_give_one_warning_and_do_not_win(small):
    X, y, sets = small
    with pytest.warns(ConvergenceWarning, match="grid points did not converge") as caught:
        model = MultiresolutionClassifierCV(sets, gammas=[2, 0.03], max_iter=1, n_jobs=2).fit(X, y)
    assert len(caught) == 1
    assert not model.cv_results_["converged"].all()
    assert model.cv_results_.loc[model.best_index_, "converged"]


def test_no_signal_at_all():
    model = MultiresolutionClassifierCV(cv=2).fit([[0], [1], [0], [1]], list("aabb"))
    assert not model.coef_.any()


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("model", range(1, 7))
def test_the_simulator_follows_the_papers_design(model, nested):
    drawn = simulate(model, 40, nested=nested, random_state=model)
    active = drawn.beta[drawn.beta.any(axis=1)]
    assert (len(active), len(drawn.sets)) == (18, 4 + nested)
    assert is_fused(active, drawn.sets).all(axis=1).sum() == 3 * (model - 1)
    assert_allclose(np.cov(drawn.test.X[:, 5:9].T)[0], 0.7 ** np.arange(4), atol=0.05)
    assert_allclose(np.bincount(drawn.test.y) / 10_000, drawn.test.probabilities.mean(0), atol=0.01)
