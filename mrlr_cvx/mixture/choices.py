"""The penalties to try, and fitting all levels together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.mixture.criteria import is_collapsed, noise_level
from mrlr_cvx.mixture.em import EM, Setting
from mrlr_cvx.mixture.layout import layout_of
from mrlr_cvx.mixture.penalty import Penalty, Shape
from mrlr_cvx.mixture.pilots import default_concavity
from mrlr_cvx.mixture.state import State
from mrlr_cvx.mixture.step import Data

# Multiples of the noise level that are tried: for the finest tier, the coarser ones, and MDSP.
_FINEST, _COARSER, _TIES = (0.6, 0.85, 1.15, 1.6), (0.9, 1.5, 2.5), (1.0, 2.0, 3.5)
# A penalty that shrinks true effects raises the variances, and so lowers the noise level.
# It works only in a narrow band, between fitting noise and removing everything.
_FINEST_IF_SHRINKING = (0.3, 0.36, 0.4, 0.43, 0.46, 0.485, 0.51, 0.535, 0.565, *_FINEST)
_MOST_STEPS, _LEAST_GAIN = 60, 0.02  # Of a trial, and of its log-likelihood in a step.


@dataclass(frozen=True)
class PenaltyOptions:
    """What the user fixed. None is left to be chosen."""

    shape: Shape
    concavity: float | None
    lams: tuple[float, ...] | None
    tie_lam: float | None
    grouped: bool
    may_not_tie: bool = False  # Whether a chosen tie_lam may be 0.


class Trial(NamedTuple):
    penalty: Penalty
    state: State
    objective: float
    collapsed: bool


def join(levels: Sequence[State], grouped: bool) -> State:
    """One state for all levels. A variable goes to the tier of the coarsest level using it."""
    layout = layout_of(tuple(len(level.intercept) for level in levels), grouped)
    totals = np.hstack([level.coef for level in levels])
    tier = np.array([level.coef.any(axis=1) for level in levels]).argmax(axis=0)
    first = layout.level_starts
    tiers = [
        totals[:, level.start :] * (tier == t)[:, None] for t, level in enumerate(layout.levels)
    ]
    return State(
        layout,
        np.hstack(tiers),
        np.concatenate([level.intercept for level in levels]),
        np.concatenate([level.proportions for level in levels]),
        np.concatenate([level.variances for level in levels]),
        tuple(level.noises[0] for level in levels),
        np.concatenate([level.regression_of + first[t] for t, level in enumerate(levels)]),
    )


def stacked_lams(by_level: ArrayLike) -> tuple[float, ...]:
    """A tier spans its own level and the finer ones, so their noise adds in squares."""
    return tuple(np.sqrt(np.cumsum(np.square(by_level)[::-1])[::-1]).tolist())


def tie_unit(state: State, n_rows: int) -> float:
    """The noise in the gradient of one coefficient of the finest level."""
    return float(np.sqrt(state.curvatures()[-1] / n_rows))


def penalty_grid(start: State, data: Data, options: PenaltyOptions) -> list[Penalty]:
    layout, curvatures, n_rows = start.layout, start.curvatures(), data.n_rows
    repeats = np.flatnonzero(np.diff(layout.n_components) == 0)
    usual = {"mcp": default_concavity(curvatures[-1]), "scad": 3.7, "lasso": np.inf}
    concavity = options.concavity or usual[options.shape]
    noise = np.array(
        [
            noise_level(curvature, count if options.grouped else 1, n_rows, len(data.variables))
            for curvature, count in zip(curvatures, layout.n_components, strict=True)
        ]
    )

    def lams(finest: float, coarser: float) -> tuple[float, ...]:
        values = list(stacked_lams(noise * [*[coarser] * (len(noise) - 1), finest]))
        for level in repeats:  # A level that adds no component should add no variable.
            values[level + 1] = values[level]
        return tuple(values)

    finest = _FINEST if options.shape == "mcp" else _FINEST_IF_SHRINKING
    grid = [options.lams] if options.lams else [lams(*pair) for pair in product(finest, _COARSER)]
    ties = [multiple * tie_unit(start, n_rows) for multiple in _TIES]
    if options.tie_lam is not None:
        ties = [options.tie_lam]
    elif options.may_not_tie:  # With one group, or no subgroups, there is no nesting to use.
        is_nested = 1 < layout.n_components[0] < layout.n_components[1]
        ties = [0.0, *ties[1:]] if is_nested and not start.level(0).has_twins else [0.0]
    return [
        Penalty(layout, data.variables, options.shape, float(concavity), values, float(tie_lam))
        for values, tie_lam in product(dict.fromkeys(grid), ties)
    ]


def try_penalty(setting: Setting, start: State, penalty: Penalty) -> Trial:
    em, n_rows = EM(setting, start, penalty), setting.data.n_rows
    was_collapsed = collapsed = is_collapsed(start, n_rows)
    for _ in range(_MOST_STEPS):
        before = em.objective
        em.step(0.1)
        collapsed = is_collapsed(em.state, n_rows)
        # A penalty that lets in too many variables cannot win, and its steps are the slowest.
        if (em.objective - before) * n_rows < _LEAST_GAIN or (collapsed and not was_collapsed):
            break
    return Trial(penalty, em.state, em.objective, collapsed)
