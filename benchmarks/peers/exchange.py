"""The files through which a Python peer gets a problem and returns its path."""

import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy import sparse

FOLDER, TOL = Path(sys.argv[-2]), float(sys.argv[-1])


def read_problem():
    """X by columns, y and the γs. y holds class numbers, or a matrix of responses for squares."""
    n_rows, n_features, _ = np.fromfile(FOLDER / "shape", np.int32)
    X = np.fromfile(FOLDER / "values")
    if (FOLDER / "rows").exists():
        rows, starts = (np.fromfile(FOLDER / name, np.int32) for name in ("rows", "starts"))
        X = sparse.csc_matrix((X, rows, starts), (n_rows, n_features))
    else:
        X = X.reshape((n_rows, n_features), order="F")
    if (FOLDER / "responses").exists():
        y = np.fromfile(FOLDER / "responses").reshape((n_rows, -1), order="F")
    else:
        y = np.fromfile(FOLDER / "y", np.int32)
    return X, y, np.fromfile(FOLDER / "gammas")


@contextmanager
def timed():
    print("ready", flush=True)
    start = time.perf_counter()
    yield
    print(time.perf_counter() - start, flush=True)


def write_path(betas, intercepts):
    """Each beta is p × K."""
    betas = map(sparse.coo_matrix, betas)
    entries = [np.c_[np.full(b.nnz, t), b.row, b.col, b.data] for t, b in enumerate(betas)]
    np.vstack(entries).tofile(FOLDER / "entries")
    np.array(intercepts, np.float64).tofile(FOLDER / "intercepts")
