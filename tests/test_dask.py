"""Folds, mixture starts and study replicates on a cluster of separate processes."""

import operator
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
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.models.parts import Training
from mrlr_cvx.parallel import task_stream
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


def plugins(client):
    return client.run(lambda dask_worker: sorted(dask_worker.plugins))


@pytest.mark.parametrize("holder", [Training, Setting])
def test_the_data_leaves_once_and_is_cleared_afterwards(client, monkeypatch, holder):
    client.wait_for_workers(2)
    departures, before, n_before = [], plugins(client), n_tasks_done(client)
    monkeypatch.setattr(
        holder, "__getstate__", lambda self: departures.append(1) or vars(self), raising=False
    )
    if holder is Training:
        drawn = simulate(4, 30, n_test=0, random_state=0)
        model = MultiresolutionClassifierCV(drawn.sets, gammas=5, store_cv_proba=True)
        drawn = drawn.train
    else:
        drawn, model = mixture.simulate(random_state=0), NestedMixtureRegression((2,), n_starts=4)
    with joblib.parallel_config(backend="dask"):
        model.set_params(n_jobs=-1).fit(drawn.X, drawn.y)
    assert n_tasks_done(client) > n_before + 2
    assert len(departures) == 1
    assert plugins(client) == before


def test_the_data_outlives_every_worker_that_had_it(client):
    data = list(range(1000))
    with joblib.parallel_config(backend="dask"), task_stream(-1, "", False) as stream:
        assert list(stream(operator.getitem, data, [(1,), (2,)])) == [1, 2]
        old, deadline = set(client.nthreads()), time.monotonic() + 60
        for pid in client.run(os.getpid).values():
            os.kill(pid, signal.SIGKILL)
        while len(set(client.nthreads()) - old) < 2:  # Their nannies start new ones.
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert list(stream(operator.getitem, data, [(3,), (4,)])) == [3, 4]


def test_a_cluster_of_one_thread():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        Client(n_workers=1, **options),
        joblib.parallel_config(backend="dask"),
        task_stream(-1, "", False) as stream,
    ):
        assert list(stream(operator.getitem, [5, 6], [(1,), (0,)])) == [6, 5]
