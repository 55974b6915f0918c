"""The duality gap and the KKT residual of a point, on the full problem and in float64."""

import math
from typing import NamedTuple

import numpy as np

from mrlr_cvx.engine.arrays import Floats, aligned_zeros, padded
from mrlr_cvx.engine.gradient import correlate
from mrlr_cvx.engine.penalties import apply_prox
from mrlr_cvx.multinomial import likelihood
from mrlr_cvx.multinomial.optimality import penalty_value, score_rows
from mrlr_cvx.multinomial.problem import Point, Problem

# The dual point needs columns of P − Y that sum to zero. This much is rounding error.
_BALANCED = 1e-14
_MAX_NEWTON_STEPS = 100


class Certificate(NamedTuple):
    point: Point  # As given, with the best intercept for its other rows.
    objective: float
    gap: float  # inf with γ = 0, unpenalised features or coarse labels.
    scores: Floats


class Certifier:
    """Keeps the work arrays, and the probabilities and gradient of the last point it judged."""

    def __init__(self, problem: Problem, lam: float) -> None:
        self._problem = problem
        self._loss = problem.loss(np.float64)
        every_feature = np.arange(problem.n_features)
        self._columns = problem.design.select(every_feature, np.float64)
        self._penalty = problem.penalty(every_feature, 0.0, lam)
        width = self._columns.z.shape[1]
        self._probabilities = aligned_zeros((problem.design.n_padded_rows, width))
        self._slope = aligned_zeros((problem.n_features + 1, width))

    def certify(self, point: Point, gamma: float, cutoff: float, tol: float) -> Certificate:
        """Scores above `cutoff` are exact; the gap is good to a small part of `tol`."""
        point = point.without_zeros()
        rows = padded(point.rows)
        self._problem.design.predict(self._columns, point.features, rows, self._probabilities)
        loss, shift, balanced = self._best_intercept()
        point.rows[-1] += shift

        residual = likelihood.Residual(self._loss, self._probabilities)
        correlate(self._columns, residual, self._slope)
        penalty = self._penalty._replace(gamma=gamma)
        scores = np.empty(self._problem.n_features)
        s = score_rows(penalty, self._slope, cutoff, 1e-2 * tol * gamma, scores)

        objective = loss + penalty_value(penalty, point.features, rows)
        gap = math.inf
        if balanced and self._problem.penalises_all(gamma):
            lower_bound = likelihood.dual_value(self._loss, self._probabilities, s)
            gap = max(objective - lower_bound, 0.0) / objective
        return Certificate(point, objective, gap, scores)

    def kkt_residual(self, certificate: Certificate, gamma: float) -> float:
        """maxⱼ ‖βⱼ − prox(βⱼ − gⱼ)‖ on standardised columns, for the last certificate."""
        problem, point = self._problem, certificate.point
        may_move = certificate.scores > gamma
        may_move[point.features] = may_move[problem.unpenalised] = True
        features = np.flatnonzero(may_move)
        rows = padded(point.on(features)[:-1])
        moved = rows - self._slope[features]
        apply_prox(problem.penalty(features, gamma, self._penalty.lam), moved)
        moved -= rows
        in_intercept = self._slope[-1] @ self._slope[-1]
        return math.sqrt(np.einsum("jk,jk->j", moved, moved).max(initial=in_intercept))

    def log_probabilities(self) -> Floats:
        """Those of the last certificate."""
        return np.log(self._probabilities[: self._problem.design.n_rows, : self._problem.n_classes])

    def _best_intercept(self) -> tuple[float, Floats, bool]:
        """Turn the predictor into probabilities, and minimise over the intercept by Newton steps.

        Returns the loss, the intercept's shift, and whether the columns of P − Y now sum to zero.
        """
        P, shares, n_classes = self._probabilities, self._problem.shares, self._problem.n_classes
        shortfall = likelihood.exponentiate_predictor(self._loss, P)
        factors, excess = np.ones((1, P.shape[1])), np.empty((1, P.shape[1]))
        totals, shift = np.ones(len(P)), np.zeros(n_classes)
        inverse_hessian, size, balanced = np.zeros(0), math.inf, False
        likelihood.tilt(self._loss, P, factors, totals, excess)
        for _ in range(_MAX_NEWTON_STEPS if self._problem.is_convex else 0):
            slope = excess[0, :n_classes]
            if balanced := bool(np.abs(slope).max() <= _BALANCED):
                break
            if size > 1e-2:  # After a short step, the last Hessian still serves.
                inverse_hessian = np.linalg.inv(self._intercept_hessian())
            step = inverse_hessian @ -slope
            size = np.abs(step).max()
            step /= max(1.0, 2.0 * size)
            shift += step
            factors[0, :n_classes] = np.exp(step)
            likelihood.tilt(self._loss, P, factors, totals, excess)
        loss = shortfall + np.einsum("i,i", self._loss.weights, np.log(totals)) - shares @ shift
        return float(loss), shift, balanced

    def _intercept_hessian(self) -> Floats:
        """Σᵢ wᵢ (diag pᵢ − pᵢpᵢᵀ), made invertible without changing the Newton step."""
        n_classes = self._problem.n_classes
        moments = np.zeros((n_classes, self._probabilities.shape[1]))
        likelihood.add_second_moments(self._loss, self._probabilities, moments)
        hessian = -moments[:, :n_classes]
        # Adding a constant to every intercept changes nothing: give that direction curvature.
        hessian.flat[:: n_classes + 1] += moments.sum(axis=1) + 1e-14
        return hessian + 1.0 / n_classes**2
