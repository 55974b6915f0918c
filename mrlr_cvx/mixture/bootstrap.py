"""The bootstrap: search again on resampled rows, and count what changes."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from mrlr_cvx.arrays import Floats, Mask
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.search import MixtureSearch, Plan
from mrlr_cvx.mixture.state import State, memberships
from mrlr_cvx.mixture.summaries import EFFECTS, column_order, effects, variable_table
from mrlr_cvx.parallel import task_stream


class Bootstrap(NamedTuple):
    """`variables`: each one's effect, and the share of resamples that find it strong, weak, absent.
    `rows`: each one's component on each level, and the share of resamples that keep it there."""

    variables: pd.DataFrame
    rows: pd.DataFrame


@dataclass(frozen=True)
class Original:
    """The fit that is resampled. Its plan has its counts."""

    setting: Setting
    plan: Plan
    state: State


def refit(original: Original, seed: int) -> State:
    """The fit to one resample, in the original's units."""
    rng, data, state = np.random.default_rng(seed), original.setting.data, original.state
    resample = data.rows(rng.integers(data.n_rows, size=(data.n_rows,)))
    # The original is one more start, so that a search that merely fails is not counted as doubt.
    hints = [state.level(t).for_standardised_X(resample) for t in range(len(state.noises))]
    setting, plan = replace(original.setting, data=resample), replace(original.plan, hints=hints)
    with task_stream(1, "", verbose=False) as stream:
        return MixtureSearch(setting, plan, rng, stream).em.state.for_given_X(resample)


def variable_frequencies(
    original: Original, refits: Sequence[State], names: Iterable[Hashable]
) -> pd.DataFrame:
    """In the order of `variable_table`. An indicator has the shares of its text column."""
    variables = original.setting.data.variables

    def used_in(state: State) -> Mask:
        by_level = [variables.in_use(state.level(t).coef) for t in range(len(state.noises))]
        return np.array(by_level)[:, variables.variable_of]

    found = np.array([effects(used_in(state)) for state in refits])
    levels = [original.state.level(t).coef.T for t in range(len(original.state.noises))]
    shares = {effect: (found == effect).mean(axis=0) for effect in EFFECTS}
    table = variable_table(levels, names, variables.unpenalised)[["effect"]]
    order = column_order(levels)
    return table.assign(**{effect: share[order] for effect, share in shares.items()})


def row_stability(state: State, refits: Sequence[State], X: Floats, y: Floats) -> pd.DataFrame:
    """A refit's components are matched to the original's by the rows that they have in common."""
    before, kept = memberships(state, state.residuals(X, y)), np.zeros((len(state.noises), len(y)))
    for other in refits:
        for t, after in enumerate(memberships(other, other.residuals(X, y))):
            match = linear_sum_assignment(after @ before[t].T, maximize=True)[1]
            kept[t] += match[after.argmax(axis=0)] == before[t].argmax(axis=0)
    columns = {}
    for t, level in enumerate(before):
        columns[f"level{t + 1}"] = 1 + level.argmax(axis=0)
        columns[f"stability{t + 1}"] = kept[t] / len(refits)
    return pd.DataFrame(columns)
