from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from mrlr_cvx import NestedMixtureRegression
from mrlr_cvx.cli import main
from mrlr_cvx.mixture import simulate


@pytest.fixture(scope="module")
def drawn():
    return simulate(random_state=7)


@pytest.fixture(scope="module")
def model(drawn):
    return NestedMixtureRegression().fit(drawn.X, drawn.y)


@pytest.fixture
def lines():
    """y = 3x and y = −3x, and two useless columns."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    return X, np.where(np.arange(120) < 70, 3, -3) * X[:, 0] + 0.3 * rng.normal(size=120)


@pytest.mark.filterwarnings("ignore:In every fit", "ignore:The data prefer fewer")
@parametrize_with_checks([NestedMixtureRegression((1, 2), n_starts=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_defaults_find_both_levels(drawn, model):
    assert model.n_components_ == (2, 4)
    assert model.evidence_["criterion"].idxmin() == 4
    for support, coef in zip(model.support_, drawn.coef, strict=True):
        assert_array_equal(support, coef.any(axis=0))
    possible = adjusted_rand_score(drawn.labels[1], drawn.true_responsibilities.argmax(axis=1))
    assert adjusted_rand_score(drawn.labels[1], model.assign(drawn.X, drawn.y)[1]) > 0.9 * possible
    effects = model.variable_table()["effect"].value_counts().to_dict()
    assert effects == {"strong": 6, "weak": 6, "absent": 108}
    assert sorted(model.parents_[0]) == [0, 0, 1, 1]


def test_every_attribute_comes_from_the_winner(drawn, model):
    proof = model.certify(drawn.X, drawn.y)
    assert proof.objective == pytest.approx(model.objective_, abs=1e-10)
    assert proof.residual <= 1e-6
    means = drawn.X @ model.coef_[1].T + model.intercept_[1]
    joint = model.proportions_[1] * norm.pdf(drawn.y[:, None], means, np.sqrt(model.variances_[1]))
    assert model.score(drawn.X, drawn.y) == pytest.approx(np.log(joint.sum(axis=1)).mean())
    expected = joint / joint.sum(axis=1, keepdims=True)
    assert_allclose(model.responsibilities(drawn.X, drawn.y)[1], expected, atol=1e-12)
    assert_allclose(model.predict(drawn.X), means @ model.proportions_[1])
    assert all((np.diff(level) <= 0).all() for level in model.proportions_)
    assert model.starts_.query("best")["n_components"].sort_values().tolist() == [*range(1, 7)]


def test_other_units_and_workers_give_the_same_partition(drawn, model):
    X, y = (drawn.X + 5) * np.geomspace(1e-4, 1e4, 120), 1e3 * drawn.y - 40
    other = NestedMixtureRegression(n_jobs=2).fit(X, y)
    for found, expected in zip(
        other.responsibilities(X, y), model.responsibilities(drawn.X, drawn.y), strict=True
    ):
        assert_allclose(found, expected, atol=1e-3)


def test_mdsp_shares_strong_effects_exactly(drawn):
    model = NestedMixtureRegression((2, 4), mdsp=True).fit(drawn.X, drawn.y)
    assert model.shared_[:, drawn.coef[0].any(axis=0)].mean() > 0.8
    assert not model.shared_[:, ~drawn.coef[0].any(axis=0)].any()
    assert model.certify(drawn.X, drawn.y).residual <= 1e-6


def test_three_levels():
    rng = np.random.default_rng(0)
    X, signs = rng.normal(size=(1500, 8)), np.resize(list(product([-1, 1], repeat=3)), (1500, 3))
    y = (X[:, :3] * signs) @ [8.0, 2.0, 0.5] + 0.05 * rng.normal(size=1500)
    model = NestedMixtureRegression((2, 4, 8)).fit(X, y)
    assert [np.flatnonzero(support).tolist() for support in model.support_] == [
        [0],
        [0, 1],
        [0, 1, 2],
    ]


@pytest.mark.parametrize(
    "options",
    [{"penalty": "scad"}, {"penalty": "lasso", "grouped": False}, {"criterion": "held_out"}],
)
def test_two_lines_that_cancel(lines, options):
    model = NestedMixtureRegression((2,), **options).fit(*lines)
    assert_allclose(model.coef_[0][:, 0], [3, -3], atol=0.2)
    assert model.score(*lines) > NestedMixtureRegression((1,)).fit(*lines).score(*lines) + 1
    assert model.certify(*lines).residual <= 1e-6


def test_the_whole_em_through_clarabel(lines):
    options = {"n_starts": 1, "lams": (0.5, 0.4), "concavity": 1.0, "mdsp": 0.1}
    fast, slow = (
        NestedMixtureRegression((1, 2), solver=solver, **options).fit(*lines)
        for solver in ("fista", "clarabel")
    )
    assert slow.objective_ == pytest.approx(fast.objective_, abs=1e-8)
    assert_allclose(slow.coef_[1], fast.coef_[1], atol=1e-4)
    assert_array_equal(slow.support_, fast.support_)


@pytest.mark.parametrize("criterion", ["bic", "held_out"])
def test_the_number_of_components_is_chosen(lines, criterion):
    model = NestedMixtureRegression((range(1, 4),), criterion=criterion)
    assert model.fit(*lines).n_components_ == (2,)
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 20))
    assert model.fit(X, X[:, :3].sum(axis=1) + rng.normal(size=400)).n_components_ == (1,)


def test_both_levels_are_chosen(drawn):
    model = NestedMixtureRegression((range(1, 4), range(2, 6))).fit(drawn.X, drawn.y)
    assert model.n_components_ == (2, 4)


@pytest.mark.filterwarnings("ignore:The data prefer fewer")
def test_a_line_and_two_outliers():
    x = np.linspace(0, 1, 20)
    y = 2 * x + np.where(np.isin(np.arange(20), [4, 15]), 3.0, 0.0)
    with pytest.warns(UserWarning, match="hardly more rows than coefficients"):
        model = NestedMixtureRegression((2,), noise="gaussian", variances="separate").fit(
            x[:, None], y
        )
    assert model.variances_[0].min() == pytest.approx(1e-4 * y.var())
    assert model.coef_[0].shape == (2, 1)
    assert np.isfinite(model.objective_)


@pytest.mark.filterwarnings("ignore:The data prefer fewer")
def test_a_collapsed_start_cannot_win():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 100))
    model = NestedMixtureRegression((2,)).fit(X, 3 * X[:, 0] + rng.normal(size=40))
    assert model.starts_["collapsed"].any()
    assert not model.starts_.query("best")["collapsed"].any()


def test_falling_short_warns(drawn):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert not NestedMixtureRegression((2,), max_iter=1).fit(drawn.X, drawn.y).converged_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": (4, 2)}, "coarsest level to the finest"),
        ({"n_components": (0,)}, "positive count"),
        ({"n_components": range(1, 4)}, "with the comma"),
        ({"n_components": (500,)}, "limits"),
        ({"n_components": (2,), "mdsp": True}, "two levels"),
        ({"lams": [0.1]}, "one for each of 2 levels"),
        ({"lams": [-1, 0.1]}, "non-negative"),
        ({"n_components": "best"}, "'auto', or a count"),
        ({"noise": "normal"}, "'gaussian'"),
        ({"mdsp": "yes"}, "mdsp must be"),
        ({"penalty": "ridge"}, "one of 'mcp'"),
    ],
)
def test_bad_parameters(lines, options, message):
    with pytest.raises(ValueError, match=message):
        NestedMixtureRegression(**options).fit(*lines)


def test_constant_y(lines):
    with pytest.raises(ValueError, match="y is constant"):
        NestedMixtureRegression().fit(lines[0], np.full(120, 14.62))


def test_the_command_writes_its_tables(lines, tmp_path):
    table = pd.DataFrame(lines[0], columns=["=dose", "age", "weight"]).assign(Response=lines[1])
    table.to_csv(tmp_path / "in.csv", sep=";", decimal=",", index=False)
    arguments = ["--response", "response", "--components", "1-3", "--out", str(tmp_path / "out")]
    assert main(["mixture", str(tmp_path / "in.csv"), *arguments]) == 0
    variables = pd.read_csv(tmp_path / "out" / "variables.csv", index_col=0)
    assert variables["effect"].to_dict() == {
        "'=dose": "strong",
        "age": "absent",
        "weight": "absent",
    }
    assert (pd.read_csv(tmp_path / "out" / "rows.csv")["level1"][:70] == 1).mean() > 0.9


def test_a_column_of_ones(lines):
    X = np.column_stack([np.ones(120), lines[0][:, 0]])
    model = NestedMixtureRegression((2,)).fit(X, lines[1])
    assert_allclose(model.coef_[0], [[0, 3], [0, -3]], atol=0.2)
    assert model.support_[0].tolist() == [False, True]


@pytest.mark.parametrize(("variances", "n_variances"), [("separate", 2), ("auto", 1)])
def test_bic_counts_each_parameter(lines, variances, n_variances):
    model = NestedMixtureRegression((2,), variances=variances).fit(*lines)
    assert model.support_[0].tolist() == [True, False, False]
    # Two slopes, two intercepts, the variances and one free proportion; and one variable of three.
    complexity = (5 + n_variances) * np.log(120) + np.log(3)
    assert model.bic_ == pytest.approx(complexity - 2 * 120 * model.score(*lines))
