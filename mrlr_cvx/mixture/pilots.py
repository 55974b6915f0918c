"""A quick run of EM for a mixture of one level, whose penalty and noise follow the fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mrlr_cvx.mixture.criteria import (
    coarse_charge,
    count_score,
    is_collapsed,
    noise_level,
    selected,
    support_score,
)
from mrlr_cvx.mixture.em import EM, Setting
from mrlr_cvx.mixture.noise_choice import with_best_noise
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.state import State, expectation, posterior_of
from mrlr_cvx.mixture.step import Data

# A schedule is (useless variables let in, most steps) in turn. It starts lenient, so that the
# variables of a rough start can get in, and then raises the penalty.
Schedule = Sequence[tuple[float, int]]
TRIAL: Schedule = [(10.0, 6), (1.5, 4)]
FINISH: Schedule = [(10.0, 20), (3.0, 12), (0.3, 12), (1e-3, 8)]


class Pilot(NamedTuple):
    collapsed: bool
    support_score: float
    count_score: float
    log_likelihood: float
    n_variables: int
    state: State

    @property
    def rank(self) -> tuple[bool, float]:
        return self.collapsed, self.support_score


def default_concavity(curvature: float) -> float:
    """MCP's usual 3 is for a loss of unit curvature."""
    return 3.0 / max(curvature, 1.0)


def judged(setting: Setting, state: State) -> Pilot:
    """The same regressions with the best noise, and their scores."""
    data = setting.data
    residuals = state.residuals(data.X, data.y)
    state = with_best_noise(setting, state, residuals)
    posterior = expectation(state, residuals, data.y)
    fit = posterior.log_likelihoods
    scores = (support_score(state, posterior, data), count_score(state, fit, data))
    n_variables = int(data.variables.in_use(state.coef).sum())
    return Pilot(is_collapsed(state, data.n_rows), *scores, fit[0], n_variables, state)


def as_coarse_level(data: Data, state: State) -> State:
    """Without the variables that only chance favours, where finer components are left out."""

    def score(state: State) -> float:
        posterior = posterior_of(state, data)
        fit = count_score(state, posterior.log_likelihoods, data)
        return fit + coarse_charge(state, 0, posterior, data)

    for columns in selected(state.coef, data):
        coef = state.coef.copy()
        coef[columns] = 0.0
        state = min(state, replace(state, coef=coef), key=score)
    return state


def follow(
    setting: Setting, state: State, penalty: Callable[[State], Penalty], n_steps: int
) -> State:
    """Rough steps of EM, until the finest level settles. The penalty follows the fitted noise."""
    em = EM(setting, state, penalty(state))
    for _ in range(n_steps):
        before = em.posterior.log_likelihoods[-1]
        em.step(0.2)
        if abs(em.posterior.log_likelihoods[-1] - before) * setting.data.n_rows < 0.1:
            break
        em.penalty = penalty(em.state)
    return em.state


def explore(setting: Setting, state: State, schedule: Schedule, light_tails: bool) -> Pilot:
    """The best fit along the schedule."""
    setting = replace(setting, noise=setting.noise._replace(light_tails=light_tails))
    n_rows, variables = setting.data.n_rows, setting.data.variables

    def penalty(state: State, n_false: float) -> Penalty:
        curvature = float(state.curvatures()[0])
        lam = noise_level(curvature, len(state.intercept), n_rows, len(variables), n_false)
        return Penalty(state.layout, variables, "mcp", default_concavity(curvature), (lam,))

    found = []
    for n_false, n_steps in schedule:
        state = follow(setting, state, partial(penalty, n_false=n_false), n_steps)
        found.append(judged(setting, state))
        state = found[-1].state
    return min(found, key=lambda pilot: pilot.rank)
