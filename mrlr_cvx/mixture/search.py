"""A whole fit: explore each level, choose the components and penalties, and run EM to the end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mrlr_cvx.mixture.choices import (
    PenaltyOptions,
    choose_components,
    join,
    penalty_grid,
    try_penalty,
)
from mrlr_cvx.mixture.criteria import bic, held_out_deviance, is_collapsed, shrinkage_credit
from mrlr_cvx.mixture.em import EM, Setting
from mrlr_cvx.mixture.exploration import Exploration
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.state import State, expectation
from mrlr_cvx.mixture.step import Data
from mrlr_cvx.parallel import Stream

_HELD_OUT_SHARE, _MOST_FINALISTS = 0.2, 3


@dataclass(frozen=True)
class Plan:
    n_components: Sequence[Sequence[int]]  # The candidates for each level.
    penalty: PenaltyOptions
    held_out: bool
    n_starts: int
    tol: float
    max_iter: int


class MixtureSearch:
    """`em` is the finished run. `starts` and `tuning` are the tables of what was tried."""

    def __init__(
        self, setting: Setting, plan: Plan, rng: np.random.Generator, stream: Stream
    ) -> None:
        data, self._test = setting.data, np.zeros(setting.data.n_rows, dtype=bool)
        self._whole = self._part = setting
        if plan.held_out:
            self._test[
                rng.permutation(data.n_rows)[: max(1, int(_HELD_OUT_SHARE * data.n_rows))]
            ] = True
            self._part = replace(setting, data=Data(data.X[~self._test], data.y[~self._test]))

        exploration = Exploration(self._part, plan.n_starts, rng, stream)
        exploration.run(max(map(max, plan.n_components)))
        pilots = exploration.best
        scores = {
            k: self._score(pilot.state) + 1e12 * pilot.collapsed for k, pilot in pilots.items()
        }
        counts = choose_components(plan.n_components, scores)
        start = join([pilots[count].state for count in counts], plan.penalty.grouped)

        grid = penalty_grid(start, self._part.data.n_rows, plan.penalty)
        trials = list(stream(try_penalty, self._part, [(start, penalty) for penalty in grid]))
        self.starts = pd.DataFrame(exploration.log)
        self.tuning = pd.DataFrame(
            {f"lam{t + 1}": lam for t, lam in enumerate(trial.penalty.lams)}
            | {"mdsp_lam": trial.penalty.tie_lam, "objective": trial.objective}
            | {"criterion": self._score(trial.state, trial.penalty), "collapsed": trial.collapsed}
            for trial in trials
        )
        # Neighbouring penalties often give one model. Rounding lets the first of them win always.
        ranked = self.tuning.round({"criterion": 4}).sort_values(
            ["collapsed", "criterion"], kind="stable"
        )
        runs = []
        for index in ranked.index[:_MOST_FINALISTS]:  # A fit can still collapse as it converges.
            em = EM(setting, self._on_all_rows(trials[index].state), trials[index].penalty)
            em.converge(plan.tol, plan.max_iter)
            runs.append((is_collapsed(em.state, data.n_rows), index, em))
            if not runs[-1][0] or trials[index].collapsed:
                break
        self.collapsed, chosen, self.em = min(runs, key=lambda run: run[0])
        self.tuning["chosen"] = self.tuning.index == chosen

    def _on_all_rows(self, state: State) -> State:
        """The fitted rows were standardised again, so undo that."""
        if self._part is self._whole:
            return state
        design = self._part.data.design
        coef = state.coef * design.inverse_sd[:, None]
        return replace(
            state, coef=coef, intercept=state.intercept - design.mean @ state.layout.totals(coef)
        )

    def _score(self, state: State, penalty: Penalty | None = None) -> float:
        """BIC, or the held-out deviance."""
        data = self._whole.data
        residuals = self._on_all_rows(state).residuals(data.X, data.y)
        if not self._test.any():
            credit = shrinkage_credit(state, penalty, data.n_rows) if penalty else 0.0
            return bic(state, expectation(state, residuals).log_likelihoods, data.n_rows) - credit
        return held_out_deviance(state, residuals[:, self._test])
