"""One minimisation: run FISTA on a few rows, certify on all, and add the rows that fail."""

from collections.abc import Callable

import numpy as np

from mrlr_cvx.arrays import Indices
from mrlr_cvx.solver.certificate import Certificate, Certifier
from mrlr_cvx.solver.continuation import held_rows, joined
from mrlr_cvx.solver.pace import Pace
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.solution import Iteration, Status
from mrlr_cvx.solver.subproblem import Experience, Start, Subproblem

Callback = Callable[[Iteration], object]

# A zero row stays in a working set that shrinks if its score is above this share of γ.
_NEARLY = 0.9
# Where a minimiser may not exist, the KKT residual has to be at least this small.
LOOSEST_KKT = 1e-8


class WorkingSetSolver:
    """`n_iter` counts gradients, over as many minimisations as the caller likes."""

    def __init__(self, problem: Problem, max_iter: int, callback: Callback | None = None) -> None:
        self._problem, self.callback, self.max_iter = problem, callback, max_iter
        self.certifier = Certifier(problem)
        self.n_iter = 0
        may_stretch = problem.penalty.can_stretch and not problem.design.is_tiny
        self.experience, self.pace = Experience(), Pace(self.certifier.work, may_stretch)

    def minimise(
        self, start: Point, gamma: float, tol: float, float32: bool = True
    ) -> tuple[Certificate, Status]:
        """Iterate until the error is at most `tol`. The start's rows are the first working set."""
        first_iter, subproblem = self.n_iter, self._subproblem(start, gamma, float32)
        pace = self.pace
        pace.begin(subproblem)
        while True:
            budget = max(1, min(pace.burst, self.max_iter - self.n_iter))
            self.n_iter += (used := subproblem.run(pace.target(subproblem, tol), budget))
            certificate = self.certifier.certify(subproblem.point, gamma, tol)
            error = self.certifier.error(certificate)
            missing = certificate.scores > gamma
            missing[subproblem.features] = False
            pace.note(self.n_iter - first_iter, None if missing.any() else error, subproblem)

            if error <= tol:
                return certificate, "converged"
            if self.n_iter >= self.max_iter:
                return certificate, "max_iter"
            if used == budget and pace.may_start_afresh(
                subproblem, likely := self._likely(certificate)
            ):
                features = likely
            elif missing.any():
                features = joined(subproblem.features, missing, certificate.scores)
            elif subproblem.at_rounding_error:
                return certificate, "stalled"
            else:
                continue
            del subproblem  # Free its columns first.
            subproblem = self._subproblem(certificate.point.widened(features), gamma, float32)

    def _likely(self, certificate: Certificate) -> Indices:
        """The rows that are not zero, and those that nearly fail."""
        scores, held = certificate.scores, held_rows(certificate, self._problem.penalty)
        return joined(held, scores > _NEARLY * certificate.gamma, scores)

    def minimise_if_possible(
        self, start: Point, gamma: float, tol: float, float32: bool = True
    ) -> tuple[Certificate, Status]:
        """`minimise`, also where the objective may fall forever along an unpenalised direction.

        Along such a direction the gradient decays like e^(−margin), so dividing it by 100 moves
        the predictor by over 2. Near a true minimiser nothing moves.
        """
        if self._problem.penalty.is_coercive(gamma):
            return self.minimise(start, gamma, tol, float32)
        tol = min(tol, LOOSEST_KKT)
        rough, status = self.minimise(start, gamma, 100.0 * tol, float32)
        if status != "converged":
            return rough, status
        start = rough.point.widened(np.union1d(start.features, rough.point.features))
        further = self.certifier.kkt_residual(rough) / 100.0
        certificate, status = self.minimise(start, gamma, further, float32)
        if self._drift(rough.point, certificate.point) > 0.5:
            return certificate, "no_minimiser"
        reached = self.certifier.kkt_residual(certificate) <= tol
        return certificate, "converged" if reached else status

    def _subproblem(self, start: Point, gamma: float, float32: bool) -> Subproblem:
        problem, units = self._problem, np.ones(len(start.rows))
        if problem.penalty.is_coercive(gamma) and len(start.features):
            units[:-1] = problem.penalty.strengths(start.features, gamma)
            units[-1] = units[:-1].min()
        stretch = problem.penalty.stretched if self.pace.stretches else None
        subproblem = Subproblem(
            problem.design,
            problem.loss,
            problem.penalty.on(start.features, gamma),
            Start(start, self.certifier.curvature, self.experience, float32, stretch),
            units,
        )
        if self.callback is not None:
            subproblem.observer = lambda *seen: self.report(gamma, *seen)
        return subproblem

    def _drift(self, before: Point, after: Point) -> float:
        """The largest change in the predictor."""
        design, features = self._problem.design, np.union1d(before.features, after.features)
        z = design.predictor(features, after.on(features) - before.on(features))
        return float(np.abs(z).max())

    def report(self, gamma: float, point: Point, step: float, residual: float) -> None:
        assert self.callback is not None
        point, problem = self._problem.tidied(point), self._problem
        beta = np.zeros((problem.design.n_features, problem.design.n_outputs))
        beta[point.features], intercept = problem.to_users_units(point)
        self.callback(Iteration(gamma, step, residual, beta, intercept))
