"""Choosing each level's noise: its tails, its share of wild rows, and one variance or several."""

import math
from dataclasses import replace

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.criteria import least_dof, tightness
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.noise import Noise
from mrlr_cvx.mixture.state import State, expectation, with_best_spread

_SPREAD_STEPS, _SETTLED = 3, 0.2


def with_noise(
    setting: Setting, state: State, residuals: Floats, noise: Noise, to_beat: float = math.inf
) -> tuple[float, State]:
    """A mixture of one level under another noise, with its shares and variances fitted again,
    and the part of `count_score` that this changes. It stops early if `to_beat` is out of reach."""
    data, state = setting.data, replace(state, noises=(noise,))
    posterior = expectation(state, residuals, data.y)
    complexity = noise.n_parameters(len(state.intercept)) * math.log(data.n_rows)
    for steps_left in reversed(range(_SPREAD_STEPS)):
        before = posterior.log_likelihoods[0]
        state = with_best_spread(state, residuals, posterior, setting.variance_floor)
        posterior = expectation(state, residuals, data.y)
        score = complexity - 2 * data.n_rows * posterior.log_likelihoods[0]
        # Each step gains less than the one before. Pooling the variances first loses.
        change = 2 * data.n_rows * abs(posterior.log_likelihoods[0] - before)
        if change < _SETTLED or score - steps_left * change > to_beat:
            break
    return score + tightness(state), state


def with_best_noise(setting: Setting, state: State, residuals: Floats) -> State:
    """Make the best single change of a one-level mixture's noise, until none helps."""
    least, current = least_dof(state, setting.data), state.noises[0]
    current = current if current.dof >= least else current._replace(dof=setting.noise.lightest.dof)
    best, tried = with_noise(setting, state, residuals, current), {current}
    while True:
        state = best[1]
        others = [
            noise
            for noise in setting.noise.neighbours(state.noises[0], len(state.intercept))
            if noise not in tried and noise.dof >= least and not (noise.pooled and state.has_twins)
        ]
        tried.update(others)
        found = (with_noise(setting, state, residuals, noise, best[0]) for noise in others)
        best = min([best, *found], key=lambda pair: pair[0])
        if best[1] is state:
            return state
