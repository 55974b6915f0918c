"""The outer loop: choose a working set, run FISTA on it, and certify on every feature."""

import math

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.solver.certificate import Certificate, Certifier
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.solution import Solution, Status
from mrlr_cvx.solver.subproblem import Experience, Subproblem

# A far smaller γ is approached through rough fits, which keep the working set small.
_LARGEST_DROP, _ROUGH_TOL, _MAX_ROUGH_FITS = 0.4, 3e-2, 12
# A last rough fit, at γ itself, finds the rows that enter before the long run starts.
_SCOUT_TOL = 1e-2
# A gradient row shorter than this, on standardised columns, is rounding error.
_NO_SIGNAL = 1e-14
# Iterations are cheap if the working set holds under one in this many of X's entries.
_CHEAP = 3.0


class PathSolver:
    """Fits one γ after another at a fixed λ, each from the fits before it."""

    def __init__(self, problem: Problem, lam: float, tol: float, max_iter: int) -> None:
        self._problem, self._lam, self.tol, self._max_iter = problem, lam, tol, max_iter
        self._certifier = Certifier(problem, lam)
        self._experience = Experience()
        self._error_per_residual = 1.0
        self._n_iter = 0
        self.gamma_max = math.inf

        point, self.null_status = self._fit_null_model()
        self._null = self._certifier.certify(point, 0.0, 0.0, 0.0)
        scores = self._null.scores
        signal = scores > _NO_SIGNAL / np.maximum(problem.penalty_weights, 1e-200)
        self.gamma_max = float(scores.max(initial=0.0, where=signal))
        self._history = [(self.gamma_max, self._null)]

    def start_from(self, point: Point, gamma: float) -> None:
        """Begin the next fit at `point`, taken to be near the solution at `gamma`."""
        self._history = [(gamma, self._certifier.certify(point, gamma, 0.5 * gamma, self.tol))]

    def fit(self, gamma: float) -> Solution:
        self._n_iter = 0
        if gamma >= self.gamma_max:
            certificate = self._certifier.certify(self._null.point, gamma, gamma, self.tol)
            return self._solution(certificate, gamma, self.null_status)
        for _ in range(_MAX_ROUGH_FITS):
            rough = _LARGEST_DROP * self._history[-1][0]
            if not 0 < gamma < 0.9 * rough or self._n_iter >= self._max_iter // 2:
                break
            self._remember(rough, self._minimise(*self._warm_start(rough), rough, _ROUGH_TOL)[0])
        if self.tol < 0.1 * _SCOUT_TOL and 0 < self._n_iter < self._max_iter // 2:
            self._remember(gamma, self._minimise(*self._warm_start(gamma), gamma, _SCOUT_TOL)[0])
        bounded = self._problem.penalises_all(gamma)
        minimise = self._minimise if bounded else self._minimise_if_possible
        certificate, status = minimise(*self._warm_start(gamma), gamma, self.tol)
        self._remember(gamma, certificate)
        return self._solution(certificate, gamma, status)

    def fit_and_polish(self, gamma: float) -> Solution:
        """`fit`, and on a tiny problem, where it takes a millisecond, up to five more digits.

        Inputs that mean the same, such as a weight of 2 and a repeated row, then give the same fit.
        """
        solution = self.fit(gamma)
        if not (solution.converged and self._problem.design.is_tiny and gamma < self.gamma_max):
            return solution
        point = self._history[-1][1].point
        polished, _ = self._minimise(
            point.features,
            point.rows,
            gamma,
            1e-5 * self.tol,
            min(self._max_iter, self._n_iter + 500),
        )
        better = self._error(polished, gamma) <= self.tol
        return self._solution(polished, gamma, "converged") if better else solution

    def _fit_null_model(self) -> tuple[Point, Status]:
        """The fit at and above γ_max: the intercept and any unpenalised features."""
        point, free = self._problem.intercept_only(), self._problem.unpenalised
        if len(free) == 0:
            return point, "converged"
        certificate, status = self._minimise_if_possible(free, point.on(free), 1e100, 1e-11)
        return certificate.point, status

    def _remember(self, gamma: float, certificate: Certificate) -> None:
        self._history = [self._history[-1], (gamma, certificate)]

    def _warm_start(self, gamma: float) -> tuple[Indices, Floats]:
        """The working set, and the path so far continued in a line against log γ."""
        (earlier_gamma, earlier), (last_gamma, last) = self._history[0], self._history[-1]
        drop, reach = min(max(abs(last_gamma - gamma), 0.02 * gamma), 0.2 * gamma), 0.0
        # The strong rule: a score seldom rises faster than γ falls.
        wanted = last.scores > gamma - drop
        if earlier_gamma > last_gamma > gamma > 0:
            reach = min(1.5, math.log(last_gamma / gamma) / math.log(earlier_gamma / last_gamma))
            # Most scores fall with γ, so take only those whose trend brings them close to it.
            now, before = last.scores / last_gamma, earlier.scores / earlier_gamma
            wanted &= now + reach * (now - before) > 1.0 - 0.25 * drop / gamma
        wanted[last.point.features] = wanted[self._problem.unpenalised] = True
        features = np.flatnonzero(wanted) if gamma > 0 else self._problem.usable
        start = last.point.on(features)
        if reach:
            active = start.any(axis=1, keepdims=True)
            start += reach * active * (start - earlier.point.on(features))
        return features, start

    def _minimise(
        self, features: Indices, start: Floats, gamma: float, tol: float, max_iter: int = 0
    ) -> tuple[Certificate, Status]:
        """Iterate until the error is at most `tol`."""
        max_iter = max_iter or self._max_iter
        subproblem = self._subproblem(features, start, gamma)
        while True:
            # Where a certificate costs many iterations, up to a further digit is all but free.
            aim = tol * min(max(_CHEAP * subproblem.work / self._certifier.work, 0.1), 1.0)
            target = 0.7 * min(aim / self._error_per_residual, subproblem.fista.residual)
            self._n_iter += subproblem.run(target, max(1, max_iter - self._n_iter))
            point = Point(features, subproblem.fista.point)
            certificate = self._certifier.certify(point, gamma, 0.5 * gamma, tol)
            error = self._error(certificate, gamma)
            missing = certificate.scores > gamma
            missing[features] = False
            if not missing.any() and subproblem.fista.residual > 0:
                # FISTA sees only its residual, so learn what error that stands for.
                seen = error / subproblem.fista.residual
                self._error_per_residual = min(max(seen, 0.8 * self._error_per_residual, 1e-2), 1e2)

            if error <= tol:
                return certificate, "converged"
            if self._n_iter >= max_iter:
                return certificate, "max_iter"
            if missing.any():
                features = np.union1d(features, np.flatnonzero(missing))
                del subproblem  # Free its columns first.
                subproblem = self._subproblem(features, certificate.point.on(features), gamma)
            elif subproblem.at_rounding_error:
                return certificate, "stalled"

    def _error(self, certificate: Certificate, gamma: float) -> float:
        """The gap, or where there is none, the KKT residual."""
        if not self._problem.penalises_all(gamma):
            return self._certifier.kkt_residual(certificate, gamma)
        if self._problem.is_convex:
            return certificate.gap
        # Relative to the threshold, it is about as strict as a gap.
        threshold = min(1.0, gamma * float(self._problem.penalty_weights.min()))
        return self._certifier.kkt_residual(certificate, gamma) / threshold

    def _minimise_if_possible(
        self, features: Indices, start: Floats, gamma: float, tol: float
    ) -> tuple[Certificate, Status]:
        """Minimise with unpenalised directions, along which the objective may fall forever.

        Then the gradient decays like e^(−margin), so dividing it by 100 moves a log-probability
        by about 4.6. Near a true minimiser nothing moves.
        """
        tol = min(tol, 1e-8)
        certificate, status = self._minimise(features, start, gamma, 100.0 * tol)
        if status != "converged":
            return certificate, status
        before = self._certifier.log_probabilities()
        further = self._certifier.kkt_residual(certificate, gamma) / 100.0
        features = np.union1d(features, certificate.point.features)
        certificate, status = self._minimise(
            features, certificate.point.on(features), gamma, further
        )
        if np.abs(self._certifier.log_probabilities() - before).max() > 1.0:
            return certificate, "no_minimiser"
        reached = self._certifier.kkt_residual(certificate, gamma) <= tol
        return certificate, "converged" if reached else status

    def _subproblem(self, features: Indices, start: Floats, gamma: float) -> Subproblem:
        problem = self._problem
        penalty = self._certifier.penalty(features, gamma)
        units = np.ones(len(start))
        if problem.penalises_all(gamma) and len(features):
            # The gap is about the largest violation of a row, relative to that row's threshold.
            units = gamma * np.append(penalty.weights, penalty.weights.min())
        float32 = gamma < 0.999 * self.gamma_max  # It could miss a row that has only just entered.
        return Subproblem(
            problem.design, features, problem.losses, self._certifier.curvature,
            penalty, start, units, self._experience, float32,
        )  # fmt: skip

    def _solution(self, certificate: Certificate, gamma: float, status: Status) -> Solution:
        values, intercept = self._problem.to_units_of_x(certificate.point)
        return Solution(
            gamma=gamma,
            lam=self._lam,
            objective=certificate.objective,
            gap=certificate.gap,
            kkt_residual=self._certifier.kkt_residual(certificate, gamma),
            status=status,
            n_iter=self._n_iter,
            n_features=self._problem.n_features,
            support=certificate.point.features,
            support_beta=values,
            intercept=intercept,
        )
