"""The methods of the multiresolution study, each tuned on a validation set as in the paper."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.ensemble import RandomForestClassifier

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.functions import MAX_ITER, TOL
from mrlr_cvx.models.simulation import Simulation
from mrlr_cvx.penalties.lasso import Lasso
from mrlr_cvx.problems import make_problem
from mrlr_cvx.solver.path import PathSolver
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.solution import Solution
from mrlr_cvx.tuning.paths import is_rising

LAMS = np.geomspace(1e-5, 1e-1, 10)
_FRACTIONS = np.geomspace(1, 0.005, 100)
_PATH_TOL = 1e-3


@dataclass(frozen=True)
class Estimate:
    probabilities: Floats  # Of the test rows.
    betas: list[Floats]  # One matrix, or one for each factor of a product, or none for a forest.


class _Split(NamedTuple):
    X: Floats
    y: Indices
    X_validation: Floats
    y_validation: Indices


def _best(problem: Problem, lam: float, split: _Split) -> tuple[float, float, float]:
    """The least deviance on the validation rows along a path, with its λ and γ."""
    columns, rows = np.asfortranarray(split.X_validation), np.arange(len(split.y_validation))
    solver, deviances = PathSolver(problem, lam, _PATH_TOL, MAX_ITER), []
    gammas = solver.gamma_max * _FRACTIONS
    for fit in map(solver.fit, gammas):
        log_P = log_softmax(columns[:, fit.support] @ fit.support_beta + fit.intercept, axis=1)
        deviances.append(-2.0 * log_P[rows, split.y_validation].sum())
        if is_rising(deviances):
            break
    return min(deviances), lam, gammas[np.argmin(deviances)]


def _l1_problem(split: _Split) -> Problem:
    grouped = make_problem(split.X, split.y, [], standardize=True)
    lasso = Lasso(weights=grouped.penalty.weights, ridges=grouped.penalty.ridges)
    return replace(grouped, penalty=lasso)


def _tuned(
    split: _Split, sets: Sequence[list[int]] = (), lams: Iterable[float] = (0.0,), l1: bool = False
) -> Solution:
    problem = _l1_problem(split) if l1 else make_problem(split.X, split.y, sets, standardize=True)
    _, lam, gamma = min(_best(problem, lam, split) for lam in lams)
    return PathSolver(problem, lam, TOL, MAX_ITER).fit(gamma)


def _split(drawn: Simulation, code: Indices | None = None) -> _Split:
    """The rows whose class k has code[k] ≥ 0, labelled by that code."""
    parts = []
    for sample in (drawn.train, drawn.validation):
        y = sample.y if code is None else code[sample.y]
        parts += [sample.X[y >= 0], y[y >= 0]]
    return _Split(*parts)


def _estimate(drawn: Simulation, fit: Solution) -> Estimate:
    beta = fit.beta
    return Estimate(softmax(drawn.test.X @ beta + fit.intercept, axis=1), [beta])


def _product(drawn: Simulation, partition: list[list[int]]) -> Estimate:
    """P(set) · P(class | set), from one grouped fit of the sets and one inside each."""
    coarse = np.empty(drawn.beta.shape[1], np.int64)
    for index, members in enumerate(partition):
        coarse[members] = index
    outer = _estimate(drawn, _tuned(_split(drawn, coarse)))
    P, betas = outer.probabilities[:, coarse], outer.betas
    for members in partition:
        inside = np.full(len(coarse), -1)
        inside[members] = range(len(members))
        inner = _estimate(drawn, _tuned(_split(drawn, inside)))
        P[:, members] *= inner.probabilities
        betas += inner.betas
    return Estimate(P, betas)


def _forest(drawn: Simulation) -> Estimate:
    forest = RandomForestClassifier(200, random_state=0).fit(drawn.train.X, drawn.train.y)
    return Estimate(forest.predict_proba(drawn.test.X), [])


METHODS: dict[str, Callable[[Simulation], Estimate]] = {
    "mrMLR": lambda drawn: _estimate(drawn, _tuned(_split(drawn), drawn.sets, LAMS)),
    "Group": lambda drawn: _estimate(drawn, _tuned(_split(drawn))),
    "L1": lambda drawn: _estimate(drawn, _tuned(_split(drawn), l1=True)),
    "Approx": lambda drawn: _product(drawn, drawn.sets[:4]),
    "Coarse-Approx": lambda drawn: _product(drawn, drawn.sets[2:]),
    "RF": _forest,
}
