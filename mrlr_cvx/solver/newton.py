"""One minimisation by Newton steps: choose features, find zeros and ties, and settle on them."""

import math
import sys
from collections.abc import Iterator

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.solver.certificate import Certificate
from mrlr_cvx.solver.dual_bound import DualBound, certify_with, dual_bound
from mrlr_cvx.solver.interior_point import InteriorPoint
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.working_set import WorkingSetSolver

_MOST_STEPS, _MOST_SETTLING_STEPS = 250, 8
# Relative gaps: at which to look for missing features, and to read the pattern.
_ROUGH, _LOOSEST_PATTERN = 1e-3, 1e-8
# The pattern is read from two points whose gaps are at least this far apart.
_APART = 30.0
# Each step may lower μ by this factor: faster on the pattern, where the problem is smooth.
_FALL, _SETTLING_FALL = 0.1, 0.01
# It has settled at this relative gap, and is still if a step moves it by this share.
_SETTLED, _STILL = 1e-13, 1e-8
# Features join if their scores are above this share of γ, and the set grows at most this much.
_NEAR, _FASTEST_GROWTH = 0.8, 3
# Up to this many unknowns, a step costs about the same however few there are.
_FEW_UNKNOWNS = 120
# These bound the memory: three square matrices of the unknowns, and any other array.
_MOST_UNKNOWNS, _MOST_ENTRIES = 4200, 2**24


def most_features(problem: Problem, n_norms: int) -> int:
    n_rows, n_outputs = problem.design.n_rows, problem.design.n_outputs
    largest = max(n_rows, n_norms * n_outputs**2)
    return min(_MOST_UNKNOWNS // n_outputs - 1, _MOST_ENTRIES // largest)


def features_to_try(problem: Problem, n_active: int) -> int:
    """With room to spare, since a feature that joins later means starting again."""
    n_usable, design = len(problem.penalty.usable), problem.design
    wanted = max(2 * min(n_active, design.n_rows), _FEW_UNKNOWNS // design.n_outputs, 2)
    return n_usable if 3 * wanted > 2 * n_usable else wanted


class Newton:
    """Each step takes one gradient, so it counts in the solver's `n_iter` and is reported."""

    def __init__(
        self, problem: Problem, solver: WorkingSetSolver, gamma: float, tol: float, limit: int
    ) -> None:
        self._problem, self._solver, self._gamma, self._tol = problem, solver, gamma, tol
        self._limit = limit  # Of features.
        self._found: list[Certificate] = []

    def minimise(self, last: Certificate) -> Certificate | None:
        """The best that it finds, if anything. `last` only suggests features."""
        self._ceiling = last.objective  # The first steps can be far above it.
        point, priorities = last.point, last.scores.copy()
        priorities[point.features] = priorities.max() + np.abs(point.rows[:-1]).sum(axis=1)
        n_active = len(point.features) if self._gamma > 0 else len(priorities)
        features = self._foremost(priorities, features_to_try(self._problem, n_active))
        with np.errstate(all="ignore"):  # A step that is not finite ends the run.
            while (scores := self._minimise_on(features)) is not None:
                if len(features) == self._limit:
                    break
                scores[features] = math.inf
                n_near = int(np.count_nonzero(scores > _NEAR * self._gamma))
                features = self._foremost(scores, min(n_near, _FASTEST_GROWTH * len(features)))
        return min(self._found, key=self._solver.certifier.error, default=None)

    def _foremost(self, priorities: Floats, count: int) -> Indices:
        penalty = self._problem.penalty
        priorities[penalty.unpenalised] = math.inf
        order = np.argsort(-priorities[penalty.usable], kind="stable")
        count = min(max(count, len(penalty.unpenalised)), self._limit)
        return np.sort(penalty.usable[order[:count]])

    def _minimise_on(self, features: Indices) -> Floats | None:
        """Returns the scores of all features, if others have to join these."""
        state = InteriorPoint.started(self._problem, features, self._gamma)
        others = np.setdiff1d(self._problem.penalty.usable, features, assume_unique=True)
        pattern_aim = min(max(1e-2 * self._tol, _SETTLED), _LOOSEST_PATTERN)
        aim, history = _ROUGH if len(others) else pattern_aim, []
        for gap in self._steps(state, _MOST_STEPS, _FALL):
            history.append((gap, state.cones.lengths()))
            if gap > aim:
                continue
            bound, aim = self._bound(state), min(max(1e-2 * gap, _SETTLED), pattern_aim)
            if (bound.scores[others] > self._gamma).any():
                return bound.scores
            if gap > pattern_aim:
                continue
            settled = self._settled(state.on_pattern(_vanishing(history)), bound)
            if settled is None:
                break
            self._found.append(settled)
            if self._solver.certifier.error(settled) <= self._tol or gap < _SETTLED:
                break
        return None

    def _settled(self, state: InteriorPoint, bound: DualBound) -> Certificate | None:
        """With no gap, None if a minimiser may not exist: the point moves on, or F is flat."""
        certifier, has_gap = self._solver.certifier, self._problem.has_gap(self._gamma)
        before, is_still = state.rows, False
        for count, gap in enumerate(self._steps(state, _MOST_SETTLING_STEPS, _SETTLING_FALL)):
            is_still = np.abs(state.rows - before).max() <= _STILL * np.abs(before).max()
            if count and gap <= _SETTLED and (has_gap or is_still):
                break
            before = state.rows
        if has_gap:
            return certify_with(
                (bound, self._bound(state)), state, certifier, self._gamma, self._tol
            )
        is_minimiser = is_still and state.is_curved()
        return certifier.certify(state.point, self._gamma, self._tol) if is_minimiser else None

    def _bound(self, state: InteriorPoint) -> DualBound:
        return dual_bound(state, self._gamma, self._tol)

    def _steps(self, state: InteriorPoint, count: int, fall: float) -> Iterator[float]:
        """The relative gap that the state expects after each."""
        solver = self._solver
        for _ in range(count):
            if solver.n_iter >= solver.max_iter:
                return
            try:
                state.advance(fall)
            except np.linalg.LinAlgError:
                return
            solver.n_iter += 1
            gap = state.products()[0] / max(
                min(state.objective(), self._ceiling), sys.float_info.min
            )
            if solver.callback is not None:
                solver.report(self._gamma, state.point, state.step, gap)
            yield gap


def _vanishing(history: list[tuple[float, Floats]]) -> Mask:
    """Norms that tend to zero fall like the gap, and others stay. The square root parts them."""
    gap, lengths = history[-1]
    far_enough = (past for past in reversed(history) if past[0] >= _APART * gap)
    earlier_gap, earlier_lengths = next(far_enough, history[0])
    return lengths <= math.sqrt(gap / earlier_gap if gap > 0 else 0.0) * earlier_lengths
