"""The route through JSON files, for programs in other languages."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from mrlr_cvx import prox, solve
from mrlr_cvx.cli import main


def test_the_round_trip_through_json(tmp_path, capsys):
    problems, answers = tmp_path / "problems.json", tmp_path / "answers.json"
    assert main(["check", "write", str(problems), "--count", "8"]) == 0
    given = json.loads(problems.read_text())["problems"]

    def grade(answer):
        answers.write_text(json.dumps(list(filter(None, map(answer, given)))))
        return main(["check", "grade", str(problems), str(answers)])

    def transposed(problem):
        beta = np.transpose(problem["answer"].get("beta")).tolist()
        return problem["answer"] | {"id": [problem["id"]], "beta": beta}

    assert grade(lambda problem: problem["answer"] | {"id": problem["id"]}) == 0
    assert grade(transposed) == 1
    assert "beta is transposed" in capsys.readouterr().out
    assert grade(lambda problem: None) == 2
    assert "has no answer to 'prox-0'" in capsys.readouterr().err


def write(folder, options):
    path = folder / "problems.json"
    assert main(["check", "write", str(path), *options.split()]) == 0
    return path


@pytest.fixture(scope="module")
def group_lasso(tmp_path_factory):
    options = "--tasks solve --count 9 --lam-zero --min-class-size 3"
    return write(tmp_path_factory.mktemp("problems"), options)


@pytest.fixture
def grade(tmp_path, capsys):
    def graded(problems, answer, *options):
        given = json.loads(problems.read_text())["problems"]
        answers = [{"id": problem["id"]} | answer(problem) for problem in given]
        (tmp_path / "answers.json").write_text(json.dumps(answers, default=np.ndarray.tolist))
        code = main(["check", "grade", str(problems), str(tmp_path / "answers.json"), *options])
        return code, " ".join(capsys.readouterr().out.split())

    return graded


def fitted(problem, factor=1.0, tol=1e-8, **options):
    options |= {name: problem[name] for name in problem if "weight" in name}
    penalty = problem["sets"], factor * problem["gamma"], problem["lam"]
    if problem["task"] == "prox":
        return {"nu": prox(problem["eta"], *penalty, **options)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fit = solve(problem["X"], problem["y"], *penalty, tol=tol, **options)
    return {"beta": fit.beta, "intercept": fit.intercept}


def test_problems_that_a_group_lasso_can_answer(group_lasso):
    problems = json.loads(group_lasso.read_text())["problems"]
    assert [problem["lam"] for problem in problems] == [0] * 9
    assert min(np.bincount(problem["y"]).min() for problem in problems) >= 3


def nearly(problem):
    beta = np.array(problem["answer"]["beta"])
    return problem["answer"] | {"beta": beta * (1 + 0.003 * np.cos(np.arange(beta.shape[1])))}


def unclaimed(answer):
    return lambda problem: answer(problem) | {"objective": None, "gap": None}


ANSWERS = {
    "fail (not converged) | the worst relative excess": unclaimed(nearly),
    "fail (not converged) | say that they are unfinished": lambda p: (
        fitted(p, max_iter=2) | {"converged": [False]}
    ),
    "fail (wrong) | reported objective differs": lambda p: nearly(p) | {"objective": 0.1},
    "fail (wrong) | other strengths": lambda p: fitted(p, factor=1.01),
    "fail (wrong) | summed over rows": lambda p: fitted(p, factor=1 / len(p["y"])),
    "fail (wrong) | standardize=FALSE": lambda p: fitted(
        p, tol=1e-2, feature_weights=np.std(p["X"], axis=0)
    ),
    "fail (wrong) | too much": lambda p: fitted(p, factor=1e3),
    "fail (wrong) | gap is not a number": lambda p: fitted(p) | {"gap": "small"},
}


@pytest.mark.parametrize("expected", ANSWERS)
def test_unfinished_is_told_from_wrong_at_lam_zero(group_lasso, grade, expected):
    code, report = grade(group_lasso, ANSWERS[expected])
    assert code == 1
    for words in expected.split(" | "):
        assert words in report


def test_tol_loosens_every_limit(group_lasso, grade):
    assert grade(group_lasso, unclaimed(nearly), "--tol", "1e-3")[0] == 0
    assert grade(group_lasso, fitted, "--tol", "-1")[0] == 2


def test_unsupported_answers_are_counted_and_prove_nothing(grade):
    problems = Path(__file__).parent / "problems_version1.json"  # Written by release 0.1.
    assert grade(problems, fitted)[0] == 0

    def only(*names):
        return lambda p: fitted(p) if p["id"] in names else {"unsupported": "no such option"}

    code, report = grade(problems, only("solve-1"))
    assert code == 0
    assert "2 marked unsupported, and not graded: 'solve-0', 'solve-2'" in report
    assert grade(problems, only())[0] == 3


def test_extreme_scales_expose_absolute_cutoffs(tmp_path, grade):
    problems = write(tmp_path, "--count 9 --extreme-scales")
    assert grade(problems, fitted)[0] == 0

    def cut_off(problem):
        return {name: value * (np.abs(value) > 1e-7) for name, value in fitted(problem).items()}

    report = grade(problems, cut_off)[1]
    assert "prox: fail" in report
    assert "solve: fail" in report
