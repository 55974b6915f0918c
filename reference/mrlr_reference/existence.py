"""Whether a minimiser exists. Conic solvers report "optimal" even when none does."""

import cvxpy as cp
import numpy as np

from mrlr_reference.errors import NoMinimiserError
from mrlr_reference.instance import Instance


def require_minimiser(instance: Instance) -> None:
    """Look, by a linear programme, for a direction that costs no penalty, keeps the predictor of
    each row's own class on top, and lowers some other. The loss falls forever along it."""
    v = instance.feature_weights
    free = np.flatnonzero((v == 0) | (instance.gamma == 0))
    if not free.size:
        return
    n, K = instance.Y.shape
    direction, top = cp.Variable((len(free), K)), cp.Variable((n, 1))
    Z = instance.X[:, free] @ direction + cp.outer(np.ones(n), cp.Variable(K))
    margins = top @ np.ones((1, K)) - Z
    constraints = [margins >= 0, margins <= (instance.Y == 0).astype(float)]
    if instance.lam > 0 and (fused := np.flatnonzero(v[free] > 0)).size:
        constraints += [
            direction[fused][:, A[1:]] == direction[fused][:, A[:-1]]
            for A, w in zip(instance.sets, instance.set_weights, strict=True)
            if len(A) > 1 and w > 0
        ]
    # Any such direction can be scaled until a margin is 1, so the value is 0 or at least 1.
    if cp.Problem(cp.Maximize(cp.sum(margins)), constraints).solve(solver=cp.SCIPY) > 0.5:
        raise NoMinimiserError(
            "The unpenalised features make classes separable, so no minimiser exists: the loss "
            "falls forever. Use gamma > 0 and positive feature weights."
        )
