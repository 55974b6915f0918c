import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from mrlr_cvx import simulate
from mrlr_cvx.cli import main
from mrlr_cvx.hierarchy.resolution import is_fused
from mrlr_cvx.solver.path import PathSolver
from mrlr_cvx.studies import competitors, multiresolution, runner


def test_the_truth_scores_perfectly():
    drawn = simulate(4, 30, random_state=0)
    splits = ~is_fused(drawn.beta, drawn.sets)
    truth = competitors.Estimate(drawn.test.probabilities, [drawn.beta], splits)
    found = multiresolution.metrics(drawn, truth)
    del found["error"]
    assert found == {
        "hellinger": 0,
        "kl": 0,
        "tpr": 1,
        "tnr": 1,
        "size": 144,
        "exact": 1,
        "partial": 1,
        "fsr": 0,
        "power": 1,
    }


def test_the_papers_estimator_makes_false_splits_and_the_reweighted_one_few():
    paper, ours = (
        multiresolution.evaluate("nested", 4, 100, 0, 0, method)[0]
        for method in ("mrMLR", "Reweighted")
    )
    assert ours["fsr"] <= 0.1 < 0.7 < paper["fsr"]
    assert ours["power"] > 0.6
    assert ours["hellinger"] < 0.8 * paper["hellinger"]


def test_the_l1_competitor_matches_scikit_learn():
    drawn = simulate(4, 18, n_test=0, random_state=0)
    solver = PathSolver(competitors._l1_problem(competitors._split(drawn)), 0.0, 1e-6, 10_000)
    fit = [solver.fit(gamma) for gamma in solver.gamma_max * np.geomspace(1, 0.07, 50)][-1]
    assert fit.gap <= 1e-6
    X = drawn.train.X / drawn.train.X.std(axis=0)
    expected = LogisticRegression(
        l1_ratio=1, alpha=500 * fit.gamma, solver="saga", tol=1e-6, max_iter=5000
    )
    beta = fit.beta * drawn.train.X.std(axis=0)[:, None]
    assert beta == pytest.approx(expected.fit(X, drawn.train.y).coef_.T, abs=0.02)


def test_a_rerun_does_only_what_is_missing(tmp_path):
    calls = []

    def evaluate(n):
        calls.append(n)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return [{"square": n * n}]

    cells = [{"n": n} for n in range(4)]
    with pytest.raises(KeyboardInterrupt):
        runner.run_cells(evaluate, cells, tmp_path, None)
    assert runner.run_cells(evaluate, cells, tmp_path, None)["square"].tolist() == [0, 1, 4, 9]
    assert calls == [0, 1, 2, 2, 3]


def test_results_do_not_depend_on_the_workers(tmp_path):
    results = []
    for jobs in ("1", "2"):
        options = [
            "--quick",
            "--sets",
            "nested",
            "--methods",
            "Group",
            "Coarse-Approx",
            "--jobs",
            jobs,
        ]
        assert main(["study", "multiresolution", *options, "--out", str(tmp_path / jobs)]) == 0
        results.append(pd.read_csv(tmp_path / jobs / "results.csv").drop(columns="seconds"))
    pd.testing.assert_frame_equal(*results)
    assert np.all(np.diff(results[0].groupby("method")["hellinger"].mean()) < 0)
