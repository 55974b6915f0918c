"""Each solver of a λ = 0 path behind one call: (tolerance, time limit) to seconds and fits."""

import os
import select
import subprocess
from pathlib import Path

import numpy as np
from scipy import sparse

HERE = Path(__file__).parent
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1")


def write_problem(folder, workload, gammas):
    """Raw arrays, which Python and R both read with no other package. X goes by columns."""
    X = workload.X
    np.int32([*X.shape, workload.n_outputs]).tofile(folder / "shape")
    if workload.loss == "squares":
        workload.y.T.tofile(folder / "responses")
    else:
        np.int32(workload.y).tofile(folder / "y")
    gammas.tofile(folder / "gammas")
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        X.data.tofile(folder / "values")
        np.int32(X.indices).tofile(folder / "rows")
        np.int32(X.indptr).tofile(folder / "starts")
    else:
        X.T.tofile(folder / "values")


def read_fits(folder):
    """(beta, intercept) at each point that the solver reached."""
    _, n_features, n_classes = np.fromfile(folder / "shape", np.int32)
    point, j, k, value = np.fromfile(folder / "entries").reshape(-1, 4).T
    for index, intercept in enumerate(np.fromfile(folder / "intercepts").reshape(-1, n_classes)):
        beta, here = np.zeros((n_features, n_classes)), point == index
        beta[j[here].astype(int), k[here].astype(int)] = value[here]
        yield beta, intercept


def run(command, folder, tol, limit):
    """The solver's own timing of its path, or None if that passes `limit` seconds."""
    with subprocess.Popen(
        [*command, folder, str(tol)], env=os.environ | ONE_THREAD, stdout=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()  # It has loaded the problem.
        if not select.select([process.stdout], [], [], limit)[0]:
            process.kill()
            return None
        seconds = process.stdout.readline()
    if process.returncode:
        raise RuntimeError(f"{command} failed at tolerance {tol}.")
    return float(seconds)
