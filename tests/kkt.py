"""The optimality conditions as a cvxpy problem, apart from both solvers and both certificates."""

import cvxpy as cp
import numpy as np


def distance_to_subdifferential(target, rows, sets, gamma, lam, set_weights, row_weights=None):
    """maxⱼ of the distance from target[j] to the subdifferential of the penalty at rows[j].

    Zeros and ties are read to 1e-10, so a solver that only comes near them fails.
    """
    n_classes = rows.shape[1]
    set_weights = np.ones(len(sets)) if set_weights is None else set_weights
    row_weights = np.ones(len(rows)) if row_weights is None else row_weights
    norms = [(gamma, np.eye(n_classes))]
    for members, weight in zip(sets, set_weights, strict=True):
        centring = np.zeros((n_classes, n_classes))
        centring[np.ix_(members, members)] = np.eye(len(members)) - 1 / len(members)
        norms.append((lam * weight, centring))

    subgradient, constraints = 0, []
    for weight, matrix in norms:
        # ∂‖Mβ‖ is M Mβ / ‖Mβ‖, or M times the unit ball where Mβ = 0.
        image = rows @ matrix
        length = np.linalg.norm(image, axis=1, keepdims=True)
        at_kink = length <= 1e-10
        in_ball = cp.Variable(rows.shape)
        constraints.append(cp.norm(in_ball, 2, axis=1) <= 1)
        direction = np.diag(at_kink[:, 0] * 1.0) @ in_ball + image / np.where(
            at_kink, np.inf, length
        )
        subgradient += weight * np.diag(row_weights) @ direction @ matrix
    distance = cp.max(cp.norm(subgradient - target, 2, axis=1))
    return cp.Problem(cp.Minimize(distance), constraints).solve(solver=cp.CLARABEL)
