"""Searching for the penalties again and again, each time with weights from the fit before.

Each fold takes its weights from its own fit, so no held-out row has a say in them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.models.folds import Splits
from mrlr_cvx.models.panels import panel
from mrlr_cvx.models.parts import Part, Training
from mrlr_cvx.models.screening import class_means
from mrlr_cvx.parallel import Stream
from mrlr_cvx.solver.path import PathSolver
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.solution import Solution
from mrlr_cvx.tuning.choice import choose, is_worth_it
from mrlr_cvx.tuning.grid import Grid, area_around, whole_area
from mrlr_cvx.tuning.paths import fit_point
from mrlr_cvx.tuning.reweighting import Factors, tangent_factors, unit_factors
from mrlr_cvx.tuning.search import Search

MOST_ROUNDS = 3


class Step(NamedTuple):
    """How a round follows from the one before."""

    reweights: bool
    most_features: int | None = None
    to_beat: float = np.inf  # The round is of no use unless its deviance is below this.


class Fit(NamedTuple):
    solution: Solution
    sd: Floats  # Of the selected features.
    factors: Factors | None


@dataclass(frozen=True)
class Setting:
    """What all the rounds of one search share. `problem` is the unweighted one, of all the rows."""

    whole: Part  # Of the X of `splits`.
    problem: Problem
    splits: Splits
    grid: Grid
    rule: str
    final_stopping: tuple[float, int]
    fold_stopping: tuple[float, int]
    n_jobs: int | None
    stream: Stream


class Round:
    """One search. Its fits at the chosen point are made when they are first needed."""

    gamma: float
    lam: float
    _first_gamma: float

    def __init__(self, setting: Setting, before: Round | None = None, step: Step | None = None):
        self._setting, self._before, self._step, splits = setting, before, step, setting.splits
        if before is None or step is None:
            self.number, self.n_reweighted = 0, 0
            self._whole_area = area = whole_area(setting.grid, cache(self._gamma_max))
        else:
            self.number, self.n_reweighted = before.number + 1, before.n_reweighted + step.reweights
            self._whole_area, self._first_gamma = before._whole_area, before._first_gamma
            varies_lam = self.number == 1 or not step.reweights
            area = area_around(
                self._whole_area, self._first_gamma, before.gamma, before.lam, varies_lam
            )
        self._factors = self._fold_factors(0, before.fold_fits if before else None)
        search = Search(splits, area, self._factors, setting.fold_stopping)
        self.results = search.run(setting.stream, step.to_beat if step else np.inf)
        self.chosen = choose(self.results, setting.rule, splits.scored_share)
        self.gamma, self.lam = (float(self.results.at[self.chosen, a]) for a in ("gamma", "lam"))
        self._near = search.fits_near(self.gamma, self.lam)
        if before is None:
            self._first_gamma = self.gamma

    def _gamma_max(self, lam: float) -> float:
        return PathSolver(self._setting.problem, lam, *self._setting.final_stopping).gamma_max

    def _fold_factors(self, first: int, fits: list[Fit] | None) -> list[Factors | None]:
        """From the earlier round's fits to the folds from `first` on."""
        splits = self._setting.splits
        if fits is None or self._step is None:
            return [None] * (len(splits.folds) - first if first else splits.n_scored)
        return [
            _factors(splits.X, splits.training, fold.train, fit, self._step)
            for fold, fit in zip(splits.folds[first:], fits, strict=False)
        ]

    def _fit_folds(
        self, first: int, factors: list[Factors | None], near: Iterable[Solution | None]
    ) -> list[Fit]:
        setting = self._setting
        point = (self.gamma, self.lam, setting.fold_stopping)
        tasks = [(*task, *point) for task in zip(count(first), factors, near, strict=False)]
        return list(setting.stream(_fit_fold, setting.splits, tasks))

    @cached_property
    def fold_fits(self) -> list[Fit]:
        """To the folds that the search scored."""
        return self._fit_folds(0, self._factors, self._near)

    def other_fold_fits(self) -> list[Fit]:
        first, before = self._setting.splits.n_scored, self._before
        factors = self._fold_factors(first, before.other_fold_fits() if before else None)
        return self._fit_folds(first, factors, repeat(None))

    @cached_property
    def fit(self) -> Fit:
        """To all the rows."""
        return self._fit_whole(self._setting.final_stopping)

    @cached_property
    def _fit_for_weights(self) -> Fit:
        """Weights need no more digits than the folds' have, unless those cost next to nothing."""
        setting = self._setting
        if setting.problem.design.is_tiny:
            return self.fit
        return self._fit_whole(max(setting.final_stopping, setting.fold_stopping))

    def _fit_whole(self, stopping: tuple[float, int]) -> Fit:
        setting, problem, factors = self._setting, self._setting.problem, None
        if (before := self._before) and (step := self._step):
            X, training = setting.splits.X, setting.splits.training
            earlier = before._fit_for_weights if step.reweights else before.fit
            factors = _factors(X, training, setting.whole, earlier, step)
            if step.reweights:
                factors = replace(factors, of_rows=factors.of_rows * setting.splits.training_share)
            problem = training.problem(X, setting.whole, setting.n_jobs, factors)
        return _fit(problem, factors, None, self.gamma, self.lam, stopping)

    @property
    def is_empty(self) -> bool:
        return not any(len(fit.solution.support) for fit in self.fold_fits)


def run_rounds(
    setting: Setting, n_rounds: int | None, most_features: int | None
) -> tuple[Round, list[Round]]:
    """The chosen round, and all that were run. With None, held-out deviance sets their number."""
    rounds = [chosen := Round(setting)]
    while chosen.number < (MOST_ROUNDS if n_rounds is None else n_rounds) and not chosen.is_empty:
        is_trial = n_rounds is None and chosen.number == 0
        to_beat = chosen.results["deviance"].min() if is_trial else np.inf
        rounds.append(Round(setting, chosen, Step(reweights=True, to_beat=to_beat)))
        tables = [each.results for each in rounds]
        if n_rounds is None and not is_worth_it(tables, setting.splits.scored_share):
            break
        chosen = rounds[-1]
    while most_features is not None and (size := len(chosen.fit.solution.support)) > most_features:
        # A fit to twice as many shows better which features the others can stand in for.
        step = Step(False, 2 * most_features if size > 3 * most_features else most_features)
        rounds.append(chosen := Round(setting, chosen, step))
    return chosen, rounds


def _fit(problem: Problem, factors: Factors | None, *start_and_point: Any) -> Fit:
    solution = fit_point(problem, factors, *start_and_point)
    columns = (
        solution.support if factors is None else factors.features.searchsorted(solution.support)
    )
    return Fit(solution, problem.design.sd[columns], factors)


def _fit_fold(splits: Splits, index: int, factors: Factors | None, *start_and_point: Any) -> Fit:
    return _fit(splits.problem(index, factors), factors, *start_and_point)


def _factors(X: Any, training: Training, part: Part, fit: Fit, step: Step) -> Factors:
    solution, sets = fit.solution, training.sets_of(part)
    if not len(solution.support):  # A problem needs a column, so one stands there, excluded.
        return Factors(np.zeros(1, np.int64), np.full(1, np.inf), np.ones((1, len(sets))), solution)
    if step.reweights:
        units = fit.sd if training.standardize else np.ones(len(fit.sd))
        factors = tangent_factors(solution, units, sets)
    elif fit.factors is None:
        factors = unit_factors(solution, len(sets))
    else:
        kept = fit.factors.features.searchsorted(solution.support)
        factors = replace(fit.factors.only(kept), earlier=solution)
    if step.most_features is None:
        return factors
    used = replace(part, features=part.features[solution.support])
    labels, weights = training.labels_of(part), training.weights[part.rows]
    means, sizes = class_means(used.of(X), labels, weights), labels.known_weight(weights)
    is_free = training.feature_weights[used.features] == 0
    return factors.only(panel(solution.support_beta, means.T, sizes, is_free, step.most_features))
