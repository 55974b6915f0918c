import os

import matplotlib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from toy_cells import LABELS, QUICK, toy_cells

from mrlr_cvx import cells

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)  # fmt: skip
settings.register_profile(
    "thorough", settings.get_profile("seeded"), derandomize=False, max_examples=2000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def pytest_configure():
    """For the workers, which inherit it: idle BLAS threads would spin on each other's cores."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def small():
    """X, y and sets: 60 rows, 8 features, and 5 classes in nested sets."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 8))
    y = (X[:, :4] @ rng.normal(size=(4, 5)) + rng.gumbel(size=(60, 5))).argmax(axis=1)
    return X, y, [[0, 1], [0, 1, 2], [3, 4]]


@pytest.fixture(scope="session")
def model():
    """An annotator of the toy cells."""
    return cells.fit(toy_cells(), LABELS, **QUICK)


@pytest.fixture
def query():
    return toy_cells(100, seed=1)
