"""Variants as a researcher would write them: a cvxpy statement, and numpy code to check."""

import cvxpy as cp
import mrlr_reference
import numpy as np
from scipy.special import softmax

import mrlr_cvx

RIDGE = 0.1


def soft(values, threshold):
    return np.sign(values) * np.maximum(np.abs(values) - threshold, 0)


def shrink(rows, gamma):
    length = np.linalg.norm(rows, axis=-1, keepdims=True)
    return rows * np.maximum(0, 1 - gamma / np.maximum(length, 1e-300))


def sparse_group(nu, sets, gamma, lam):
    return gamma * cp.norm(nu) + lam * cp.norm1(nu)


def sparse_group_prox(eta, sets, gamma, lam):
    return shrink(soft(eta, lam), gamma)


def elastic_net(nu, sets, gamma, lam):
    return gamma * cp.norm1(nu) + lam / 2 * cp.sum_squares(nu)


def elastic_net_prox(eta, sets, gamma, lam):
    return soft(eta, gamma) / (1 + lam)


def with_ridge(X, y, sets, gamma, lam, beta, intercept):
    loss = mrlr_reference.multinomial_loss(X @ beta + cp.outer(np.ones(len(y)), intercept), y)
    penalty = mrlr_reference.multiresolution_penalty(beta, sets, gamma, lam)
    return loss + penalty + RIDGE / 2 * cp.sum_squares(beta)


def fista(X, y, sets, gamma, lam, ridge, prox=mrlr_cvx.prox, offset=0, fit_intercept=True):
    """The multinomial loss for a vector y, and squares for a matrix."""
    Y = y if y.ndim == 2 else np.eye(y.max() + 1)[y]
    mean = X.mean(axis=0) * fit_intercept
    design = np.column_stack([X - mean, np.full(len(X), fit_intercept)])
    step = 1 / (np.linalg.norm(design, 2) ** 2 / len(X) / (1 if y.ndim == 2 else 2) + ridge)
    rows = ahead = np.zeros((design.shape[1], Y.shape[1]))
    age = 0
    for _ in range(50_000):
        Z = design @ ahead + offset
        new = ahead - step * design.T @ ((Z if y.ndim == 2 else softmax(Z, axis=1)) - Y) / len(X)
        new[:-1] = prox(new[:-1] - step * ridge * ahead[:-1], sets, step * gamma, step * lam)
        if np.abs(new - ahead).max() < 1e-8 * step:
            break
        age = 0 if np.sum((ahead - new) * (new - rows)) > 0 else age + 1
        rows, ahead = new, new + age / (age + 3) * (new - rows)
    return new[:-1], new[-1] - mean @ new[:-1]


def ridge_solver(X, y, sets, gamma, lam):
    return fista(X, y, sets, gamma, lam, RIDGE)


def screened(keep):
    def solver(X, y, sets, gamma, lam):
        Y = np.eye(y.max() + 1)[y]
        scores = np.linalg.norm(X.T @ (Y - Y.mean(axis=0)), axis=1)
        weights = np.where(np.argsort(np.argsort(-scores)) < keep, 1, np.inf)
        fit = mrlr_cvx.solve(X, y, sets, gamma, lam, feature_weights=weights, tol=1e-8)
        return fit.beta, fit.intercept

    return solver


def blurred(where):
    """The right answer, with noise of 1e-12 on the entries that `where(beta)` marks."""

    def solver(X, y, sets, gamma, lam):
        fit = mrlr_cvx.solve(X, y, sets, gamma, lam, tol=1e-8)
        noise = 1e-12 * np.random.default_rng(0).normal(size=fit.beta.shape)
        return fit.beta + noise * where(fit.beta), fit.intercept

    return solver
