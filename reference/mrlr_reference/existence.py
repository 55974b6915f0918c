"""Whether a multinomial minimiser exists. Conic solvers report "optimal" even when none does."""

import cvxpy as cp
import numpy as np

from mrlr_reference.errors import NoMinimiserError
from mrlr_reference.instance import Instance
from mrlr_reference.losses import Multinomial
from mrlr_reference.objective import forced_ties
from mrlr_reference.penalties import Multiresolution


def require_minimiser(instance: Instance) -> None:
    """Look, by a linear programme, for a direction that costs no penalty, keeps the predictor of
    each row's own class on top, and lowers some other. The loss falls forever along it.

    Squares always have a minimiser, as does any problem with a ridge. An offset changes nothing.
    """
    penalty, v = instance.penalty, instance.penalty.feature_weights
    if not isinstance(instance.loss, Multinomial) or instance.objective is not None:
        return
    only_fused = isinstance(penalty, Multiresolution) and instance.gamma == 0
    free = np.flatnonzero(((v == 0) | only_fused) & (penalty.ridge == 0) & ~penalty.is_excluded)
    if not free.size:
        return
    n, K = instance.Y.shape
    direction, top = cp.Variable((len(free), K)), cp.Variable((n, 1))
    Z = instance.X[:, free] @ direction
    if instance.fit_intercept:
        Z += cp.outer(np.ones(n), cp.Variable(K))
    margins = top @ np.ones((1, K)) - Z
    constraints = [margins >= 0, margins <= (instance.Y == 0).astype(float)]
    # To cost nothing, the direction must be tied on every set that is charged for.
    w = penalty.set_weights[free]
    is_charged = (w > 0) & (instance.lam * v[free, None] > 0)
    constraints += forced_ties(direction, penalty.sets, np.where(is_charged, np.inf, w))
    # Any such direction can be scaled until a margin is 1, so the value is 0 or at least 1.
    if cp.Problem(cp.Maximize(cp.sum(margins)), constraints).solve(solver=cp.SCIPY) > 0.5:
        raise NoMinimiserError(
            "The unpenalised features make classes separable, so no minimiser exists: the loss "
            "falls forever. Use a ridge, or gamma > 0 and positive feature weights."
        )
