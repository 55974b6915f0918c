"""Time mrlr_cvx, or its reference with Clarabel or SCS, on the problem in a folder."""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

solver, folder, tol = sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])
y, gammas = np.fromfile(folder / "y", np.int32), np.fromfile(folder / "gammas")
shape = np.fromfile(folder / "shape", np.int32)[:2]
X = np.fromfile(folder / "values")
if (folder / "rows").exists():
    rows, starts = (np.fromfile(folder / name, np.int32) for name in ("rows", "starts"))
    X = sparse.csc_array((X, rows, starts), shape)
else:
    X = X.reshape(shape, order="F")

if solver == "fista":
    import mrlr_cvx

    mrlr_cvx.solve_path(X, y, [], gammas[::25], 0.0, tol=tol)  # Loads the compiled kernels.
else:
    import mrlr_reference

print("ready", flush=True)
start = time.perf_counter()
if solver == "fista":
    fits = mrlr_cvx.solve_path(X, y, [], gammas, 0.0, tol=tol)
else:
    fits = [mrlr_reference.solve(X, y, [], gamma, 0.0, solver=solver, tol=tol) for gamma in gammas]
print(time.perf_counter() - start, flush=True)

betas = (sparse.coo_array(fit.beta) for fit in fits)
entries = [np.column_stack([np.full(b.nnz, t), b.row, b.col, b.data]) for t, b in enumerate(betas)]
np.vstack(entries).tofile(folder / "entries")
np.array([fit.intercept for fit in fits]).tofile(folder / "intercepts")
