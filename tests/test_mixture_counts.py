"""The mixture finds the components that are there, and no others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.metrics import adjusted_rand_score

from mrlr_cvx import NestedMixtureRegression
from mrlr_cvx.mixture import simulate
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.noise import Noise
from mrlr_cvx.mixture.one_regression import KINDS, simulate_one_regression
from mrlr_cvx.mixture.rival import FlexibleLikelihood
from mrlr_cvx.mixture.rows import limits_of, without_copies
from mrlr_cvx.mixture.spread import Curve
from mrlr_cvx.mixture.starts import mirror_split, one_component
from mrlr_cvx.mixture.step import Data

prefers_fewer = pytest.mark.filterwarnings("ignore:The data prefer fewer")
CLIPPED = ("ceiling", "floor", "both-limits", "rating")
CURVED = ("square", "wave", "product", "saturating", "exponential")


def quick(*arguments, **options):
    return NestedMixtureRegression(*arguments, n_starts=5, **options)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in CLIPPED + CURVED])
def test_one_regression_stays_one(kind):
    X, y, coef = simulate_one_regression(kind, 600, 6, 2, random_state=0)
    model = quick().fit(X, y)
    assert model.n_components_ == (1, 1)
    assert_array_equal(model.support_[0], coef != 0)
    assert model.evidence_["preferred"].to_dict() == {1: True, 2: False, 3: False, 4: False}
    assert model.n_copies_ == (1200 if kind == "thrice" else 0)
    assert ("noise varies with" in model.evidence_["remarks"][1]) == kind.startswith("sd-")
    assert "curved" not in model.evidence_["remarks"][1]
    proof = model.certify(X, y)
    assert proof.objective == pytest.approx(model.objective_, abs=1e-10)
    assert proof.residual <= 1e-6


@pytest.mark.parametrize("kind", ["ceiling", "both-limits", "product", "saturating"])
def test_a_limit_or_a_curve_is_named_and_is_no_group(kind):
    model = quick().fit(*simulate_one_regression(kind, 250, 3, 2, random_state=0)[:2])
    assert model.n_components_ == (1, 1)
    assert ("y is curved" if kind in CURVED else "ceiling") in model.evidence_["remarks"][1]


def test_bends_that_only_gain_together_are_no_groups():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    model = quick().fit(X, rng.normal((X[:, 0] + X[:, 1]) ** 2, 0.5))
    assert model.n_components_ == (1, 1)


def test_groups_are_found_in_a_clipped_response():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = rng.normal(rng.choice([-2, 2], 300) * X[:, 0], 0.4).clip(-2, 2)
    assert quick().fit(X, y).n_components_ == (2, 2)


def test_a_limit_is_an_extreme_that_several_rows_have():
    y = np.array([*np.linspace(0, 1, 40), 1, 1, 999])
    assert_array_equal(limits_of(y), y == 1)
    assert_array_equal(limits_of(-y), -1.0 * (y == 1))
    assert not limits_of(np.repeat([1.0, 2, 3, 4, 5], [5, 20, 50, 20, 5])).any()


def test_wide_noise_has_no_groups_and_no_variables():
    model = quick().fit(*simulate_one_regression("gaussian", 60, 150, 0, random_state=0)[:2])
    assert model.n_components_ == (1, 1)
    assert not np.any(model.support_)


@pytest.mark.parametrize("value", [1000, 1e200])
def test_one_wild_response_changes_little(value):
    X, y, _ = simulate_one_regression("gaussian", 200, 5, 2, random_state=0)
    clean = quick((1,)).fit(X, y)
    y[7] = value
    model = quick((1,)).fit(X, y)
    assert_allclose(model.coef_[0], clean.coef_[0], atol=0.02)
    assert_allclose(model.coef_se_[0], clean.coef_se_[0], rtol=0.05)
    assert np.flatnonzero(model.is_wild(X, y)).tolist() == [7]


def test_a_small_group_is_not_taken_for_wild_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 10))
    y = np.where(rng.random(500) < 0.08, -3, 1) * (X[:, 0] + X[:, 1]) + 0.4 * rng.normal(size=500)
    model = quick().fit(X, y)
    assert model.n_components_ == (2, 2)
    assert_allclose(model.coef_[0][:, :2], [[1, 1], [-3, -3]], atol=0.2)


def test_too_many_components_warn_and_none_is_tight():
    X, y, _ = simulate_one_regression("gaussian", 200, 20, random_state=1)
    with pytest.warns(UserWarning, match="prefer fewer components: 1, and not 4"):
        model = NestedMixtureRegression((2, 4)).fit(X, y)
    assert model.n_components_ == (2, 4)
    assert np.sqrt(model.variances_[1].min()) > 0.2


@prefers_fewer
def test_heavy_tails_cannot_close_in_on_the_rows_that_the_lines_pass_through():
    drawn = simulate("few-rows", 0)
    model = NestedMixtureRegression((5,)).fit(drawn.X, drawn.y)
    assert np.sqrt(model.variances_[0].min()) > 0.15


def test_components_that_differ_only_in_variance_have_one_regression():
    X, y, _ = simulate_one_regression("two-sds", 500, 6, 2, random_state=0)
    with pytest.warns(UserWarning, match="differ only in variance"):
        model = quick((2,)).fit(X, y)
    assert_array_equal(*model.coef_[0])
    assert model.n_regressions_ == (1,)
    assert model.component_table()["regression"].tolist() == ["1.1", "1.1"]
    assert_allclose(np.sort(np.sqrt(model.variances_[0])), [0.4, 2.0], rtol=0.2)
    assert model.certify(X, y).residual <= 1e-6


@pytest.mark.parametrize(
    ("options", "has_t_noise", "n_variances"),
    [
        ({}, True, 1),
        ({"noise": "gaussian", "variances": "separate"}, False, 2),
        ({"noise": "gaussian", "variances": "equal"}, False, 1),
        ({"noise": "t", "variances": "separate"}, True, 2),
    ],
)
def test_two_lines_with_heavy_tails(options, has_t_noise, n_variances):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = rng.choice([3, -3], 400, p=[0.6, 0.4]) * X[:, 0] + 0.3 * rng.standard_t(3, 400)
    model = quick((2,), **options).fit(X, y)
    assert_allclose(model.coef_[0][:, 0], [3, -3], atol=0.15)
    assert (model.degrees_of_freedom_[0] < 9) == has_t_noise
    assert len(set(model.variances_[0])) == n_variances
    assert model.certify(X, y).residual <= 1e-6


@prefers_fewer
def test_groups_guide_the_search_for_subgroups_in_few_rows():
    drawn = simulate("few-rows", 44)
    joint, separate = (NestedMixtureRegression(k).fit(drawn.X, drawn.y) for k in [(2, 4), (4,)])
    assert_array_equal(joint.support_[1], drawn.coef[1].any(axis=0))
    assert joint.starts_.query("best and n_components == 4")["kind"].item() == "nested"
    assert joint.shared_[:, drawn.coef[0].any(axis=0)].mean() > 0.9
    with_groups, alone = (
        adjusted_rand_score(drawn.labels[1], model.assign(drawn.X, drawn.y)[-1])
        for model in (joint, separate)
    )
    assert with_groups > alone + 0.05


def test_groups_remain_when_their_subgroups_effects_do_not_quite_cancel():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    slopes = np.column_stack([rng.choice([-4, 4], 1000), rng.choice([-0.6, 1.0], 1000)])
    model = quick().fit(X, (X * slopes).sum(axis=1) + 0.1 * rng.normal(size=1000))
    assert model.n_components_ == (2, 4)


def test_rows_that_are_equal_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(301, 2)).astype(float)
    y = np.round(X[:, 0] + rng.normal(size=301))
    assert len(without_copies(X, y)) == 301
    assert len(without_copies(np.tile(X, (3, 1)), np.tile(y, 3))) == 301
    y, rows = rng.normal(size=301), [*range(301), *[5] * 20]
    assert_array_equal(without_copies(X[rows], y[rows]), range(301))


@pytest.mark.parametrize("limit", [np.inf, 1.0])
def test_the_gradient_of_the_flexible_noise(limit):
    rng = np.random.default_rng(0)
    data = Data(rng.normal(size=(80, 2)), rng.normal(size=80).clip(-limit, limit))
    state = mirror_split(data, one_component(data, Noise(wild_share=0.01)), 1)[1]
    likelihood = FlexibleLikelihood(Setting(data, 1e-4), state, state.residuals(data.X, data.y))
    likelihood.curves = [Curve(0, data.X[:, 0], shape) for shape in ("line", "vee", "bowl", "step")]
    point = rng.uniform(0.1, 0.6, 6 + 2 + 12)
    expected = approx_fprime(point, lambda point: likelihood(point)[0])
    assert_allclose(likelihood(point)[1], expected, atol=1e-5)


def test_a_count_on_the_way_to_those_given_gets_fewer_starts():
    rng, slopes = np.random.default_rng(0), np.arange(-5, 6, 2)
    X = rng.normal(size=(300, 1))
    model = quick((6,)).fit(X, rng.normal(rng.choice(slopes, 300) * X[:, 0], 0.2))
    assert_allclose(np.sort(model.coef_[0][:, 0]), slopes, atol=0.1)
    tried = model.starts_["n_components"].value_counts()
    assert tried[5] < tried[6]
