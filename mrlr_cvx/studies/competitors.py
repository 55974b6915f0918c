"""The methods of the multiresolution study, each tuned on a validation set as in the paper."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.ensemble import RandomForestClassifier

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.functions import MAX_ITER, TOL
from mrlr_cvx.kernels.alignment import aligned_zeros, padded_width
from mrlr_cvx.kernels.compilation import with_methods
from mrlr_cvx.losses.probabilities import Curvature
from mrlr_cvx.models.folds import is_rising
from mrlr_cvx.models.simulation import Simulation
from mrlr_cvx.solver.path import PathSolver
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.subproblem import Experience, Subproblem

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


class _Fit(NamedTuple):
    gamma: float
    support: Indices
    values: Floats
    intercept: Floats

    def beta(self, n_features: int) -> Floats:
        beta = np.zeros((n_features, len(self.intercept)))
        beta[self.support] = self.values
        return beta


def _best(path: Iterable[_Fit], split: _Split) -> tuple[float, _Fit]:
    columns, rows = np.asfortranarray(split.X_validation), np.arange(len(split.y_validation))
    fits, deviances = [], []
    for fit in path:
        log_P = log_softmax(columns[:, fit.support] @ fit.values + fit.intercept, axis=1)
        fits.append(fit)
        deviances.append(-2.0 * log_P[rows, split.y_validation].sum())
        if is_rising(deviances):
            break
    return min(deviances), fits[int(np.argmin(deviances))]


def _fits(solver: PathSolver, gammas: Iterable[float]) -> Iterator[_Fit]:
    for solution in map(solver.fit, gammas):
        yield _Fit(solution.gamma, solution.support, solution.support_beta, solution.intercept)


def _tuned(split: _Split, sets: Sequence[list[int]], lams: Iterable[float]) -> _Fit:
    problem, winners = Problem(split.X, split.y, sets, standardize=True), []
    for lam in lams:
        solver = PathSolver(problem, lam, _PATH_TOL, MAX_ITER)
        deviance, fit = _best(_fits(solver, solver.gamma_max * _FRACTIONS), split)
        winners.append((deviance, lam, fit.gamma))
    _, lam, gamma = min(winners)
    return next(_fits(PathSolver(problem, lam, TOL, MAX_ITER), [gamma]))


@with_methods
class _Lasso(NamedTuple):
    """γ Σⱼₖ |βⱼₖ|"""

    gamma: float

    def prox(self, rows: Floats, step: float, error: float) -> None:
        for j in range(len(rows) - 1):
            for k in range(rows.shape[1]):
                rows[j, k] -= min(max(rows[j, k], -step * self.gamma), step * self.gamma)


def _lasso_path(split: _Split) -> Iterator[_Fit]:
    problem = Problem(split.X, split.y, [], standardize=True)
    design, features = problem.design, problem.usable
    slope = split.X.T @ (problem.shares - np.eye(problem.n_classes)[split.y]) / len(split.y)
    P = aligned_zeros((design.n_padded_rows, padded_width(problem.n_classes, np.float64)))
    P[:, : problem.n_classes] = problem.shares
    curvature = [Curvature(problem.losses(np.float64)[0].weights, P)]
    rows, experience = problem.intercept_only().on(features), Experience()
    for gamma in np.abs(slope * design.inverse_sd[:, None]).max() * _FRACTIONS:
        units = np.full(len(rows), gamma)
        run = Subproblem(
            design, features, problem.losses, curvature, _Lasso(gamma), rows, units, experience
        )
        run.run(1e-2, MAX_ITER)
        rows = run.fista.point
        point = Point(features, rows).without_zeros()
        yield _Fit(gamma, point.features, *problem.to_units_of_x(point))


def _split(drawn: Simulation, code: Indices | None = None) -> _Split:
    """The rows whose class k has code[k] ≥ 0, labelled by that code."""
    parts = []
    for sample in (drawn.train, drawn.validation):
        y = sample.y if code is None else code[sample.y]
        parts += [sample.X[y >= 0], y[y >= 0]]
    return _Split(*parts)


def _estimate(drawn: Simulation, fit: _Fit) -> Estimate:
    beta = fit.beta(len(drawn.beta))
    return Estimate(softmax(drawn.test.X @ beta + fit.intercept, axis=1), [beta])


def _product(drawn: Simulation, partition: list[list[int]]) -> Estimate:
    """P(set) · P(class | set), from one grouped fit of the sets and one inside each."""
    coarse = np.empty(drawn.beta.shape[1], np.int64)
    for index, members in enumerate(partition):
        coarse[members] = index
    outer = _estimate(drawn, _tuned(_split(drawn, coarse), [], [0.0]))
    P, betas = outer.probabilities[:, coarse], outer.betas
    for members in partition:
        inside = np.full(len(coarse), -1)
        inside[members] = range(len(members))
        inner = _estimate(drawn, _tuned(_split(drawn, inside), [], [0.0]))
        P[:, members] *= inner.probabilities
        betas += inner.betas
    return Estimate(P, betas)


def _forest(drawn: Simulation) -> Estimate:
    forest = RandomForestClassifier(200, random_state=0).fit(drawn.train.X, drawn.train.y)
    return Estimate(forest.predict_proba(drawn.test.X), [])


METHODS: dict[str, Callable[[Simulation], Estimate]] = {
    "mrMLR": lambda drawn: _estimate(drawn, _tuned(_split(drawn), drawn.sets, LAMS)),
    "Group": lambda drawn: _estimate(drawn, _tuned(_split(drawn), [], [0.0])),
    "L1": lambda drawn: _estimate(drawn, _best(_lasso_path(_split(drawn)), _split(drawn))[1]),
    "Approx": lambda drawn: _product(drawn, drawn.sets[:4]),
    "Coarse-Approx": lambda drawn: _product(drawn, drawn.sets[2:]),
    "RF": _forest,
}
