"""Good mixtures of one level, with 1, 2, 3, … components, each grown from the one before."""

import math
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.nesting import explore_within
from mrlr_cvx.mixture.pilots import FINISH, TRIAL, Pilot, Schedule, as_coarse_level, explore, judged
from mrlr_cvx.mixture.starts import (
    Start,
    differ_in_variance,
    merges,
    mirror_split,
    of_wild_rows,
    one_component,
    splits,
    twinnings,
)
from mrlr_cvx.mixture.state import State
from mrlr_cvx.parallel import Stream

_N_FINISHED, _N_WITH_HEAVY_TAILS = 3, 2
_EFFORT_IN_PASSING = 1 / 3
_REAL_GAIN = 10.0  # In the criterion. A mixture that gains less would give the same starts again.


def _best_first(pilots: Sequence[Pilot]) -> list[int]:
    return sorted(range(len(pilots)), key=lambda index: pilots[index].rank)


class Exploration:
    """`best[K]` is the best mixture of K components so far, and `log` has a row for each start.

    `coarse[K]` is the best with light tails. With too few components, heavy tails fit some of the
    subgroups closely and leave the rest to the tails. Light ones have to merge them into groups,
    as a coarse level and the next split both need. `hints` are further starts.

    The counts in `passing` get fewer starts, since a larger count can find what they miss.
    """

    def __init__(
        self,
        setting: Setting,
        n_starts: int,
        rng: np.random.Generator,
        stream: Stream,
        hints: Sequence[State] = (),
        passing: Container[int] = (),
    ) -> None:
        self._setting, self._n_starts, self._rng, self._stream = setting, n_starts, rng, stream
        self._hints, self._passing = hints, passing
        self.coarse: dict[int, Pilot] = {}
        self.best: dict[int, Pilot] = {}
        self.log: list[dict[str, Any]] = []
        self._used: dict[tuple[int, int], tuple[bool, float]] = {}
        noises = dict.fromkeys([setting.noise.cautious, setting.noise.lightest])
        self._try([("empty", one_component(setting.data, noise)) for noise in noises])

    def grow_to(self, most: int) -> None:
        known = max(self.best)
        for count in range(known + 1, most + 1):
            self._grow(count)
        # A finer mixture can show what a coarser one missed, and then that can be split afresh.
        for count in range(most - 1, 1, -1):
            self._shrink(count)
        for count in range(3, most + 1):
            self._grow(count)

    def nest(self, n_groups: int, count: int) -> None:
        """Search for `count` subgroups again, inside the best mixture of `n_groups`."""
        starts = [self.best[count].state]
        if count <= 2 * n_groups:
            starts.append(self._mirror(n_groups, count)[1])
        groups = as_coarse_level(self._setting.data, self.coarse[n_groups].state)
        tasks = [(groups, start) for start in starts if not start.has_twins]
        for pilot in self._stream(explore_within, self._setting, tasks):
            self._record("nested", pilot, True, pilot.rank < self.best[count].rank)

    def _pooling(self, state: State, pooled: bool) -> State:
        if self._setting.noise.variances != "auto":
            return state
        return replace(state, noises=(state.noises[0]._replace(pooled=pooled),))

    def _mirror(self, coarser: int, count: int) -> Start:
        kind, state = mirror_split(self._setting.data, self.coarse[coarser].state, count - coarser)
        return kind, self._pooling(state, coarser == 1 or state.noises[0].pooled)

    def _take(self, source: int, count: int) -> bool:
        """Whether `coarse[source]` has new starts for `count`. If so, they now count as tried."""
        (collapsed, score), used = self.coarse[source].rank, self._used.get((source, count))
        if is_new := used is None or (collapsed, score + _REAL_GAIN) < used:
            self._used[source, count] = collapsed, score
        return is_new

    def _effort(self, count: int, usual: int) -> int:
        return math.ceil(usual * _EFFORT_IN_PASSING) if count in self._passing else usual

    def _grow(self, count: int) -> None:
        data = self._setting.data
        sources = [count - size for size in range(1, count // 2 + 1) if size in (1, 2, count // 2)]
        sources = [source for source in sources if self._take(source, count)]
        starts = [self._mirror(source, count) for source in sources]
        if count - 1 in sources:
            base = self._pooling(self.coarse[count - 1].state, False)
            n_splits = self._effort(count, self._n_starts)
            starts += of_wild_rows(data, base) + splits(data, base, n_splits, self._rng)
        if count not in self.best:
            starts += [("hint", hint) for hint in self._hints if len(hint.intercept) == count]
        if starts:
            self._try(starts)

    def _shrink(self, count: int) -> None:
        if self._take(count + 1, count):
            finer = self.coarse[count + 1].state
            self._try(merges(self._setting.data, finer, min(2, self._n_starts)))

    def _explore(self, states: list[State], schedule: Schedule, light_tails: bool) -> list[Pilot]:
        tasks = [(state, schedule, light_tails) for state in states]
        return list(self._stream(explore, self._setting, tasks))

    def _finish(self, pilots: list[Pilot], chosen: list[int], light_tails: bool) -> None:
        finished = self._explore([pilots[index].state for index in chosen], FINISH, light_tails)
        for index, pilot in zip(chosen, finished, strict=True):
            pilots[index] = min(pilot, pilots[index], key=lambda pilot: pilot.rank)

    def _try(self, starts: list[Start]) -> None:
        """A few steps from every start, and many from the most promising."""
        count, lightest = len(starts[0][1].intercept), self._setting.noise.lightest.dof
        states = [replace(s, noises=(s.noises[0]._replace(dof=lightest),)) for _, s in starts]
        pilots = self._explore(states, TRIAL, light_tails=True)
        chosen = _best_first(pilots)[: self._effort(count, _N_FINISHED)]
        self._finish(pilots, chosen, light_tails=True)
        known = [self.coarse[count]] if count in self.coarse else []
        self.coarse[count] = min([*known, *pilots], key=lambda pilot: pilot.rank)

        if self._setting.noise.is_robust:
            pilots = list(self._stream(judged, self._setting, [(pilot.state,) for pilot in pilots]))
            heavy = [
                index
                for index in _best_first(pilots)[: self._effort(count, _N_WITH_HEAVY_TAILS)]
                if pilots[index].state.noises[0].dof < lightest
            ]
            self._finish(pilots, heavy, light_tails=False)
            chosen += heavy
        before = self.best.get(count)
        for index, ((kind, _), pilot) in enumerate(zip(starts, pilots, strict=True)):
            wins = count not in self.best or pilot.rank < self.best[count].rank
            self._record(kind, pilot, index in chosen, wins)
        while self.best[count] is not before and self._setting.noise.variances == "auto":
            before = self.best[count]
            self._try_twins(count)

    def _try_twins(self, count: int) -> None:
        """Make two regressions one, if their variances alone account for the two components."""
        starts = twinnings(self._setting.data, self.best[count].state, 2)
        for pilot in self._explore(starts, FINISH, light_tails=False):
            best, pairs = self.best[count], enumerate(pilot.state.regression_of)
            wins = (pilot.collapsed, pilot.count_score) < (best.collapsed, best.count_score)
            wins &= any(differ_in_variance(pilot.state, list(pair)) for pair in pairs)
            self._record("twins", pilot, True, wins)

    def _record(self, kind: str, pilot: Pilot, finished: bool, wins: bool) -> None:
        count = len(pilot.state.intercept)
        if wins:
            self.best[count] = pilot
            for row in self.log:
                row["best"] &= row["n_components"] != count
        self.log.append(
            {
                "n_components": count,
                "kind": kind,
                "criterion": pilot.support_score,
                "log_likelihood": pilot.log_likelihood,
                "n_variables": pilot.n_variables,
                "collapsed": pilot.collapsed,
                "finished": finished,
                "best": wins,
            }
        )
