"""Choosing the numbers of components and the penalties, and fitting all levels together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from mrlr_cvx.mixture.criteria import is_collapsed, noise_level
from mrlr_cvx.mixture.em import EM, Setting
from mrlr_cvx.mixture.exploration import default_concavity
from mrlr_cvx.mixture.layout import layout_of
from mrlr_cvx.mixture.penalty import Penalty, Shape
from mrlr_cvx.mixture.state import State

# Multiples of the noise level that are tried: for the finest tier, the coarser ones, and MDSP.
_FINEST, _COARSER, _TIES = (0.6, 0.85, 1.15, 1.6), (0.9, 1.5, 2.5), (1.0, 2.0, 3.5)
# A penalty that shrinks true effects raises the variances, and so lowers the noise level.
# It works only in a narrow band, between fitting noise and removing everything.
_FINEST_IF_SHRINKING = (0.3, 0.36, 0.4, 0.43, 0.46, 0.485, 0.51, 0.535, 0.565, *_FINEST)


@dataclass(frozen=True)
class PenaltyOptions:
    """What the user fixed. None is left to be chosen."""

    shape: Shape
    concavity: float | None
    lams: tuple[float, ...] | None
    tie_lam: float | None
    grouped: bool


class Trial(NamedTuple):
    penalty: Penalty
    state: State
    objective: float
    collapsed: bool


def choose_components(
    options: Sequence[Sequence[int]], scores: Mapping[int, float]
) -> tuple[int, ...]:
    """The finest level gets its best count. More components would suit a coarser level too, so it
    gets the smaller count whose last component gained most."""
    counts = [min(options[-1], key=lambda count: scores[count])]
    for level in reversed(options[:-1]):
        allowed = [count for count in level if count < counts[0]] or [min(level)]
        counts.insert(0, max(allowed, key=lambda k: scores.get(k - 1, scores[k]) - scores[k]))
    return tuple(counts)


def join(levels: Sequence[State], grouped: bool) -> State:
    """One state for all levels. A variable goes to the tier of the coarsest level using it."""
    layout = layout_of(tuple(len(level.intercept) for level in levels), grouped)
    totals = np.hstack([level.coef for level in levels])
    tier = np.array([level.coef.any(axis=1) for level in levels]).argmax(axis=0)
    tiers = [
        totals[:, level.start :] * (tier == t)[:, None] for t, level in enumerate(layout.levels)
    ]
    return State(
        layout,
        np.hstack(tiers),
        np.concatenate([level.intercept for level in levels]),
        np.concatenate([level.proportions for level in levels]),
        np.concatenate([level.variances for level in levels]),
    )


def penalty_grid(start: State, n_rows: int, options: PenaltyOptions) -> list[Penalty]:
    layout, curvatures = start.layout, start.curvatures()
    usual = {"mcp": default_concavity(curvatures[-1]), "scad": 3.7, "lasso": np.inf}
    concavity = options.concavity or usual[options.shape]
    noise = np.array(
        [
            noise_level(curvature, count if options.grouped else 1, n_rows, len(start.coef))
            for curvature, count in zip(curvatures, layout.n_components, strict=True)
        ]
    )

    def lams(finest: float, coarser: float) -> tuple[float, ...]:
        # A tier spans its own level and the finer ones, so their noise adds in squares.
        squares = (noise * [*[coarser] * (len(noise) - 1), finest]) ** 2
        return tuple(np.sqrt(np.cumsum(squares[::-1])[::-1]).tolist())

    finest = _FINEST if options.shape == "mcp" else _FINEST_IF_SHRINKING
    grid = [options.lams] if options.lams else [lams(*pair) for pair in product(finest, _COARSER)]
    ties = (
        [options.tie_lam]
        if options.tie_lam is not None
        else np.multiply(_TIES, np.sqrt(curvatures[-1] / n_rows))
    )
    return [
        Penalty(layout, options.shape, float(concavity), values, float(tie_lam))
        for values, tie_lam in product(dict.fromkeys(grid), ties)
    ]


def try_penalty(setting: Setting, start: State, penalty: Penalty) -> Trial:
    em = EM(setting, start, penalty)
    em.climb(0.02 / setting.data.n_rows, 60)
    return Trial(penalty, em.state, em.objective, is_collapsed(em.state, setting.data.n_rows))
