"""Standard errors, intervals and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime

from mrlr_cvx import NestedMixtureRegression


def two_lines(n_rows, noise):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(2, 3, (n_rows, 3)), columns=["dose", "faint", "useless"])
    return X, rng.choice([1, -1], n_rows, p=[0.7, 0.3]) * X["dose"] + noise(rng, n_rows)


@pytest.mark.parametrize("variances", ["equal", "separate"])
def test_standard_errors_are_the_sandwich_of_numerical_derivatives(variances):
    X, y = two_lines(3000, lambda rng, n: 2 * rng.standard_t(3, n))
    model = NestedMixtureRegression((2,), noise="t", variances=variances, n_starts=2).fit(X, y)
    assert model.support_[0].tolist() == [True, False, False]
    assert model.wild_share_ == [0]

    def by_row(point):
        slopes, intercepts, share, scales = np.split(point, [2, 4, 5])
        means = X[["dose"]].to_numpy() * slopes + intercepts
        densities = stats.t.pdf(y.to_numpy()[:, None], model.degrees_of_freedom_[0], means, scales)
        return np.log(densities @ [share[0], 1 - share[0]])

    scales = np.sqrt(model.variances_[0][: 1 if variances == "equal" else 2])
    point = np.r_[model.coef_[0][:, 0], model.intercept_[0], model.proportions_[0][0], scales]
    hessian = approx_fprime(point, lambda at: approx_fprime(at, by_row, 1e-5).sum(axis=0), 1e-5)
    expected = np.linalg.norm(approx_fprime(point, by_row) @ np.linalg.inv(hessian), axis=0)
    found = np.r_[model.coef_se_[0][:, 0], model.intercept_se_[0], model.proportions_se_[0][0]]
    assert_allclose(found, expected[:5], rtol=0.01)  # Rows of high leverage count a little more.
    assert np.isnan(model.coef_se_[0][:, 1:]).all()


def test_two_levels_of_one_regression_do_not_count_the_rows_twice():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    y = X[:, 0] + rng.normal(size=300)
    one, two = (NestedMixtureRegression(counts).fit(X, y) for counts in [(1,), (1, 1)])
    assert_allclose(two.coef_se_[1], one.coef_se_[0], rtol=1e-4)
    assert one.coef_se_[0].item() == pytest.approx(stats.linregress(X[:, 0], y).stderr, rel=0.15)


def test_effects_that_the_data_cannot_part_have_no_bound():
    X, y = two_lines(200, lambda rng, n: rng.normal(size=n))
    X["again"] = X["faint"]
    model = NestedMixtureRegression((2,), unpenalised=["faint", "again"], n_starts=2).fit(X, y)
    errors = model.intervals().loc["1.1", "std_error"]
    assert errors.index[np.isinf(errors)].tolist() == ["faint", "again"]


@pytest.fixture(scope="module")
def fitted():
    X, y = two_lines(200, lambda rng, n: rng.normal(size=n))
    X.index = y.index = [f"patient {i}" for i in range(200)]
    y += 0.075 * X["faint"]
    return NestedMixtureRegression((2,), n_starts=2).fit(X, y), X, y


def test_intervals(fitted):
    model = fitted[0]
    table = model.intervals(0.9)
    dose = table.loc["1.2", "dose"]
    assert (dose["estimate"], dose["std_error"]) == (model.coef_[0][1, 0], model.coef_se_[0][1, 0])
    expected = stats.norm.interval(0.9, dose["estimate"], dose["std_error"])
    assert_allclose(dose[["low", "high"]], expected)
    shares = table.xs("(proportion)", level="term")
    assert ((shares["low"] < [0.7, 0.3]) & (shares["high"] > [0.7, 0.3])).all()
    assert_allclose(shares["low"], 1 - shares["high"][::-1])
    assert "useless" not in table.index.get_level_values("term")
    with pytest.raises(ValueError, match=r"such as 0\.95"):
        model.intervals(95)


def test_the_bootstrap_tells_sure_from_unsure(fitted):
    model, X, y = fitted
    variables, rows = model.bootstrap(X, y, 12)
    strong = variables["strong"]
    assert 1 == strong["dose"] > strong["faint"] > strong["useless"]
    assert_allclose(variables[["strong", "weak", "absent"]].sum(axis=1), 1)
    assert rows.index.equals(X.index)
    assert (rows["level1"] == 1 + model.assign(X, y)[0]).all()
    is_clear = model.responsibilities(X, y)[0].max(axis=1) > 0.99
    assert rows["stability1"][is_clear].min() == 1
    assert rows["stability1"][~is_clear].min() < 0.8


def test_the_bootstrap_is_the_same_with_workers(fitted):
    model, X, y = fitted
    expected = model.bootstrap(X, y, 3).rows
    with parallel_config(backend="threading", n_jobs=2):
        pd.testing.assert_frame_equal(model.bootstrap(X, y, 3).rows, expected)


def test_the_bootstrap_refuses_other_rows_and_no_resamples(fitted):
    model, X, y = fitted
    with pytest.raises(ValueError, match="rows that the model was fitted to"):
        model.bootstrap(X[:150], y[:150])
    with pytest.raises(ValueError, match="n_resamples must be"):
        model.bootstrap(X, y, 0)
