"""One minimisation: run FISTA on a few rows, certify on all, and add the rows that fail."""

from collections.abc import Callable

import numpy as np

from mrlr_cvx.kernels.alignment import aligned_zeros, padded_width
from mrlr_cvx.solver.certificate import Certificate, Certifier
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.solution import Iteration, Status
from mrlr_cvx.solver.subproblem import Experience, Start, Subproblem

Callback = Callable[[Iteration], object]

# Iterations are cheap if the working set holds under one in this many of X's entries.
_CHEAP = 3.0
# Each run of FISTA aims at least this far below its last residual, and below its estimate.
_MARGIN = 0.7
# The error is taken to be within this factor of FISTA's residual. Its estimate falls slowly.
_WIDEST_RATIO, _SLOWEST_FALL = 100.0, 0.8
# Where a minimiser may not exist, the KKT residual has to be at least this small.
_LOOSEST_KKT = 1e-8


class WorkingSetSolver:
    """`n_iter` counts gradients, over as many minimisations as the caller likes."""

    def __init__(self, problem: Problem, max_iter: int, callback: Callback | None = None) -> None:
        self._problem, self._callback, self.max_iter = problem, callback, max_iter
        self.certifier = Certifier(problem)
        self.n_iter = 0
        self._experience, self._error_per_residual = Experience(), 1.0

    def minimise(
        self, start: Point, gamma: float, tol: float, float32: bool = True
    ) -> tuple[Certificate, Status]:
        """Iterate until the error is at most `tol`. The start's rows are the first working set."""
        features, subproblem = start.features, self._subproblem(start, gamma, float32)
        while True:
            budget = max(1, self.max_iter - self.n_iter)
            self.n_iter += subproblem.run(self._target(subproblem, tol), budget)
            certificate = self.certifier.certify(subproblem.point, gamma, tol)
            error = self.certifier.error(certificate)
            missing = certificate.scores > gamma
            missing[features] = False
            if not missing.any():
                self._learn(error, subproblem.residual)

            if error <= tol:
                return certificate, "converged"
            if self.n_iter >= self.max_iter:
                return certificate, "max_iter"
            if missing.any():
                features = np.union1d(features, np.flatnonzero(missing))
                del subproblem  # Free its columns first.
                subproblem = self._subproblem(certificate.point.widened(features), gamma, float32)
            elif subproblem.at_rounding_error:
                return certificate, "stalled"

    def minimise_if_possible(
        self, start: Point, gamma: float, tol: float, float32: bool = True
    ) -> tuple[Certificate, Status]:
        """`minimise`, also where the objective may fall forever along an unpenalised direction.

        Along such a direction the gradient decays like e^(−margin), so dividing it by 100 moves
        the predictor by over 2. Near a true minimiser nothing moves.
        """
        if self._problem.penalty.is_coercive(gamma):
            return self.minimise(start, gamma, tol, float32)
        tol = min(tol, _LOOSEST_KKT)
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
        subproblem = Subproblem(
            problem.design,
            problem.loss,
            problem.penalty.on(start.features, gamma),
            Start(start, self.certifier.curvature, self._experience, float32),
            units,
        )
        if self._callback is not None:
            subproblem.observer = lambda *seen: self._report(gamma, *seen)
        return subproblem

    def _target(self, subproblem: Subproblem, tol: float) -> float:
        # Where a certificate costs many iterations, up to a further digit is all but free.
        aim = tol * min(max(_CHEAP * subproblem.work / self.certifier.work, 0.1), 1.0)
        return _MARGIN * min(aim / self._error_per_residual, subproblem.residual)

    def _learn(self, error: float, residual: float) -> None:
        """FISTA sees only its residual, so note what error that stood for."""
        if residual > 0:
            ratio = max(error / residual, _SLOWEST_FALL * self._error_per_residual)
            self._error_per_residual = min(max(ratio, 1 / _WIDEST_RATIO), _WIDEST_RATIO)

    def _drift(self, before: Point, after: Point) -> float:
        """The largest change in the predictor."""
        design, features = self._problem.design, np.union1d(before.features, after.features)
        z = aligned_zeros((design.n_padded_rows, padded_width(design.n_outputs, np.float64)))
        design.predict(features, after.on(features) - before.on(features), z)
        return float(np.abs(z[: design.n_rows]).max())

    def _report(self, gamma: float, point: Point, step: float, residual: float) -> None:
        assert self._callback is not None
        point, problem = self._problem.tidied(point), self._problem
        beta = np.zeros((problem.design.n_features, problem.design.n_outputs))
        beta[point.features], intercept = problem.to_users_units(point)
        self._callback(Iteration(gamma, step, residual, beta, intercept))
