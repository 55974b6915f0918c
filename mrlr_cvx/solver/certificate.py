"""The duality gap and the KKT residual of a point, on the full problem and in float64."""

import math
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.alignment import aligned_zeros, padded, padded_width
from mrlr_cvx.losses import probabilities as likelihood
from mrlr_cvx.penalties.multiresolution import Multiresolution, apply_prox
from mrlr_cvx.penalties.zero_rows import penalty_value, score_rows
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.problem import Problem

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
        self._team, self._losses = problem.design.team, problem.losses(np.float64)
        every_feature = np.arange(problem.n_features)
        self._columns = problem.design.select(every_feature, np.float64)
        self.work = self._columns.work
        duals = np.zeros((problem.n_features, problem.fusion.n_duals))
        self._penalty = Multiresolution(0.0, lam, problem.penalty_weights, problem.fusion, duals)
        width = padded_width(problem.n_classes, np.float64)
        self._probabilities = aligned_zeros((problem.design.n_padded_rows, width))
        self._shards = [self._probabilities[shard] for shard in self._team.shards]
        self._residuals = list(map(likelihood.Residual, self._losses, self._shards))
        weights = [loss.weights for loss in self._losses]
        self.curvature = list(map(likelihood.Curvature, weights, self._shards))

    def certify(self, point: Point, gamma: float, cutoff: float, tol: float) -> Certificate:
        """Scores above γ and `cutoff` are exact; the gap is good to a small part of `tol`."""
        point = point.centred().without_zeros()
        rows = padded(point.rows)
        self._problem.design.predict(point.features, point.rows, self._probabilities)
        loss, shift, balanced = self._best_intercept()
        point.rows[-1] += shift

        self._slope = self._columns.correlate(self._residuals)
        penalty = self._penalty._replace(gamma=gamma)
        scores = np.empty(self._problem.n_features)
        s = score_rows(penalty, self._slope, cutoff, 1e-2 * tol * gamma, scores)

        objective = loss + penalty_value(penalty, point.features, rows)
        gap = math.inf
        if balanced and self._problem.penalises_all(gamma):
            lower_bound = self._total(likelihood.dual_value, s)
            gap = max(objective - lower_bound, 0.0) / objective
        return Certificate(point, objective, gap, scores)

    def penalty(self, features: Indices, gamma: float) -> Multiresolution:
        """The penalty of these rows. At an optimum its duals are minus those of the scores."""
        everything = self._penalty
        weights, duals = everything.weights[features], -everything.duals.take(features, axis=0)
        return everything._replace(gamma=gamma, weights=weights, duals=duals)

    def kkt_residual(self, certificate: Certificate, gamma: float) -> float:
        """maxⱼ ‖βⱼ − prox(βⱼ − gⱼ)‖ on standardised columns, for the last certificate."""
        problem, point = self._problem, certificate.point
        may_move = certificate.scores > gamma
        may_move[point.features] = may_move[problem.unpenalised] = True
        features = np.flatnonzero(may_move)
        rows = padded(point.on(features)[:-1])
        moved = rows - self._slope.take(features, axis=0)
        apply_prox(self.penalty(features, gamma), moved)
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
        n_classes = self._problem.n_classes
        loss = self._total(likelihood.exponentiate_predictor)
        factors, shift = np.ones((1, self._probabilities.shape[1])), np.zeros(n_classes)
        inverse_hessian: Floats = np.zeros(0)
        size = math.inf
        for remaining in reversed(range(_MAX_NEWTON_STEPS)):
            sums = self._total(likelihood.tilt, factors)
            slope, loss = sums[0, :n_classes], loss + sums[1].sum()
            balanced = self._problem.is_convex and bool(np.abs(slope).max() <= _BALANCED)
            if balanced or not (remaining and self._problem.is_convex):
                break
            if size > 1e-2:  # After a short step, the last Hessian still serves.
                inverse_hessian = np.linalg.inv(self._intercept_hessian())
            step = inverse_hessian @ -slope
            size = np.abs(step).max()
            step /= max(1.0, 2.0 * size)
            shift += step
            factors[0, :n_classes] = np.exp(step)
        return float(loss - self._problem.shares @ shift), shift, balanced

    def _intercept_hessian(self) -> Floats:
        """Σᵢ wᵢ (diag pᵢ − pᵢpᵢᵀ), made invertible without changing the Newton step."""
        n_classes = self._problem.n_classes
        moments = self._total(likelihood.second_moments, n_classes)
        hessian: Floats = -moments[:, :n_classes]
        hessian.flat[:: n_classes + 1] += moments.sum(axis=1) + 1e-14
        # Adding a constant to every intercept changes nothing: give that direction curvature.
        return hessian + 1.0 / n_classes**2

    def _total(self, function: Callable[..., Any], *shared: Any) -> Any:
        """Σ over the shards of function(loss, probabilities, *shared)."""
        first, *others = self._team.map(function, self._losses, self._shards, *map(repeat, shared))
        return sum(others, first)
