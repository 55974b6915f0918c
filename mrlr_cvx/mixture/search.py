"""A whole fit: explore each level, choose the components and penalties, and run EM to the end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from mrlr_cvx.mixture.choices import PenaltyOptions, join, penalty_grid, try_penalty
from mrlr_cvx.mixture.counts import (
    Evidence,
    HeldOut,
    counts_among,
    likeliest_groups,
    natural_counts,
    preferred_count,
    weigh,
)
from mrlr_cvx.mixture.criteria import (
    count_score,
    held_out_deviance,
    is_collapsed,
    shrinkage_credit,
    support_score,
)
from mrlr_cvx.mixture.em import EM, Setting
from mrlr_cvx.mixture.exploration import Exploration
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.pilots import as_coarse_level
from mrlr_cvx.mixture.state import State, posterior_of
from mrlr_cvx.parallel import Stream

_HELD_OUT_SHARE, _MOST_FINALISTS = 0.2, 6
_NEGLIGIBLE = 1.0  # A difference in the criterion.
# Left to itself, the search tries at least and at most these counts, and two beyond the best.
_FIRST_TRIED, MOST_TRIED, _BEYOND_BEST = 4, 12, 2
_LEAST_ROWS_OF_A_COMPONENT = 5


@dataclass(frozen=True)
class Plan:
    n_components: Sequence[Sequence[int]] | None  # The candidates for each level, if given.
    penalty: PenaltyOptions
    held_out: bool
    n_starts: int
    tol: float
    max_iter: int
    hints: Sequence[State] = ()

    @property
    def passing(self) -> set[int]:
        """The counts that only lead to those asked for, beyond the cheap first few."""
        asked = set(chain.from_iterable(self.n_components or []))
        return set(range(_FIRST_TRIED + 1, max(asked, default=0))) - asked


class MixtureSearch:
    """`em` is the finished run. `evidence`, `starts` and `tuning` say what was tried."""

    em: EM
    collapsed: bool

    def __init__(
        self, setting: Setting, plan: Plan, rng: np.random.Generator, stream: Stream
    ) -> None:
        data, self._test = setting.data, np.zeros(setting.data.n_rows, dtype=bool)
        self._whole = self._part = setting
        self._plan, self._stream = plan, stream
        if plan.held_out:
            n_held_out = max(1, int(_HELD_OUT_SHARE * data.n_rows))
            self._test[rng.permutation(data.n_rows)[:n_held_out]] = True
            self._part = replace(setting, data=data.rows(~self._test))

        self.evidence: dict[int, Evidence] = {}
        self._exploration = Exploration(
            self._part, plan.n_starts, rng, stream, plan.hints, plan.passing
        )
        counts = self._choose_counts()
        self.starts = pd.DataFrame(self._exploration.log)
        start = join([self._level(count, counts[-1]) for count in counts], plan.penalty.grouped)
        self._tune_and_finish(start)
        may_pool = setting.noise.variances == "auto" and start.pooled().noises != start.noises
        if self.collapsed and may_pool:  # With one variance, no component can close in on few rows.
            self._tune_and_finish(start.pooled())
        if self.collapsed:  # Such runs are the slowest, so each was stopped where it collapsed.
            self.em.converge(plan.tol, plan.max_iter)
            self.collapsed = self._is_collapsed(self.em.state)

    def _is_collapsed(self, state: State) -> bool:
        return is_collapsed(state, self._whole.data.n_rows)

    def _level(self, count: int, finest: int) -> State:
        best, options = self._exploration.best[count].state, self._plan.penalty
        # A subgroup is tied to one parent, which would pull twin parents apart.
        if count == finest or (best.has_twins and (options.tie_lam == 0 or options.may_not_tie)):
            return best
        return as_coarse_level(self._part.data, self._exploration.coarse[count].state)

    def _choose_counts(self) -> list[int]:
        if options := self._plan.n_components:
            self._explore_to(max(map(max, options)))
            return counts_among(options, self.evidence, self._exploration.coarse)
        most = int(np.clip(self._part.data.n_rows // _LEAST_ROWS_OF_A_COMPONENT, 1, MOST_TRIED))
        wanted = _FIRST_TRIED
        while len(self.evidence) < min(wanted, most):
            self._explore_to(min(wanted, most))
            wanted = preferred_count(self.evidence) + _BEYOND_BEST
        return natural_counts(self.evidence, self._exploration.coarse)

    def _explore_to(self, most: int) -> None:
        known, plan, coarse = len(self.evidence), self._plan, self._exploration.coarse
        self._exploration.grow_to(most)
        self._weigh()
        if plan.penalty.tie_lam == 0:
            return
        for count in sorted(set(range(max(known + 1, 3), most + 1)) - plan.passing):
            allowed = plan.n_components[0] if plan.n_components else range(count)
            n_groups = likeliest_groups([k for k in allowed if 1 < k < count], coarse)
            if n_groups and self.evidence[n_groups].criterion < self.evidence[1].criterion:
                self._exploration.nest(n_groups, count)
        self._weigh()

    def _weigh(self) -> None:
        new = {
            count: pilot
            for count, pilot in self._exploration.best.items()
            if count not in self.evidence or self.evidence[count].pilot is not pilot
        }
        tasks = [(pilot, self._held_out(pilot.state)) for pilot in new.values()]
        self.evidence.update(zip(new, self._stream(weigh, self._part, tasks), strict=True))

    def _tune_and_finish(self, start: State) -> None:
        plan = self._plan
        grid = penalty_grid(start, self._part.data, plan.penalty)
        trials = list(self._stream(try_penalty, self._part, [(start, penalty) for penalty in grid]))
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
        runs: list[tuple[bool, float, int, EM]] = []
        for index in ranked.index[:_MOST_FINALISTS]:
            (penalty, state, _, collapsed), score = trials[index], ranked["criterion"][index]
            if runs and min(runs)[:2] <= (collapsed, score + _NEGLIGIBLE):
                break
            em = EM(self._whole, self._on_all_rows(state), penalty)
            em.converge(plan.tol, plan.max_iter, self._is_collapsed)
            # As it converges, a fit can still collapse or lose variables.
            score = score if plan.held_out else self._score(em.state, penalty)
            runs.append((self._is_collapsed(em.state), score, index, em))
        self.collapsed, _, chosen, self.em = min(runs)
        self.tuning["chosen"] = self.tuning.index == chosen

    def _on_all_rows(self, state: State) -> State:
        return state if self._part is self._whole else state.for_given_X(self._part.data)

    def _held_out(self, state: State) -> HeldOut | None:
        if not self._plan.held_out:
            return None
        X, y = self._whole.data.X[self._test], self._whole.data.y[self._test]
        return HeldOut(
            held_out_deviance(state, self._on_all_rows(state).residuals(X, y), y), len(y)
        )

    def _score(self, state: State, penalty: Penalty) -> float:
        if held_out := self._held_out(state):
            return held_out.deviance
        data = self._whole.data
        posterior = posterior_of(state, data)
        if penalty.shape == "mcp":
            return support_score(state, posterior, data)
        credit = shrinkage_credit(state, penalty, data.n_rows)
        return count_score(state, posterior.log_likelihoods, data) - credit
