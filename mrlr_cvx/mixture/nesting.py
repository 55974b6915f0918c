"""A search for subgroups that their groups guide.

Subgroups start with their group's strong effects, and keep them unless the data object. That leaves
far fewer coefficients to find, so weak effects show that a mixture of one level misses.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from mrlr_cvx.mixture.choices import join, stacked_lams, tie_unit
from mrlr_cvx.mixture.criteria import noise_level
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.pilots import Pilot, Schedule, default_concavity, follow, judged
from mrlr_cvx.mixture.state import State

_SCHEDULE: Schedule = [(30.0, 15), (10.0, 12), (2.0, 8), (0.1, 6)]
# The useless variables let into the groups, and the standard errors that break a tie.
_FALSE_STRONG, _TIE = 1e-3, 3.5


def _with_parents_effects(groups: State, subgroups: State) -> State:
    strong, coef = groups.coef.any(axis=1), subgroups.coef.copy()
    lines = (np.vstack([level.coef[strong], level.intercept]).T for level in (subgroups, groups))
    coef[strong] = groups.coef[strong][:, cdist(*lines).argmin(axis=1)]
    return replace(subgroups, coef=coef)


def explore_within(setting: Setting, groups: State, subgroups: State) -> Pilot:
    """Fit both levels together, and return the best subgroups along the way."""
    n_rows, variables = setting.data.n_rows, setting.data.variables

    def penalty(state: State, n_false: float) -> Penalty:
        curvatures, counts = state.curvatures(), state.layout.n_components
        levels = zip(curvatures, counts, (_FALSE_STRONG, n_false), strict=True)
        lams = stacked_lams([noise_level(c, k, n_rows, len(variables), f) for c, k, f in levels])
        tie_lam = _TIE * tie_unit(state, n_rows)
        return Penalty(
            state.layout, variables, "mcp", default_concavity(curvatures[-1]), lams, tie_lam
        )

    state, found = join([groups, _with_parents_effects(groups, subgroups)], grouped=True), []
    for n_false, n_steps in _SCHEDULE:
        state = follow(setting, state, partial(penalty, n_false=n_false), n_steps)
        found.append(judged(setting, state.level(1)))
    return min(found, key=lambda pilot: pilot.rank)
