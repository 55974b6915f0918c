"""The held-out scores along a path that is fitted to one fold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from mrlr_cvx.arrays import Floats
from mrlr_cvx.solver.path import PathSolver, Progress
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.solution import Solution
from mrlr_cvx.tuning.reweighting import Factors

# A path stops when this many points in a row are this much above its best deviance.
RISING_POINTS, _RISE = 3, 0.02
_ROUGH_TOL = 1e-2


class Score(NamedTuple):
    deviance: float  # Twice the mean loss of the held-out rows.
    deviance_se: float  # From the spread between rows.
    accuracy: float
    n_features: int
    model_size: int
    converged: bool


class Folds(Protocol):
    """The data that every task of a search shares."""

    held_out_weights: Floats  # Each fold's share of all the held-out weight.
    scored_share: float  # Under 1 if the search leaves out some folds of a split.
    uses_lam: bool

    def problem(self, index: int, factors: Factors | None) -> Problem: ...

    def scorer(self, index: int) -> Callable[[Solution], Score]: ...


@dataclass(frozen=True)
class Trace:
    """A path so far. It goes on from its `progress`, or begins at `start`."""

    factors: Factors | None = None
    scores: tuple[Score, ...] = ()
    start: Solution | None = None
    good: tuple[tuple[Score, Solution], ...] = ()  # The fits that a choice is likely to fall on.
    progress: Progress | None = None

    def after(self, score: Score, solution: Solution, progress: Progress) -> Trace:
        fits = (*self.good, (score, solution))
        best = min(each for each, _ in fits)
        good = tuple(fit for fit in fits if fit[0].deviance <= best.deviance + best.deviance_se)
        return Trace(self.factors, (*self.scores, score), None, good, progress)

    def nearest(self, gamma: float) -> Solution:
        return min((fit for _, fit in self.good), key=lambda fit: abs(fit.gamma - gamma))


def is_rising(deviances: Sequence[float]) -> bool:
    return min(deviances[-RISING_POINTS:]) > (1 + _RISE) * min(deviances)


def continue_path(
    folds: Folds,
    index: int,
    trace: Trace,
    gammas: Sequence[float],
    lam: float,
    stopping: tuple[float, int],
    may_stop: bool,
) -> Trace:
    """Fit and score the `gammas` that `trace` has not reached in that fold."""
    factors, score = trace.factors, folds.scorer(index)
    problem = folds.problem(index, factors)
    solver = PathSolver(problem, lam, *stopping, progress=trace.progress)
    if trace.start is not None:
        _start_from(solver, problem, trace.start, trace.start.gamma)
    elif factors is not None and trace.progress is None:
        _start_from(solver, problem, factors.start, gammas[0])
    for gamma in gammas[len(trace.scores) :]:
        solution = solver.fit(gamma)
        scored = score(solution if factors is None else factors.widened(solution))
        trace = trace.after(scored, solution, solver.progress)
        if may_stop and is_rising([each.deviance for each in trace.scores]):
            break
    return trace


def fit_point(
    problem: Problem,
    factors: Factors | None,
    near: Solution | None,
    gamma: float,
    lam: float,
    stopping: tuple[float, int],
) -> Solution:
    """The fit to a problem with these factors, on all the columns. It starts from `near`."""
    solver = PathSolver(problem, lam, *stopping)
    if near is not None:
        _start_from(solver, problem, near, near.gamma)
    elif factors is not None:
        _start_from(solver, problem, factors.start, gamma)
        if solver.tol < _ROUGH_TOL:  # Most earlier rows drop out, and need not be carried along.
            solver.tol = _ROUGH_TOL
            solver.fit(gamma)
            solver.tol = stopping[0]
    solution = solver.fit_and_polish(gamma)
    return solution if factors is None else factors.widened(solution)


def _start_from(solver: PathSolver, problem: Problem, start: Solution, gamma: float) -> None:
    solver.start_from(problem.to_point(start.beta, start.intercept), gamma)
