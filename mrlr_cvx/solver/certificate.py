"""The duality gap and the KKT residual of a point, on the full problem.

Let R be the loss's gradient in z at the best intercept, and G = XᵀR. For any s, by weak duality,

    min F ≥ −loss*(s R) − penalty*(−s G).

If the tolerance has room for it, G is in float32, and the intercept is only nearly the best. Each
row is then tested against a γ that is lower by the most that these two can change its score.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.blocks import Writer
from mrlr_cvx.kernels.alignment import padded
from mrlr_cvx.penalties.base import Called
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.rounding import rounding_allowance
from mrlr_cvx.solver.slopes import Slopes

# The shares of the tolerance that float32's rounding and an inexact intercept may take.
_ROUNDING_SHARE, _DRIFT_SHARE = 0.4, 0.05
# Under this tolerance, the intercept is the best one up to rounding.
_LOOSE = 1e-4


class Certificate(NamedTuple):
    point: Point  # As given, with the best intercept for its other rows if the loss knows it.
    gamma: float
    objective: float
    gap: float  # inf where there is no bound.
    scores: Floats
    movers: Indices  # The rows that are not zero, or want not to be.
    slope: Floats  # The loss's gradient in those rows.
    intercept_slope: float  # The norm of its gradient in the intercept.


class Certifier:
    """`curvature` is that of the latest point. It only speeds up the next run of FISTA."""

    def __init__(self, problem: Problem) -> None:
        self._problem, design = problem, problem.design
        self._slopes = Slopes(problem)
        self._z = design.blocks.zeros(design.n_outputs)
        self.work = self._slopes.work
        self._least_weight = float(problem.penalty.weights.min())
        self.curvature: Sequence[Writer] | None = None

    def certify(self, point: Point, gamma: float, tol: float) -> Certificate:
        """The gap is good to a small part of `tol`."""
        design, loss, penalty = self._problem.design, self._problem.loss, self._problem.penalty
        point = self._problem.tidied(point)

        design.predict(point.features, point.rows, self._z)
        room = self._room(gamma, tol)
        evaluation = loss.evaluate(self._z, _DRIFT_SHARE * room if tol >= _LOOSE else 0.0)
        point.rows[-1] += evaluation.shift
        self.curvature = evaluation.curvature
        objective = evaluation.value + penalty.value(point.features, padded(point.rows), gamma)

        slope, rounding = self._slopes.within(
            _ROUNDING_SHARE * room, evaluation, point.features, gamma - self._in_scores(room)
        )
        slack = self._in_scores(rounding + evaluation.drift)
        scores, conjugates = penalty.dual_test(slope, gamma - slack, tol)
        in_intercept = math.hypot(*slope[-1].tolist()) if design.has_intercept else 0.0
        gap = math.inf
        if evaluation.dual_value and conjugates:
            excess = objective - max(evaluation.dual_value(s) - value for s, value in conjugates)
            excess = max(excess, 0.0) + rounding_allowance(loss, evaluation, point, in_intercept)
            gap = 0.0 if excess <= 0 else excess / objective if objective else math.inf

        may_move = scores > gamma
        may_move[point.features] = may_move[penalty.unpenalised] = True
        movers = may_move.nonzero()[0]
        return Certificate(
            point, gamma, objective, gap, scores, movers, slope.take(movers, axis=0), in_intercept
        )

    def take_curvature(self, point: Point) -> None:
        self._problem.design.predict(point.features, point.rows, self._z)
        self.curvature = self._problem.loss.evaluate(self._z, math.inf).curvature

    def _room(self, gamma: float, tol: float) -> float:
        """An error in a row of G that would add at most about `tol` to the gap."""
        if not (self._problem.has_gap(gamma) and gamma > 0):
            return 0.0
        return min(tol, 0.1) * min(gamma * self._least_weight, 1.0)

    def _in_scores(self, error: float) -> float:
        """The most that such an error in a row of G changes its score."""
        return error / self._least_weight if error else 0.0

    def kkt_residual(self, certificate: Certificate) -> float:
        """maxⱼ ‖βⱼ − prox(βⱼ − gⱼ)‖, over the rows and the intercept."""
        rows = certificate.point.on(certificate.movers, certificate.slope.shape[1])[:-1]
        moved = rows - certificate.slope
        Called(self._problem.penalty.on(certificate.movers, certificate.gamma)).prox(moved)
        moved -= rows
        return math.sqrt(np.vecdot(moved, moved).max(initial=certificate.intercept_slope**2))

    def error(self, certificate: Certificate) -> float:
        """What a tolerance bounds: the gap, or where there is none, the KKT residual."""
        penalty, gamma = self._problem.penalty, certificate.gamma
        if self._problem.has_gap(gamma):
            return certificate.gap
        if not penalty.is_coercive(gamma):
            return self.kkt_residual(certificate)
        # Relative to the weakest row's strength, it is about as strict as a gap.
        weakest = penalty.strengths(penalty.usable, gamma).min(initial=1.0)
        return self.kkt_residual(certificate) / float(weakest)
