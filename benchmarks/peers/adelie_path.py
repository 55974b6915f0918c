"""Time adelie on the problem in a folder. It needs numpy 1, so it runs in its own environment."""

import sys
import time
from pathlib import Path

import adelie
import numpy as np
from scipy import sparse

folder, tol = Path(sys.argv[1]), float(sys.argv[2])
y, gammas = np.fromfile(folder / "y", np.int32), np.fromfile(folder / "gammas")
n_rows, n_features, n_classes = np.fromfile(folder / "shape", np.int32)
X = np.fromfile(folder / "values")
if (folder / "rows").exists():
    rows, starts = (np.fromfile(folder / name, np.int32) for name in ("rows", "starts"))
    X = adelie.matrix.sparse(sparse.csc_matrix((X, rows, starts), (n_rows, n_features)))
else:
    X = X.reshape((n_rows, n_features), order="F")

print("ready", flush=True)
start = time.perf_counter()
state = adelie.grpnet(
    X,
    adelie.glm.multinomial(np.eye(n_classes)[y]),
    lmda_path=gammas / n_classes,  # adelie divides its loss by K.
    penalty=np.ones(n_features),
    tol=tol,
    irls_tol=tol,
    max_iters=10**8,
    irls_max_iters=10**6,
    early_exit=False,
    n_threads=1,
    progress_bar=False,
)
print(time.perf_counter() - start, flush=True)

betas = state.betas.tocoo()
entries = [betas.row, betas.col // n_classes, betas.col % n_classes, betas.data]
np.column_stack(entries).tofile(folder / "entries")
np.asarray(state.intercepts, np.float64).tofile(folder / "intercepts")
