"""When to hand a fit from FISTA to Newton's method: once FISTA has spent what Newton would cost.

So a fit that FISTA finds easy pays nothing, and a hard one pays about twice the least it could.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from mrlr_cvx.solver.certificate import Certificate
from mrlr_cvx.solver.newton import Newton, features_to_try, most_features
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.solution import Status
from mrlr_cvx.solver.working_set import LOOSEST_KKT, WorkingSetSolver

_Run = Callable[[Point, float, float, bool], tuple[Certificate, Status]]

_USUAL_STEPS = 25
# What a Newton step and a gradient cost on the smallest problem, in multiply-adds.
_STEP_OVERHEAD, _GRADIENT_OVERHEAD = 3e6, 6e4
_LEAST_PATIENCE = 1000


class Finisher:
    """It reads the solver's `n_iter` as the gradients that the present fit has taken."""

    def __init__(self, problem: Problem, solver: WorkingSetSolver) -> None:
        self._problem, self._solver = problem, solver
        self._patience: float = _LEAST_PATIENCE

    @property
    def is_due(self) -> bool:
        return self._solver.n_iter >= self._patience

    def minimise(
        self, start: Point, gamma: float, tol: float, float32: bool = True
    ) -> tuple[Certificate, Status]:
        """As the solver's `minimise_if_possible`."""
        solver, run = self._solver, self._solver.minimise_if_possible
        found, status = self._until_due(run, start, gamma, tol, float32)
        is_stuck = self.is_due or status == "stalled"
        if status == "converged" or not is_stuck or solver.n_iter >= solver.max_iter:
            return found, status
        if self._suits(len(found.point.features)):
            aim = tol if self._problem.has_gap(gamma) else min(tol, LOOSEST_KKT)
            finished = Newton(self._problem, solver, gamma, aim, self._limit).minimise(found)
            if finished is not None and solver.certifier.error(finished) <= aim:
                return finished, "converged"
            if finished is not None and finished.gap < found.gap:
                found = finished
        if status != "max_iter" or solver.n_iter >= solver.max_iter:
            return found, status
        last, status = run(found.point.widened(found.movers), gamma, tol, False)
        return last if last.gap <= found.gap else found, status

    def roughly(self, start: Point, gamma: float, tol: float, float32: bool) -> Certificate:
        """The solver's `minimise`, until Newton's turn comes. Newton needs no start."""
        return self._until_due(self._solver.minimise, start, gamma, tol, float32)[0]

    def _until_due(
        self, run: _Run, start: Point, gamma: float, tol: float, float32: bool
    ) -> tuple[Certificate, Status]:
        solver, max_iter = self._solver, self._solver.max_iter
        self._patience = _LEAST_PATIENCE if self._problem.loss.has_dual else math.inf
        while True:
            solver.max_iter = int(min(max_iter, self._patience))
            certificate, status = run(start, gamma, tol, float32)
            solver.max_iter = max_iter
            if status != "max_iter" or solver.n_iter >= max_iter:
                return certificate, status
            self._patience = self._patience_for(len(certificate.point.features))
            if self.is_due:
                return certificate, status
            start = certificate.point.widened(certificate.movers)

    @cached_property
    def _limit(self) -> int:
        """The most features that Newton's method can take, or 0 if it does not know a term."""
        problem, n_outputs = self._problem, self._problem.design.n_outputs
        norms = problem.penalty.norms(np.zeros(0, np.int64), 1.0, n_outputs)
        if norms is None or not (problem.loss.has_dual and len(problem.penalty.usable)):
            return 0
        return most_features(problem, len(norms.members))

    def _suits(self, n_active: int) -> bool:
        return max(min(n_active, self._problem.design.n_rows), 1) <= self._limit

    def _patience_for(self, n_active: int) -> float:
        """How many gradients cost as much as a run of Newton steps, but at most half of all."""
        if not self._suits(n_active):
            return math.inf
        design = self._problem.design
        n_features = features_to_try(self._problem, n_active)
        unknowns = n_features * design.n_outputs
        # Forming the Hessian, its Cholesky factor, and a few passes over it.
        step = unknowns**2 * (design.n_rows / 2 + unknowns / 6 + 300) + _STEP_OVERHEAD
        gradient = 2 * self._solver.certifier.work * n_features / max(design.n_features, 1)
        gradients = _USUAL_STEPS * step / (gradient + _GRADIENT_OVERHEAD)
        return math.floor(min(gradients, self._solver.max_iter / 2))
