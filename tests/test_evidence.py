"""The tests of features and splits, and the tables of what they support."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

from mrlr_cvx import MultiresolutionClassifierCV, simulate
from mrlr_cvx.evidence import columns, multiplicity, products
from mrlr_cvx.evidence.adjustment import Adjustment
from mrlr_cvx.evidence.class_means import p_values
from mrlr_cvx.evidence.weighing import weigh
from mrlr_cvx.hierarchy.resolution import is_fused

QUICK = {"gammas": 10, "lams": 3, "cv": 3}
PAIRS = {"left": [0, 1], "right": [2, 3]}


def claims(model, **options):
    splits = model.feature_resolution(**options)["splits"]
    return {(feature, name) for feature, names in splits.items() for name in names}


def two_pairs(n_rows=400, n_features=40, seed=0):
    """Feature 0 tells the pairs apart, and feature 1 splits the left one."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 4
    X = rng.normal(size=(n_rows, n_features))
    X[:, 0] += 3 * (y < 2)
    X[:, 1] += 2 * (y == 0)
    return X, y


def adjusted_for_all(X, y, n_used, features):
    sums = products.Products(X)
    fit = Adjustment(sums, y, n_used).on_all(features)
    return sums.residuals(features, fit.others, fit.slopes), fit.trust


@pytest.mark.parametrize("sizes", [[300, 150, 8, 2], [200, 6], [40, 40, 40]])
@pytest.mark.parametrize("kind", ["normal", "seldom seen", "skewed"])
def test_p_values_are_not_too_small_even_in_the_tail(sizes, kind):
    rng, y = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    shape = (len(y), 4000)
    null = {
        "normal": lambda: rng.normal(size=shape),
        "seldom seen": lambda: np.log1p(rng.poisson(0.02, shape)),
        "skewed": lambda: rng.lognormal(0, 1.5, shape),
    }[kind]()
    markers = 2.0 * (y[:, None] == np.arange(8) % len(sizes)) + rng.normal(size=(len(y), 8))
    adjusted, trust = adjusted_for_all(np.hstack([markers, null]), y, 8, np.arange(8, 4008))
    for p in (p_values(null, y, None), p_values(adjusted, y, None, trust)):
        for level in (0.05, 1e-3):
            assert (p < level).sum() <= stats.binom.ppf(0.999, 4000, level)
        assert kind != "normal" or (p < 0.05).mean() > 0.035


def test_an_adjusted_feature_has_the_p_value_of_the_f_test():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    X = rng.normal(size=(600, 5)) + rng.normal(size=(600, 1)) + np.outer(y, [2, 1, 0.7, 0.6, 0.7])
    adjusted, trust = adjusted_for_all(X, y, 4, np.arange(5))
    found = p_values(adjusted, y, None, trust)
    for j in (2, 3, 4):
        others = np.delete(X[:, :4], j, axis=1) if j < 4 else X[:, :4]
        null, full = (
            np.linalg.lstsq(np.hstack([others, means]), X[:, j])[1][0]
            for means in (np.ones((600, 1)), np.eye(3)[y])
        )
        freedom = 597 - others.shape[1]
        exact = stats.f.sf((null / full - 1) * freedom / 2, 2, freedom)
        assert np.log(found[j]) == pytest.approx(np.log(exact), rel=0.06)


@given(st.integers(1, 6), st.integers(1, 4), st.integers(0, 5), st.integers(0, 2**32))
def test_adjusted_p_values_follow_the_procedures_definition(n_rows, n_columns, untested, seed):
    p = np.random.default_rng(seed).random((n_rows, n_columns)) ** 6
    inside = stats.false_discovery_control(np.vstack([p, np.ones((untested, n_columns))]))[:n_rows]
    adjusted = multiplicity.benjamini_bogomolov(p, n_rows + untested)
    for rate in (0.01, 0.1, 0.4):
        picked = np.atleast_1d(stats.false_discovery_control(inside.min(axis=0))) <= rate
        assert ((adjusted <= rate) == (picked & (inside <= rate * picked.mean()))).all()


def weak_markers(filled):
    """`weigh`'s arguments, for features whose p-values lie all around the levels that count."""
    rng, y = np.random.default_rng(0), np.arange(1500) % 4
    effects = np.geomspace(0.02, 1.0, 60) * rng.normal(size=(4, 60))
    rates = filled * np.exp(effects[y] + 0.3 * rng.normal(size=(1500, 1)))
    X, selected = sparse.csr_array(np.log1p(rng.poisson(rates))), np.arange(0, 60, 2)
    rows = columns.Rows(np.arange(1500), y, None, rng.normal(size=(1500, 2)))
    return X, rows, np.arange(60), selected, effects.T[selected], list(PAIRS.values())


def assert_same_evidence(found, wanted):
    assert ((wanted.matters > 1e-6) & (wanted.matters < 1)).any()
    for name in ("matters", "splits", "splits_given_others"):
        assert_allclose(getattr(found, name), getattr(wanted, name), rtol=1e-7)


def test_the_columns_that_are_passed_over_could_not_have_counted(monkeypatch):
    found, test = weigh(*weak_markers(0.5)), columns.SetTests._test

    def test_all(self, regression, below):
        return test(self, regression._replace(least_p=0 * regression.least_p), 1.0)

    monkeypatch.setattr(columns.SetTests, "_test", test_all)
    assert_same_evidence(found, weigh(*weak_markers(0.5)))


@pytest.mark.parametrize("filled", [0.03, 0.5])
def test_a_large_sparse_matrix_gives_the_evidence_of_an_array(filled, monkeypatch):
    X, *others = weak_markers(filled)
    wanted = weigh(X.toarray(), *others)
    for module in (columns, products):
        monkeypatch.setattr(module, "VALUES_AT_ONCE", 20_000)
    assert_same_evidence(weigh(X, *others), wanted)


def test_holm():
    assert_allclose(multiplicity.holm(np.array([0.03, 0.01, 0.011]), 4), [0.06, 0.04, 0.04])


def test_claims_on_the_papers_simulation_are_true_and_part_of_the_fit():
    drawn = simulate(4, 100, nested=True, n_test=0, random_state=0)
    model = MultiresolutionClassifierCV(drawn.sets, gammas=15).fit(drawn.train.X, drawn.train.y)
    true = {(j, f"set {s}") for j, s in np.argwhere(~is_fused(drawn.beta, drawn.sets)).tolist()}
    made = claims(model)
    assert len(made - true) <= 0.1 * len(made)
    assert len(made & true) >= 0.7 * len(true)
    assert made <= claims(model, raw=True)
    assert all((j, "set 4") in made for j, name in made if name in ("set 0", "set 1"))
    table = model.split_evidence()
    assert len(table) == 5 * model.support_.sum()
    assert set(table.loc[table["supported"], ["feature", "set"]].itertuples(False, None)) == made
    assert claims(model.set_params(false_split_rate=1e-6)) < made


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_no_evidence_is_not_shown_as_the_same(layout):
    X, y = two_pairs()
    model = MultiresolutionClassifierCV(PAIRS, reweight=0, gammas=[0.01], lams=[0], cv=2)
    table = model.fit(layout(X), y).feature_resolution()
    assert table[["resolution", "splits", "undecided", "fused_in"]].T.to_dict("list") == {
        0: ["undecided", (), ("left", "right"), ()],
        1: ["mixed", ("left",), ("right",), ()],
    }
    assert len(model.feature_resolution(raw=True)) > 20
    first = model.split_evidence().iloc[0]
    assert first.drop(["effect", "p_adjusted"]).tolist() == [
        1, "left", (0,), True, "given the others",
    ]  # fmt: skip
    gap = model.coef_[0, 1] - model.coef_[1, 1]
    assert first["effect"] == pytest.approx(gap * X[:, 1].std() / np.sqrt(2))


def test_a_correlate_of_a_true_feature_does_not_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + 0.6 * rng.normal(size=(600, 10))
    y = (3 * X[:, 0] + rng.logistic(size=600) > 0).astype(int)
    model = MultiresolutionClassifierCV(reweight=0, gammas=[0.002], cv=2).fit(X, y)
    assert model.support_.sum() > 4
    assert model.feature_resolution().index.tolist() == [0]


def test_markers_of_one_class_do_not_hide_each_other():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    X = rng.normal(size=(100, 60))
    X[:, :20] += 3 * y[:, None]
    model = MultiresolutionClassifierCV(reweight=0, gammas=[0.002], cv=2).fit(X, y)
    assert len(model.feature_resolution()) >= 0.7 * model.support_[:20].sum() > 7
    assert model.feature_resolution().index.max() < 20


@pytest.mark.parametrize("change", ["a copy", "a wild value", "a large mean", "a constant"])
def test_awkward_columns_keep_their_claims(change):
    X, y = two_pairs(n_features=6)
    if change == "a copy":
        X[:, 2] = X[:, 1]
    elif change == "a wild value":
        X[4, 1] = 300
    elif change == "a large mean":
        X += 1e7
    else:
        X[:, 0] = y < 2
    model = MultiresolutionClassifierCV(PAIRS, **QUICK).fit(X, y)
    assert claims(model) in ({(1, "left")}, {(2, "left")})
    assert 0 in model.feature_resolution().index


def test_a_screen_does_not_make_chance_look_like_evidence():
    X, y = two_pairs(200, 3000)
    model = MultiresolutionClassifierCV(PAIRS, screen=12, reweight=0, gammas=[0.01], lams=[0], cv=2)
    assert model.fit(X, y).support_.sum() == 12
    assert claims(model) == {(1, "left")}


def test_shuffled_labels_give_an_empty_table():
    X, y = two_pairs()
    model = MultiresolutionClassifierCV(PAIRS, gammas=[0.01], lams=[0.001], cv=2, reweight=1)
    model.fit(X, np.random.default_rng(0).permutation(y))
    assert model.support_.any()
    assert model.feature_resolution().empty
    assert not model.split_evidence()["supported"].any()


def test_what_differs_between_donors_is_no_evidence():
    X, y = two_pairs(960, 30)
    donors = np.arange(960) % 24  # Each has one class.
    X[:, 2:] += 0.7 * np.random.default_rng(1).normal(size=(24, 28))[donors]
    model = MultiresolutionClassifierCV(PAIRS, reweight=0, gammas=[0.01], lams=[0], cv=3)
    assert len(claims(model.fit(X, y))) > 10
    assert claims(model.fit(X, y, groups=donors)) == {(1, "left")}
    with pytest.raises(ValueError, match="group of row 5 is missing"):
        model.fit(X, y, groups=pd.Series(donors).mask(np.arange(960) == 5))


def test_what_a_covariate_explains_is_no_evidence():
    X, y = two_pairs()
    depth = 2.0 * (y == 3) + np.random.default_rng(1).normal(size=400)
    X[:, 2] += depth + 3 * (y < 2)  # It matters, so only the test of the split can stop it.
    model = MultiresolutionClassifierCV(PAIRS, **QUICK)
    assert claims(model.fit(X, y)) == {(1, "left"), (2, "right")}
    assert claims(model.fit(sparse.csr_array(X), y, covariates=depth)) == {(1, "left")}


def test_rows_with_a_coarse_label_are_no_evidence_of_a_split():
    X, y = two_pairs()
    labels = np.where((y >= 2) & (X[:, 2] > 0.5), "right", y.astype(str))
    sets = {name: list(map(str, members)) for name, members in PAIRS.items()}
    assert claims(MultiresolutionClassifierCV(sets, **QUICK).fit(X, labels)) == {(1, "left")}


def test_resampling_tells_a_firm_claim_from_a_marginal_one():
    X, y = two_pairs(n_features=8)
    X[:, 2] += 0.55 * (y == 3)
    model = MultiresolutionClassifierCV(PAIRS, resamples=6, **QUICK).fit(X, y)
    frequency = model.split_evidence().set_index(["feature", "set"])["frequency"]
    assert frequency[1, "left"] == model.feature_resolution().loc[0, "frequency"] == 1
    assert frequency[0, "left"] < frequency[2, "right"] < 1
    with pytest.raises(ValueError, match="needs 4 or more"):
        model.fit(X, y, groups=np.arange(400) % 3)


def test_without_a_rate_the_table_is_the_fits_own():
    model = MultiresolutionClassifierCV(PAIRS, false_split_rate=None, **QUICK).fit(*two_pairs())
    assert len(model.feature_resolution()) == model.support_.sum()
    with pytest.raises(ValueError, match="not tested"):
        model.split_evidence()
