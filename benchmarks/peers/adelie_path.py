"""Time adelie on the problem in a folder. It needs numpy 1, so it runs in its own environment."""

import adelie
import numpy as np
from exchange import TOL, read_problem, timed, write_path
from scipy import sparse

X, y, gammas = read_problem()
Y = np.ascontiguousarray(y) if y.ndim == 2 else np.eye(y.max() + 1)[y]
family = adelie.glm.multigaussian if y.ndim == 2 else adelie.glm.multinomial
shape = (X.shape[1], Y.shape[1])
X = adelie.matrix.sparse(X) if sparse.issparse(X) else X
with timed():
    state = adelie.grpnet(
        X,
        family(Y),
        lmda_path=gammas / shape[1],  # adelie divides its loss by K.
        penalty=np.ones(shape[0]),
        tol=TOL,
        irls_tol=TOL,
        max_iters=10**8,
        irls_max_iters=10**6,
        early_exit=False,
        n_threads=1,
        progress_bar=False,
    )
write_path((row.reshape(shape) for row in state.betas), state.intercepts)
