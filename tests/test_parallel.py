"""joblib's backends and settings, and what may be sent to a worker."""

import operator
import pickle
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from mrlr_cvx import (
    MultiresolutionClassifier,
    MultiresolutionClassifierCV,
    NestedMixtureRegression,
    problems,
)
from mrlr_cvx.inputs import count_threads
from mrlr_cvx.parallel import task_stream


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_what_is_laid_out_for_one_processor_cannot_be_pickled(small, layout):
    whole = problems.make_problem(layout(small[0]), *small[1:])
    smooth = whole.loss.smooth(whole.design.select(np.arange(8), np.float64), np.zeros((9, 16)))
    for packed in (whole, whole.design, whole.design.team, smooth.X.matrix, smooth.loss):
        with pytest.raises(TypeError, match="laid out for this processor"):
            pickle.dumps(packed)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_multiprocessing_backend(small):
    X, y, sets = small
    tuned = MultiresolutionClassifierCV(sets, gammas=4, lams=[0.01], cv=2, store_cv_proba=True)
    mixture = NestedMixtureRegression((2,), n_starts=2)
    response = X[:, 0] * np.resize([3, -3], 60) + 0.3 * X[::-1, 1]
    results, coef = tuned.fit(X, y).cv_results_, mixture.fit(X, response).coef_
    # With max_nbytes=0, the workers get read-only memory maps, as they do of large data.
    with joblib.parallel_config("multiprocessing", n_jobs=2, max_nbytes=0):
        pd.testing.assert_frame_equal(tuned.fit(X, y).cv_results_, results)
        assert_allclose(mixture.fit(X, response).coef_, coef, atol=1e-6)


def test_tasks_heed_the_configured_number_of_jobs():
    both = threading.Barrier(2, timeout=30)
    with joblib.parallel_config(n_jobs=2):
        with task_stream(None, "", False) as stream:
            assert sorted(stream(threading.Barrier.wait, both, [(), ()])) == [0, 1]
        with task_stream(1, "", False) as stream:
            assert set(stream(operator.call, threading.get_ident, [(), ()])) == {
                threading.get_ident()
            }


def test_one_fit_heeds_it_and_the_fits_inside_folds_do_not(small, monkeypatch):
    X, y, sets = small
    counts = []
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(problems, "count_threads", lambda n: counts.append(count_threads(n)) or 1)
    with joblib.parallel_config(n_jobs=3):
        MultiresolutionClassifier(sets).fit(X, y)
        MultiresolutionClassifierCV(sets, gammas=[0.1], lams=[0], cv=2, reweight=0, n_jobs=1).fit(
            X, y
        )
    MultiresolutionClassifier(sets).fit(X, y)
    assert counts == [3, 1, 1, 1, 1]
