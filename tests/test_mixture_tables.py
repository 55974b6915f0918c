"""Tables with text, and covariates that are left unpenalised, in Python and in the command."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mrlr_cvx import NestedMixtureRegression
from mrlr_cvx.cli import main
from mrlr_cvx.mixture.encoding import Encoding


@pytest.fixture(scope="module")
def table():
    """Two lines in `dose`. Of the sites, only skin has an effect."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "dose": rng.normal(size=240),
            "site": rng.choice(["lung", "bone", "skin", "=gut"], 240, p=[0.4, 0.2, 0.2, 0.2]),
            "age": rng.normal(50, 10, 240),
            "ward": pd.Categorical(rng.integers(4, size=240)),
        }
    )
    slopes = rng.choice([3, -3], 240, p=[0.6, 0.4])
    return X, slopes * X["dose"] + 2 * (X["site"] == "skin") + 0.3 * rng.normal(size=240)


def quick(**options):
    return NestedMixtureRegression((2,), n_starts=2, **options)


@pytest.fixture(scope="module")
def model(table):
    return quick().fit(*table)


def test_indicators_enter_and_leave_together(table, model):
    variables = model.variable_table()
    selected = variables.index[variables["effect"] == "strong"]
    assert selected.tolist() == ["dose", "site==gut", "site=bone", "site=skin"]
    assert variables.index.str.startswith("ward=").sum() == 3
    assert_allclose(variables["coef_1.1"][selected], [3, 0, 0, 2], atol=0.2)
    proof = model.certify(*table)
    assert proof.objective == pytest.approx(model.objective_, abs=1e-10)
    assert proof.residual <= 1e-6


def test_new_rows_are_coded_as_the_training_rows_were(table, model):
    X = table[0]
    rows = (X["site"] == "skin").to_numpy()
    assert_allclose(model.predict(X[rows].astype({"ward": float})), model.predict(X)[rows])
    with pytest.raises(ValueError, match="'site' has 'liver', which the model was not fitted to"):
        model.predict(X.assign(site="liver"))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X.drop(columns="age"))


def test_spellings_that_look_the_same_are_one_value():
    values = ["Zürich west", "Zu\u0308rich west", "Zürich\u00a0west ", "Bern", "Bern"]
    assert Encoding(pd.DataFrame({"site": values})).values == {0: ["Zürich west", "Bern"]}


def test_indicators_through_clarabel(table):
    X, y = table[0][["dose", "site"]][:80], table[1][:80]
    fast, slow = (
        NestedMixtureRegression((1,), penalty="lasso", lams=[0.02], solver=solver).fit(X, y)
        for solver in ("fista", "clarabel")
    )
    assert fast.support_[0].all()
    assert_allclose(slow.coef_[0], fast.coef_[0], atol=1e-4)


@pytest.mark.parametrize("unpenalised", [["age", "ward"], [2, -1]])
def test_unpenalised_covariates_stay(table, unpenalised):
    model = quick(unpenalised=unpenalised, lams=[100.0]).fit(*table)
    effects = model.variable_table()["effect"]
    assert effects.value_counts().to_dict() == {"unpenalised": 4, "absent": 4}
    assert effects["age"] == "unpenalised"
    assert model.certify(*table).residual <= 1e-6


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"note {i}" for i in range(240)], "'extra' has 240 different values"),
        (["a", "b", None] * 80, "Row 2 has no value in the column 'extra'"),
        (["1.5", "2.5", "3.5", "4,5x"] * 60, "Row 3 has '4,5x' in the column 'extra'"),
        (pd.date_range("2020", periods=240), "neither numbers nor text"),
    ],
)
def test_columns_that_are_refused(table, column, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(table[0].assign(extra=column), table[1])


@pytest.mark.parametrize(("given", "message"), [("aeg", "Did you mean 'age'"), ([4], "0 to 3")])
def test_an_unpenalised_column_that_is_not_there(table, given, message):
    with pytest.raises(ValueError, match=message):
        quick(unpenalised=given).fit(*table)


def test_the_command_with_text_codes_and_a_bootstrap(table, tmp_path, capsys):
    data = table[0].assign(y=table[1], patient_id=[f"p{i}" for i in range(240)])
    data.loc[5, "y"] = 9999
    data.to_csv(tmp_path / "in.csv", index=False)
    options = "--response y --categorical ward --unpenalised age --bootstrap 2"
    assert (
        main(["mixture", str(tmp_path / "in.csv"), *options.split(), "--out", str(tmp_path)]) == 0
    )
    variables, rows, evidence, intervals = (
        pd.read_csv(tmp_path / f"{name}.csv", index_col=0)
        for name in ("variables", "rows", "evidence", "intervals")
    )
    effects = variables["effect"][["site=skin", "age", "ward=0"]]
    assert effects.tolist() == ["strong", "unpenalised", "absent"]
    assert variables["strong"]["site=skin"] == 1
    assert rows.index[rows["wild"]].tolist() == [6]
    assert rows["stability1"].mean() > 0.9
    assert evidence["preferred"].idxmax() == 2
    assert (intervals["term"] == "dose").sum() == 4
    assert "marked as wild" in capsys.readouterr().out
