"""Good mixtures of one level, with 1, 2, 3, … components, each grown from the one before."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mrlr_cvx.mixture.criteria import bic, is_collapsed, noise_level
from mrlr_cvx.mixture.em import EM, Setting
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.starts import Start, merges, mirror_split, one_component, splits
from mrlr_cvx.mixture.state import State
from mrlr_cvx.parallel import Stream

# A schedule is (useless variables let in, most steps) in turn. It starts lenient, so that the
# variables of a rough start can get in, and then raises the penalty.
Schedule = Sequence[tuple[float, int]]
_TRIAL: Schedule = [(10.0, 6), (1.5, 4)]
_FINISH: Schedule = [(10.0, 20), (3.0, 12), (0.3, 12), (1e-3, 8)]
_N_FINISHED = 3


class Pilot(NamedTuple):
    collapsed: bool
    bic: float
    log_likelihood: float
    state: State

    @property
    def rank(self) -> tuple[bool, float]:
        return self.collapsed, self.bic


def default_concavity(curvature: float) -> float:
    """MCP's usual 3 is for a loss of unit curvature."""
    return 3.0 / max(curvature, 1.0)


def explore(setting: Setting, state: State, schedule: Schedule) -> Pilot:
    """The best fit along the schedule. The penalty follows the noise, which EM changes."""
    n_rows, n_features = setting.data.X.shape

    def penalty(state: State, n_false: float) -> Penalty:
        curvature = float(state.curvatures()[0])
        lam = noise_level(curvature, len(state.intercept), n_rows, n_features, n_false)
        return Penalty(state.layout, "mcp", default_concavity(curvature), (lam,))

    em, found = EM(setting, state, penalty(state, 1.0)), []
    for n_false, n_steps in schedule:
        for _ in range(n_steps):
            before = em.posterior.log_likelihoods[0]
            em.penalty = penalty(em.state, n_false)
            em.step(0.2)
            if abs(em.posterior.log_likelihoods[0] - before) * n_rows < 0.1:
                break
        fit = em.posterior.log_likelihoods
        found.append(
            Pilot(is_collapsed(em.state, n_rows), bic(em.state, fit, n_rows), fit[0], em.state)
        )
    return min(found, key=lambda pilot: pilot.rank)


class Exploration:
    """`best[K]` is the best mixture of K components so far, and `log` has a row for each start."""

    def __init__(
        self, setting: Setting, n_starts: int, rng: np.random.Generator, stream: Stream
    ) -> None:
        self._setting, self._n_starts, self._rng, self._stream = setting, n_starts, rng, stream
        self.best: dict[int, Pilot] = {}
        self.log: list[dict[str, Any]] = []

    def run(self, most: int) -> None:
        self._try([("empty", one_component(self._setting.data))])
        for count in range(2, most + 1):
            self._grow(count)
        # A finer mixture can show what a coarser one missed, and then that can be split afresh.
        improved = [count for count in range(most - 1, 1, -1) if self._shrink(count)]
        for count in range(min(improved, default=most) + 1, most + 1):
            self._grow(count)

    def _grow(self, count: int) -> None:
        data, sizes = self._setting.data, range(1, count // 2 + 1)
        starts = [mirror_split(data, self.best[count - size].state, size) for size in sizes]
        self._try(starts + splits(data, self.best[count - 1].state, self._n_starts, self._rng))

    def _shrink(self, count: int) -> bool:
        before = self.best[count].bic
        self._try(merges(self._setting.data, self.best[count + 1].state, min(2, self._n_starts)))
        return self.best[count].bic < before - 10.0

    def _try(self, starts: list[Start]) -> None:
        """A few steps from every start, and many from the most promising."""
        count = len(starts[0][1].intercept)
        pilots = list(
            self._stream(explore, self._setting, [(state, _TRIAL) for _, state in starts])
        )
        chosen = sorted(range(len(starts)), key=lambda index: pilots[index].rank)[:_N_FINISHED]
        tasks = [(pilots[index].state, _FINISH) for index in chosen]
        for index, pilot in zip(chosen, self._stream(explore, self._setting, tasks), strict=True):
            pilots[index] = min(pilot, pilots[index], key=lambda pilot: pilot.rank)
        for (kind, _), pilot, index in zip(starts, pilots, range(len(starts)), strict=True):
            if wins := count not in self.best or pilot.rank < self.best[count].rank:
                self.best[count] = pilot
                for row in self.log:
                    row["best"] &= row["n_components"] != count
            self.log.append(
                {
                    "n_components": count,
                    "kind": kind,
                    "bic": pilot.bic,
                    "log_likelihood": pilot.log_likelihood,
                    "n_variables": int(pilot.state.coef.any(axis=1).sum()),
                    "collapsed": pilot.collapsed,
                    "finished": index in chosen,
                    "best": wins,
                }
            )
