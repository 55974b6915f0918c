"""The values of γ and λ that a search starts from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The first positive values of λ, and the limit of extension, as fractions of γ_max(0).
_FIRST_LAMS, SMALLEST = (0.003, 0.1), 1e-6
LAM_STEP = math.sqrt(10.0)
# A later round starts with so many γ, from this multiple of the last choice, over this ratio.
_NEAR_GAMMAS, _NEAR_TOP, _NEAR_RATIO = 6, 1.25, 0.1
# Its largest λ is at least this multiple of γ. No γ is under this one of λ, or of the first γ.
_LEAST_NEAR_LAM, _LEAST_NEAR_GAMMA = 0.3, 0.03


@dataclass(frozen=True)
class Grid:
    """Given values are used as they are. A count stands for a grid that may be extended."""

    gammas: int | Sequence[float]
    lams: int | Sequence[float]
    gamma_min_ratio: float
    highest_end: float = math.inf  # No path stops above this γ.


class Area(NamedTuple):
    """Where a search starts: the ends of each λ's path, the first λ, and their scale."""

    grid: Grid
    ends: Callable[[float], tuple[float, float]]
    first_lams: Sequence[float]
    scale: float


def whole_area(grid: Grid, gamma_max: Callable[[float], float]) -> Area:
    scale, count = gamma_max(0.0), grid.lams if isinstance(grid.lams, int) else 1

    def ends(lam: float) -> tuple[float, float]:
        return (top := gamma_max(lam)), SMALLEST * top

    return Area(grid, ends, [0.0, *(scale * np.geomspace(*_FIRST_LAMS, count - 1))], scale)


def area_around(
    whole: Area, first_gamma: float, gamma: float, lam: float, varies_lam: bool
) -> Area:
    """A few points near the last round's choice. The values that the user gave stay."""
    grid, lams = whole.grid, [lam]
    if isinstance(grid.gammas, int):
        grid = Grid(_NEAR_GAMMAS, grid.lams, _NEAR_RATIO)
    if varies_lam and len(whole.first_lams) > 1:
        lams = (max(lam, _LEAST_NEAR_LAM * gamma) * LAM_STEP ** np.arange(-2, 1)).tolist()

    def ends(lam: float) -> tuple[float, float]:
        # On a flat curve γ would sink round after round, to where fits are slow and gain nothing.
        bottom = _LEAST_NEAR_GAMMA * max(first_gamma, lam)
        return max(_NEAR_TOP * gamma, 3 * bottom), bottom

    return Area(grid, ends, lams, whole.scale)
