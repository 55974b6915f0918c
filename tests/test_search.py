"""Tuning leaves out folds and points that cannot change its choice."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import log_loss

from mrlr_cvx import MultiresolutionClassifierCV, gamma_max, simulate
from mrlr_cvx.problems import make_problem
from mrlr_cvx.solver.path import PathSolver

QUICK = {"gammas": 3, "lams": 1, "reweight": 0, "false_split_rate": None}


def rows(n_rows, n_rare=None):
    y = np.arange(n_rows) % 2
    y[: n_rare or n_rows // 3] = 2
    return np.random.default_rng(0).normal(size=(n_rows, 2)) + y[:, None], y


def scored_folds(model):
    return sum(name.startswith("split") for name in model.cv_results_)


@pytest.mark.parametrize(("n_rows", "expected"), [(1000, 5), (2500, 2), (5000, 1)])
def test_many_rows_need_fewer_folds(n_rows, expected):
    assert scored_folds(MultiresolutionClassifierCV(**QUICK).fit(*rows(n_rows))) == expected


def test_a_number_of_folds_groups_and_uneven_weights_keep_all_five():
    X, y = rows(5000)
    model, few_count = MultiresolutionClassifierCV(**QUICK), np.where(np.arange(5000) % 11, 1e-3, 1)
    assert scored_folds(model.fit(X, y, groups=np.arange(5000) % 7)) == 5
    assert scored_folds(model.fit(X, y, sample_weight=few_count)) == 5
    assert scored_folds(model.set_params(cv=5).fit(X, y)) == 5


@pytest.mark.parametrize(
    ("store", "n_rare", "share"), [(True, 99, 1), ("enough", 99, 0.4), ("enough", 15, 0.8)]
)
def test_held_out_probabilities_cover_all_rows_or_enough(store, n_rare, share):
    X, y = rows(12_500, n_rare)
    P = MultiresolutionClassifierCV(store_cv_proba=store, **QUICK).fit(X, y).cv_proba_
    is_held_out = ~np.isnan(P[:, 0])
    assert is_held_out.mean() == pytest.approx(share, abs=1e-3)
    assert is_held_out[y == 2].sum() >= 10
    assert P[is_held_out].sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("model", [2, 4, 6])
def test_the_search_predicts_as_well_as_a_full_grid(model):
    drawn = simulate(model, 30, n_train=400, n_test=3000, random_state=model)
    X, y, options = drawn.train.X, drawn.train.y, {"reweight": 0, "rule": "min"}
    top = gamma_max(X / X.std(axis=0), y, drawn.sets, 0.0)
    grid = {"gammas": top * np.geomspace(1, 0.003, 25), "lams": top * np.geomspace(1e-3, 0.3, 6)}
    search, full = (
        MultiresolutionClassifierCV(drawn.sets, **options, **more).fit(X, y) for more in ({}, grid)
    )
    found, best = (log_loss(drawn.test.y, m.predict_proba(drawn.test.X)) for m in (search, full))
    assert found < 1.02 * best
    assert len(search.cv_results_) < 0.6 * len(full.cv_results_)


def test_reweighting_is_judged_on_the_whole_of_a_given_grid():
    drawn = simulate(4, 30, n_train=400, random_state=0)
    grid = {"gammas": [0.2, 0.19, 0.02, 0.01, 0.005, 0.002], "lams": [0.001, 0.003]}
    model = MultiresolutionClassifierCV(drawn.sets, **grid).fit(drawn.train.X, drawn.train.y)
    assert model.n_rounds_ > 0


def test_a_path_that_is_taken_up_again_is_the_same_path(small):
    problem, gammas = make_problem(*small), np.geomspace(0.3, 0.01, 8)
    whole, first = (PathSolver(problem, 0.01, 1e-3, 1000) for _ in range(2))
    expected = [whole.fit(gamma) for gamma in gammas]
    for gamma in gammas[:4]:
        first.fit(gamma)
    progress = pickle.loads(pickle.dumps(first.progress))
    second = PathSolver(problem, 0.01, 1e-3, 1000, progress=progress)
    for fit in expected[4:]:
        resumed = second.fit(fit.gamma)
        assert resumed.n_iter == fit.n_iter
        assert resumed.objective == pytest.approx(fit.objective, rel=1e-10)
