"""The methods of the multiresolution study. The paper's are tuned on a validation set, as there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.ensemble import RandomForestClassifier

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.functions import MAX_ITER, TOL
from mrlr_cvx.hierarchy.resolution import is_fused
from mrlr_cvx.models.classifier_cv import MultiresolutionClassifierCV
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
    splits: Mask | None = None  # Its claims: whether each feature splits each set.
    selected: Mask | None = None  # The features that it reports, if not all that it uses.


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


def _splits(beta: Floats, drawn: Simulation) -> Mask:
    return ~is_fused(beta, drawn.sets)


def _probabilities(drawn: Simulation, fit: Solution) -> Floats:
    return np.asarray(softmax(drawn.test.X @ fit.beta + fit.intercept, axis=1))


def _estimate(drawn: Simulation, fit: Solution) -> Estimate:
    return Estimate(_probabilities(drawn, fit), [fit.beta], _splits(fit.beta, drawn))


def _product(drawn: Simulation, partition: list[list[int]]) -> Estimate:
    """P(set) · P(class | set), from one grouped fit of the sets and one inside each."""
    coarse = np.empty(drawn.beta.shape[1], np.int64)
    for index, members in enumerate(partition):
        coarse[members] = index
    outer = _tuned(_split(drawn, coarse))
    P, betas, summed = _probabilities(drawn, outer)[:, coarse], [outer.beta], outer.beta[:, coarse]
    for members in partition:
        inside = np.full(len(coarse), -1)
        inside[members] = range(len(members))
        inner = _tuned(_split(drawn, inside))
        P[:, members] *= _probabilities(drawn, inner)
        summed[:, members] += inner.beta
        betas.append(inner.beta)
    return Estimate(P, betas, _splits(summed, drawn))


def _reweighted(drawn: Simulation) -> Estimate:
    """The tuned classifier as it comes. It has folds, so it does without the validation rows."""
    model = MultiresolutionClassifierCV(drawn.sets, n_jobs=1, verbose=False)
    table = model.fit(drawn.train.X, drawn.train.y).feature_resolution()
    splits = np.zeros((len(drawn.beta), len(drawn.sets)), dtype=bool)
    for feature, names in table["splits"].items():
        splits[feature] = [name in names for name in model.sets_]
    selected = np.isin(range(len(splits)), table.index)
    return Estimate(model.predict_proba(drawn.test.X), [model.coef_.T], splits, selected)


def _forest(drawn: Simulation) -> Estimate:
    forest = RandomForestClassifier(200, random_state=0).fit(drawn.train.X, drawn.train.y)
    return Estimate(forest.predict_proba(drawn.test.X), [])


METHODS: dict[str, Callable[[Simulation], Estimate]] = {
    "mrMLR": lambda drawn: _estimate(drawn, _tuned(_split(drawn), drawn.sets, LAMS)),
    "Reweighted": _reweighted,
    "Group": lambda drawn: _estimate(drawn, _tuned(_split(drawn))),
    "L1": lambda drawn: _estimate(drawn, _tuned(_split(drawn), l1=True)),
    "Approx": lambda drawn: _product(drawn, drawn.sets[:4]),
    "Coarse-Approx": lambda drawn: _product(drawn, drawn.sets[2:]),
    "RF": _forest,
}
