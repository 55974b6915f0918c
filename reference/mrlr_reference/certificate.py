"""Judge any coefficients by weak duality and by the optimality conditions, with no solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, logsumexp, softmax

from mrlr_reference.checks import Array, Sets, coarse_rows
from mrlr_reference.dual import fusion_value, norms, prox_by_duality, remainder
from mrlr_reference.inputs import make_instance
from mrlr_reference.instance import Instance


@dataclass(frozen=True)
class Certificate:
    """lower_bound ≤ min F ≤ objective, and gap = (objective − lower_bound) / objective.

    With γ = 0, unpenalised features or coarse labels, lower_bound is −inf and gap is inf.
    kkt_residual is maxⱼ ‖βⱼ − prox(βⱼ − gⱼ)‖₂ over the rows and the intercept, on standardised
    columns. It is zero exactly at a minimiser, or with coarse labels, at a stationary point.
    """

    objective: float
    lower_bound: float
    gap: float
    kkt_residual: float


def certify(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    beta: ArrayLike,
    intercept: ArrayLike,
    *,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Certificate:
    """How far `beta` (p × K) and `intercept` (K) are from optimal. X may be sparse and large."""
    instance = make_instance(X, y, sets, gamma, lam, set_weights, feature_weights, sample_weight)
    return certify_instance(instance, *instance.coefficients(beta, intercept))


def certify_instance(instance: Instance, beta: Array, intercept: Array) -> Certificate:
    mean, sd = instance.moments()
    Z = instance.X @ beta + intercept
    objective = objective_value(instance, beta, Z)
    lower_bound = _lower_bound(instance, Z, mean, sd) if instance.has_gap else -np.inf
    bounded = np.isfinite(objective - lower_bound)
    gap = max(objective - lower_bound, 0.0) / objective if bounded else np.inf
    # The EM step's loss touches the loss of coarse labels here, so their gradients agree.
    kkt_residual = _kkt_residual(instance.expectation_step(Z), beta, Z, mean, sd)
    return Certificate(objective, lower_bound, gap, kkt_residual)


def objective_value(instance: Instance, beta: Array, Z: Array) -> float:
    return _loss(instance, Z) + _penalty(instance, beta)


def _loss(instance: Instance, Z: Array) -> float:
    log_P = Z - logsumexp(Z, axis=1, keepdims=True)
    of_set = logsumexp(np.where(instance.Y > 0, log_P, -np.inf), axis=1)
    of_class = (instance.Y * log_P).sum(axis=1)
    return float(-instance.row_weights @ np.where(coarse_rows(instance.Y), of_set, of_class))


def _penalty(instance: Instance, beta: Array) -> float:
    used = beta.any(axis=1)
    if np.isinf(instance.feature_weights[used]).any():
        return np.inf
    fusion = fusion_value(beta[used], instance.sets, instance.set_weights)
    per_row = instance.gamma * norms(beta[used]) + instance.lam * fusion
    return float(instance.feature_weights[used] @ per_row)


def _gradient(instance: Instance, P: Array, mean: Array) -> tuple[Array, Array]:
    """The loss's gradient in beta, with X centred, and in the intercept."""
    R = instance.row_weights[:, None] * (P - instance.Y)
    return instance.X.T @ R - np.outer(mean, R.sum(axis=0)), R.sum(axis=0)


def _kkt_residual(instance: Instance, beta: Array, Z: Array, mean: Array, sd: Array) -> float:
    G, in_intercept = _gradient(instance, softmax(Z, axis=1), mean)
    free = np.isfinite(instance.feature_weights)
    if beta[~free].any():
        return np.inf
    G[sd == 0], sd = 0.0, np.where(sd > 0, sd, 1.0)  # Only its penalty moves a constant column.
    scale, v = sd[free, None], instance.feature_weights[free] / sd[free]
    rows = beta[free] * scale
    stepped = prox_by_duality(
        rows - G[free] / scale, instance.sets, instance.set_weights,
        v * instance.gamma, v * instance.lam,
    )  # fmt: skip
    return float(norms(rows - stepped).max(initial=np.linalg.norm(in_intercept)))


def _lower_bound(instance: Instance, Z: Array, mean: Array, sd: Array) -> float:
    """The mean entropy of T = Y + s (P − Y).

    It is at most min F if the columns of T − Y sum to zero and each row of s·g passes the
    zero-row test, which says that it is within γ of λC.
    """
    penalised = (sd > 0) & np.isfinite(instance.feature_weights)
    v = instance.feature_weights[penalised]
    P = _with_best_intercept(instance, Z)
    if P is None:
        return -np.inf
    G = _gradient(instance, P, mean)[0][penalised] / v[:, None]
    s = _largest_feasible_scale(instance, G)
    return float(instance.row_weights @ entr((1 - s) * instance.Y + s * P).sum(axis=1))


def _largest_feasible_scale(instance: Instance, G: Array) -> float:
    """The distance d(s) from s·gⱼ to λC is convex, and d(0) = 0. Solve d(s) = γ for each row."""
    G = G[norms(G) > instance.gamma]
    s = 1.0
    for _ in range(50):
        rest = remainder(s * G, instance.sets, instance.set_weights, np.full(len(G), instance.lam))
        fails = norms(rest) > instance.gamma
        G, rest, distance = G[fails], rest[fails], norms(rest[fails])
        passing = s * instance.gamma / distance.max(initial=instance.gamma)
        if passing >= s * (1 - 1e-12):
            break
        # Newton's step from above: d′(s) = ⟨rest, gⱼ⟩ / d(s).
        s -= np.max((distance - instance.gamma) * distance / (rest * G).sum(axis=1))
    return float(passing)


def _with_best_intercept(instance: Instance, Z: Array) -> Array | None:
    """The probabilities once Newton's method has made the columns of P − Y sum to zero."""
    w = instance.row_weights
    for _ in range(200):
        P = softmax(Z, axis=1)
        slope = w @ (P - instance.Y)
        if np.abs(slope).max() <= 1e-14:
            return np.asarray(P)
        hessian = np.diag(w @ P + 1e-15) - P.T @ (w[:, None] * P)
        step = np.append(np.linalg.solve(hessian[:-1, :-1], -slope[:-1]), 0.0)
        Z = Z + step / max(1.0, np.ptp(step))
    return None
