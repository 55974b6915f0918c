"""Folds, mixture starts and study replicates on a cluster of separate processes."""

import os
import signal
import threading
import time

import joblib
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from mrlr_cvx import MultiresolutionClassifierCV, NestedMixtureRegression, mixture, simulate
from mrlr_cvx.studies import multiresolution, runner


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


def n_tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_grid_survives_the_death_of_a_worker(client):
    drawn = simulate(4, 60, n_test=0, random_state=0)
    data, model = (drawn.train.X, drawn.train.y), MultiresolutionClassifierCV(drawn.sets)
    expected = model.fit(*data).cv_results_
    pids, before = list(client.run(os.getpid).values()), n_tasks_done(client)
    fitted, killed = threading.Event(), threading.Event()

    def kill_one_midway():
        while n_tasks_done(client) < before + 3 and not fitted.is_set():
            time.sleep(0.02)
        if not fitted.is_set():
            os.kill(pids[0], signal.SIGKILL)
            killed.set()

    (killer := threading.Thread(target=kill_one_midway)).start()
    try:
        with joblib.parallel_config(backend="dask"):
            model.set_params(n_jobs=-1).fit(*data)
    finally:
        fitted.set()
        killer.join()
    assert killed.is_set()
    pd.testing.assert_frame_equal(model.cv_results_, expected)


def test_mixture_starts_and_replicates(client, tmp_path):
    client.wait_for_workers(2)
    drawn, before = mixture.simulate(random_state=0), n_tasks_done(client)
    model = NestedMixtureRegression((2,), n_starts=4)
    expected = model.fit(drawn.X, drawn.y).coef_[0]
    cells = multiresolution.cells(["disjoint"], [4], [20], ["Group"], 2, 0)
    with joblib.parallel_config(backend="dask"):
        assert_allclose(
            model.set_params(n_jobs=-1).fit(drawn.X, drawn.y).coef_[0], expected, atol=1e-4
        )
        results = runner.run_cells(multiresolution.evaluate, cells, tmp_path, -1)
    assert results["size"].tolist() == [
        multiresolution.evaluate(**cell)[0]["size"] for cell in cells
    ]
    assert n_tasks_done(client) > before + 4
