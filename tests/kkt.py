"""The optimality conditions as a cvxpy problem, apart from both solvers and both certificates."""

import cvxpy as cp
import numpy as np


def distance_to_subdifferential(target, rows, sets, gamma, lam, set_weights, row_weights=None):
    """maxⱼ of the distance from target[j] to the subdifferential of the penalty at rows[j].

    Zeros and ties are read to 1e-10, so a solver that only comes near them fails.
    """
    n_classes = rows.shape[1]
    set_weights = np.broadcast_to(
        1.0 if set_weights is None else set_weights, (len(rows), len(sets))
    )
    row_weights = np.ones(len(rows)) if row_weights is None else row_weights
    norms = [(gamma * row_weights, np.zeros(len(rows), bool), np.eye(n_classes))]
    for members, weights in zip(sets, set_weights.T, strict=True):
        centring = np.zeros((n_classes, n_classes))
        centring[np.ix_(members, members)] = np.eye(len(members)) - 1 / len(members)
        is_forced = np.isinf(weights)
        assert not np.ptp(rows[is_forced][:, members], axis=1).any()
        norms.append((lam * row_weights * np.where(is_forced, 0, weights), is_forced, centring))

    subgradient, constraints = 0, []
    for weights, is_forced, matrix in norms:
        # ∂‖Mβ‖ is M Mβ / ‖Mβ‖, or M times the unit ball where Mβ = 0.
        image = rows @ matrix
        length = np.linalg.norm(image, axis=1, keepdims=True)
        at_kink = length <= 1e-10
        in_ball = cp.Variable(rows.shape)
        constraints.append(cp.norm(in_ball, 2, axis=1) <= 1)
        direction = np.diag(at_kink[:, 0] * 1.0) @ in_ball + image / np.where(
            at_kink, np.inf, length
        )
        subgradient += np.diag(weights) @ direction @ matrix
        if is_forced.any():  # A constraint's multiplier has no bound.
            subgradient += np.diag(is_forced * 1.0) @ cp.Variable(rows.shape) @ matrix
    distance = cp.max(cp.norm(subgradient - target, 2, axis=1))
    return cp.Problem(cp.Minimize(distance), constraints).solve(solver=cp.CLARABEL)
