"""The evidence for each number of components, and the counts that it leads to."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.pilots import Pilot
from mrlr_cvx.mixture.rival import Rival, best_rival
from mrlr_cvx.mixture.rows import is_tame
from mrlr_cvx.mixture.state import State, posterior_of

# A regression with a smaller share of the rows, not counting wild ones, is a few stray rows.
_LEAST_SHARE = 0.025
# Each further regression has to win by this much: odds of about 150 to 1.
_MARGIN = 10.0
# Weak effects seldom cancel exactly in a group, and with many rows what is left is selected.
# Under this share of the subgroups' effect, the groups are taken to lack it.
_FAINT = 1 / 3


class Evidence(NamedTuple):
    pilot: Pilot
    criterion: float  # Lower is better.
    has_strays: bool
    rival: Rival

    @property
    def counts(self) -> bool:
        return len(self.pilot.state.intercept) == 1 or not (self.pilot.collapsed or self.has_strays)


class HeldOut(NamedTuple):
    deviance: float
    n_rows: int


def weigh(setting: Setting, pilot: Pilot, held_out: HeldOut | None) -> Evidence:
    data, state = setting.data, pilot.state
    posterior, rival, has_strays = posterior_of(state, data), Rival(0.0, [], []), False
    if setting.noise.is_robust:
        rival = best_rival(setting, state, posterior)
        sizes = np.bincount(state.regression_of, posterior.responsibilities @ is_tame(data.y))
        has_strays = bool(sizes[state.regression_of].min() < _LEAST_SHARE * data.n_rows)
    margin = _MARGIN * (state.n_regressions - 1)
    score, n_rows = held_out or (pilot.count_score, data.n_rows)
    return Evidence(pilot, score - rival.gain * n_rows / data.n_rows + margin, has_strays, rival)


def scores_of_counts(evidence: Mapping[int, Evidence]) -> dict[int, float]:
    """A fit is evidence for its number of distinct regressions. inf where there is none."""
    scores = dict.fromkeys(evidence, math.inf)
    for found in evidence.values():
        if found.counts:
            count = found.pilot.state.n_regressions
            scores[count] = min(scores[count], found.criterion)
    return scores


def preferred_count(evidence: Mapping[int, Evidence]) -> int:
    scores = scores_of_counts(evidence)
    return min(scores, key=scores.__getitem__)


def _gain(coarse: Mapping[int, Pilot], count: int) -> tuple[bool, float]:
    """Whether a coarse mixture is sound, and what its last component gained."""
    pilot = coarse[count]
    return not pilot.collapsed, coarse[max(count - 1, 1)].count_score - pilot.count_score


def likeliest_groups(allowed: Sequence[int], coarse: Mapping[int, Pilot]) -> int | None:
    """More components would suit a coarse level too, so take the count whose last gained most.
    Further components that gain with the same variables are groups as well."""
    if not allowed:
        return None
    count = max(allowed, key=partial(_gain, coarse))
    unused = ~coarse[count].state.coef.any(axis=1)
    while (
        count + 1 in allowed
        and _gain(coarse, count + 1) > (True, _MARGIN)
        and not coarse[count + 1].state.coef[unused].any()
    ):
        count += 1
    return count


def counts_among(
    options: Sequence[Sequence[int]], evidence: Mapping[int, Evidence], coarse: Mapping[int, Pilot]
) -> list[int]:
    """The finest level gets its best count, and each other level a smaller one if it may."""
    counts = [min(options[-1], key=scores_of_counts(evidence).__getitem__)]
    for level in reversed(options[:-1]):
        allowed = [count for count in level if count < counts[0]]
        counts.insert(0, likeliest_groups(allowed, coarse) or min(level))
    return counts


def natural_counts(evidence: Mapping[int, Evidence], coarse: Mapping[int, Pilot]) -> list[int]:
    """Groups and subgroups: equal counts, unless a coarser mixture lacks some of the effects."""

    def sizes(state: State) -> Floats:
        return np.asarray(np.sqrt(state.coef**2 @ state.proportions))

    finest = preferred_count(evidence)
    faint = _FAINT * sizes(evidence[finest].pilot.state)
    allowed = [
        count
        for count in range(2, finest)
        if (sizes(coarse[count].state) < faint).any() and _gain(coarse, count) > (True, 0)
    ]
    return [likeliest_groups(allowed, coarse) or finest, finest]
