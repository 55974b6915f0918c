"""Fitting one γ after another at a fixed λ, each from the fits before it."""

import math
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrlr_cvx.solver.certificate import Certificate
from mrlr_cvx.solver.continuation import next_start
from mrlr_cvx.solver.finish import Finisher
from mrlr_cvx.solver.pace import Pace
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.safeguard import no_worse_than
from mrlr_cvx.solver.solution import Solution, Status
from mrlr_cvx.solver.subproblem import Experience
from mrlr_cvx.solver.working_set import Callback, WorkingSetSolver

# A far smaller γ is approached through rough fits, which keep the working set small.
_LARGEST_DROP, _ROUGH_TOL, _MAX_ROUGH_FITS = 0.4, 0.1, 12
# A last rough fit, at γ itself, finds the rows that enter before the long run starts.
_SCOUT_TOL = 1e-2
# γ_max is read from the null model's gradient, so that model is fitted this closely.
_NULL_TOL = 1e-11
# A gradient row shorter than this, on standardised columns, is rounding error.
_NO_SIGNAL = 1e-14
# Above this share of γ_max, float32 could miss a row that has only just entered.
_JUST_ENTERED = 0.999
_POLISH_FACTOR, _POLISH_GRADIENTS = 1e-5, 500


class Progress(NamedTuple):
    """All that another solver of the same problem needs to go on. It holds nothing of X."""

    null: Certificate
    null_status: Status
    earlier: Certificate
    last: Certificate
    experience: Experience
    pace: Pace


class PathSolver:
    """`gamma_max` is the least γ at which every penalised row is zero, or inf if it is unknown."""

    def __init__(
        self,
        problem: Problem,
        lam: float,
        tol: float,
        max_iter: int,
        callback: Callback | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._problem, self.tol, self._max_iter = problem.at(lam), tol, max_iter
        self._solver = WorkingSetSolver(self._problem, max_iter, callback)
        self._certifier = self._solver.certifier
        self._finisher = Finisher(self._problem, self._solver)
        if progress is None:
            null, self.null_status = self._fit_null_model()
            self._null = self._earlier = self._last = null._replace(gamma=self._largest_score(null))
        else:
            self._null, self.null_status, self._earlier, self._last = progress[:4]
            self._solver.experience = copy(progress.experience)
            self._solver.pace = copy(progress.pace)
            self._certifier.take_curvature(self._last.point)
        self.gamma_max = self._null.gamma

    @property
    def progress(self) -> Progress:
        habits = self._solver.experience, self._solver.pace
        return Progress(self._null, self.null_status, self._earlier, self._last, *habits)

    def start_from(self, point: Point, gamma: float) -> None:
        """Begin the next fit at `point`, taken to be near the solution at `gamma`.

        A point that is worse than the null model is no help, and the fit starts from that.
        """
        with np.errstate(all="ignore"):
            start = self._certifier.certify(point, gamma, self.tol)
        if not start.objective <= self._null.objective:
            start = self._certifier.certify(self._null.point, 0.0, 0.0)._replace(
                gamma=self.gamma_max
            )
        self._earlier = self._last = start
        self._solver.pace.expects_long_run = True

    def fit(self, gamma: float) -> Solution:
        self._solver.n_iter = 0
        self._problem.penalty.check(gamma)
        if gamma >= self.gamma_max:
            null = self._certifier.certify(self._null.point, gamma, self.tol)
            return self._solution(null, "converged" if null.gap <= self.tol else self.null_status)
        start = self._last
        self._approach(gamma)
        certificate, status = self._finisher.minimise(
            self._start(gamma), gamma, self.tol, self._allows_float32(gamma)
        )
        certificate, status = no_worse_than(start, certificate, status, self._certifier, self.tol)
        self._remember(certificate)
        return self._solution(certificate, status)

    def fit_and_polish(self, gamma: float) -> Solution:
        """`fit`, and on a tiny problem, where it takes a millisecond, up to five more digits.

        Inputs that mean the same, such as a weight of 2 and a repeated row, then give the same fit.
        """
        solution, solver = self.fit(gamma), self._solver
        if not (solution.converged and self._problem.design.is_tiny and gamma < self.gamma_max):
            return solution
        solver.max_iter = min(self._max_iter, solver.n_iter + _POLISH_GRADIENTS)
        polished, _ = solver.minimise(self._last.point, gamma, _POLISH_FACTOR * self.tol)
        solver.max_iter = self._max_iter
        is_better = self._certifier.error(polished) <= self.tol
        return self._solution(polished, "converged") if is_better else solution

    def _fit_null_model(self) -> tuple[Certificate, Status]:
        """The fit at and above γ_max: the intercept and any unpenalised features."""
        problem, free = self._problem, self._problem.penalty.unpenalised
        null = self._certifier.certify(problem.intercept_only(), 0.0, 0.0)
        if len(free) == 0 and null.intercept_slope <= _NULL_TOL:
            return null, "converged"
        restricted = replace(problem, penalty=problem.penalty.without_penalised_rows())
        solver = WorkingSetSolver(restricted, self._max_iter)
        solver.certifier.curvature = self._certifier.curvature
        fitted, status = Finisher(restricted, solver).minimise(
            null.point.widened(free), 0.0, _NULL_TOL
        )
        return self._certifier.certify(fitted.point, 0.0, 0.0), status

    def _largest_score(self, null: Certificate) -> float:
        penalty = self._problem.penalty
        if not penalty.is_norm:
            return math.inf
        has_signal = null.scores > _NO_SIGNAL / np.maximum(penalty.weights, 1e-200)
        return float(null.scores.max(initial=0.0, where=has_signal))

    def _approach(self, gamma: float) -> None:
        """Take rough fits down to γ, if it is far below the last one."""
        if math.isinf(self._last.gamma):  # Only the scores at γ itself mean anything.
            self._earlier = self._last = self._certifier.certify(self._last.point, gamma, self.tol)
        for _ in range(_MAX_ROUGH_FITS):
            # The fit follows γ + λ, so a γ that is small beside λ may fall twice as far.
            last, lam = self._last.gamma, self._problem.penalty.lam
            rough = max(_LARGEST_DROP * (last + lam) - lam, _LARGEST_DROP**2 * last)
            if not (0 < gamma < 0.9 * rough and self._has_time_to_spare()):
                break
            self._fit_roughly(rough, _ROUGH_TOL)
        if self.tol < 0.1 * _SCOUT_TOL and self._solver.n_iter and self._has_time_to_spare():
            self._fit_roughly(gamma, _SCOUT_TOL)

    def _has_time_to_spare(self) -> bool:
        return self._solver.n_iter < self._max_iter // 2 and not self._finisher.is_due

    def _fit_roughly(self, gamma: float, tol: float) -> None:
        start = self._start(gamma)
        self._remember(self._finisher.roughly(start, gamma, tol, self._allows_float32(gamma)))

    def _start(self, gamma: float) -> Point:
        return next_start(self._earlier, self._last, gamma, self._problem.penalty)

    def _allows_float32(self, gamma: float) -> bool:
        return gamma < _JUST_ENTERED * self.gamma_max

    def _remember(self, certificate: Certificate) -> None:
        self._earlier, self._last = self._last, certificate

    def _solution(self, certificate: Certificate, status: Status) -> Solution:
        problem = self._problem
        values, intercept = problem.to_users_units(certificate.point)
        return Solution(
            gamma=certificate.gamma,
            lam=problem.penalty.lam,
            objective=certificate.objective * problem.loss.objective_unit,
            gap=certificate.gap,
            kkt_residual=self._certifier.kkt_residual(certificate) * problem.loss.unit,
            status=status,
            n_iter=self._solver.n_iter,
            n_features=problem.design.n_features,
            support=certificate.point.features,
            support_beta=values,
            intercept=intercept,
        )
