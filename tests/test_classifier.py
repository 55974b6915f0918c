import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mrlr_cvx
from mrlr_cvx import Hierarchy, MultiresolutionClassifier, MultiresolutionClassifierCV

NAMES = np.array(["CD4", "CD8", "NK", "cDC", "pDC"])
SETS = {"T": ["CD4", "CD8"], "Lymphoid": ["T", "NK"], "DC": ["cDC", "pDC"]}


@pytest.fixture
def named(small):
    return pd.DataFrame(small[0]).add_prefix("gene"), NAMES[small[1]]


@parametrize_with_checks([MultiresolutionClassifier(), MultiresolutionClassifierCV()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (MultiresolutionClassifier(SETS), {"gamma": [0.03, 5.0]}),
        (MultiresolutionClassifierCV(Hierarchy(SETS), lams=2, cv=2), {"gammas": [5, [5.0]]}),
    ],
)
def test_pipeline_grid_search_and_pickle(named, estimator, grid):
    [(name, values)] = grid.items()
    name = f"{type(estimator).__name__.lower()}__{name}"
    pipeline = make_pipeline(StandardScaler(), estimator)
    search = GridSearchCV(pipeline, {name: values}, cv=2, n_jobs=2, error_score="raise").fit(*named)
    assert search.best_params_ == {name: values[0]}
    copy = pickle.loads(pickle.dumps(search))
    assert_array_equal(copy.predict_proba(named[0]), search.predict_proba(named[0]))


@pytest.mark.parametrize("solver", ["fista", "clarabel", "scs"])
def test_it_standardises_inside_and_reports_in_the_units_of_x(small, solver):
    X, y, sets = small
    expected = mrlr_cvx.solve((X - X.mean(axis=0)) / X.std(axis=0), y, sets, 0.08, 0.04, tol=1e-9)
    raw = np.column_stack([(X + 3) * np.geomspace(1e-6, 1e6, 8), np.full(60, 14.62)])
    model = MultiresolutionClassifier(SETS, 0.08, 0.04, solver=solver).fit(raw, NAMES[y])
    assert_allclose((model.coef_ * raw.std(axis=0)).T[:8], expected.beta, atol=1e-4)
    assert_array_equal(np.flatnonzero(model.support_), expected.support)
    assert model.model_size_ == sum(len(set(row)) for row in expected.support_beta)
    assert model.objective_ == pytest.approx(expected.objective, rel=1e-6)
    assert model.gap_ <= 1e-6


def test_sparse_input_with_a_gene_seen_in_one_cell(small):
    X = np.column_stack([np.maximum(small[0], 0), np.eye(60)[0]])
    dense, thin = (
        MultiresolutionClassifier(small[2], tol=1e-9).fit(layout(X), small[1])
        for layout in (np.asarray, sparse.csc_matrix)
    )
    assert_allclose(thin.predict_proba(sparse.coo_array(X)), dense.predict_proba(X), atol=1e-6)


def test_categories_are_sorted_and_missing_labels_refused(named):
    X, y = named
    y = pd.Series(pd.Categorical(y, ["pDC", "NK", "unused", "CD8", "cDC", "CD4"]))
    model = MultiresolutionClassifier({"odd": ["NK", "unused", "cDC"]}).fit(X, y)
    assert model.classes_.tolist() == NAMES.tolist()
    y[4] = np.nan
    with pytest.raises(ValueError, match="missing, first in row 4"):
        model.fit(X, y)


def test_class_weights_are_row_weights(named):
    X, y = named
    model = MultiresolutionClassifier(SETS)
    balanced = 1 / pd.Series(y).value_counts()[y].to_numpy()
    for class_weight, rows in [({"NK": 3}, 1 + 2 * (y == "NK")), ("balanced", balanced)]:
        expected = model.set_params(class_weight=None).fit(X, y, rows).coef_
        assert_allclose(
            model.set_params(class_weight=class_weight).fit(X, y).coef_, expected, atol=1e-5
        )
    with pytest.raises(ValueError, match="Did you mean 'NK'"):
        model.set_params(class_weight={"nk": 3}).fit(X, y)


def test_reading_a_fit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 4)), columns=["lineage", "T only", "every", "noise"])
    beta = np.array([[1, 1, -1, -1], [1, -1, 0, 0], [1, -1, 1, -1], [0, 0, 0, 0]])
    y = np.array(["CD4", "CD8", "cDC", "pDC"])[
        (X.values @ beta + rng.gumbel(size=(3000, 4))).argmax(1)
    ]
    sets = {"T": ["CD4", "CD8"], "DC": ["cDC", "pDC"]}
    model = MultiresolutionClassifier(sets, 0.02, 0.03).fit(X, y)
    columns = ["resolution", "splits", "fused_in", "n_values"]
    assert {name: tuple(row) for name, row in model.feature_resolution()[columns].iterrows()} == {
        "lineage": ("coarse", (), ("T", "DC"), 2),
        "T only": ("mixed", ("T",), ("DC",), 3),
        "every": ("fine", ("T", "DC"), (), 4),
    }
    assert model.model_size_ == 9
    by_set = model.predict_set_proba(X[5:9])
    assert by_set.index.tolist() == [5, 6, 7, 8]
    assert_allclose(by_set["T"], model.predict_proba(X[5:9])[:, :2].sum(axis=1))
    assert model.set_params(gamma=9.0).fit(X, y).feature_resolution().empty


def test_coarse_labels_are_fitted_scored_and_refined(named):
    X, y = named
    hidden = np.where(np.isin(y, ["CD4", "CD8"]) & (np.arange(60) % 2 == 0), "T", y)
    model, reference = (
        MultiresolutionClassifier(SETS, 0.05, solver=solver).fit(X, hidden)
        for solver in ("fista", "clarabel")
    )
    assert model.classes_.tolist() == NAMES.tolist()
    assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-4)
    assert model.score(X, ["T"] * 60) == np.isin(model.predict(X), ["CD4", "CD8"]).mean()
    assert_array_equal(
        model.refine(X, ["DC"] * 60), NAMES[3 + model.predict_proba(X)[:, 3:].argmax(1)]
    )
    assert_array_equal(model.refine(X, [None] * 60), model.predict(X))


def test_the_screen_keeps_the_features_whose_class_means_differ_most(named):
    X, y = named
    spread = X.groupby(y).transform("mean").var().to_numpy()
    model = MultiresolutionClassifier(SETS, 1e-3, screen=3, screen_by="variance").fit(X, y)
    assert set(np.flatnonzero(model.support_)) == set(np.argsort(spread)[-3:])
    model.set_params(screen_by="share").fit(X * np.geomspace(1e-6, 1e6, 8), y)
    assert set(np.flatnonzero(model.support_)) == set(np.argsort(spread / X.var().to_numpy())[-3:])
