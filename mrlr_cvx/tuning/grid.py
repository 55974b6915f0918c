"""The values of γ and λ that a search starts from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# The first positive values of λ, and the limit of extension, as fractions of γ_max(0).
_FIRST_LAMS, SMALLEST = (0.003, 0.1), 1e-6
LAM_STEP = math.sqrt(10.0)
# A partial path takes two steps at a time, up to this ratio, and never divides γ by over 2.5.
_LONGEST_PARTIAL_STEP, _STEEPEST = 0.75, 0.4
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

    @property
    def step(self) -> float:
        """The ratio of one γ to the one before."""
        assert isinstance(self.gammas, int)
        return float(self.gamma_min_ratio ** (1 / (self.gammas - 1)))


class Area(NamedTuple):
    """Where a search starts: the ends of each λ's path, the first λ, and their scale."""

    grid: Grid
    ends: Callable[[float], tuple[float, float]]
    first_lams: Sequence[float]
    scale: float

    def gammas(self, lam: float, is_users_count: bool) -> tuple[list[float], int]:
        """All that a whole path may reach, and how many of them it starts with."""
        count = self.grid.gammas
        if not isinstance(count, int):
            return sorted(set(count), reverse=True), len(set(count))
        top, bottom = self.ends(lam)
        if top == 0:  # No feature has any signal, so every γ gives the same fit.
            return [1.0], 1
        length = 1 + int(math.log(bottom / top) / math.log(self.grid.step))
        length = max(length, count) if is_users_count else length
        return (top * self.grid.step ** np.arange(length)).tolist(), min(count, length)

    def gammas_beside(self, gamma: float, smaller_lam: float, lam: float) -> list[float]:
        """For a path that starts beside the point (γ, smaller λ).

        The fit follows γ + λ more than γ, so it is their sum that falls in equal ratios.
        """
        top, bottom = self.ends(lam)
        if top == 0:
            return [1.0]
        step = min(self.grid.step, max(self.grid.step**2, _LONGEST_PARTIAL_STEP))
        gammas = [min(max(gamma + smaller_lam - lam, 0.6 * lam), gamma, top)]
        while gammas[-1] > bottom:
            gammas.append(max(step * (gammas[-1] + lam) - lam, min(step, _STEEPEST) * gammas[-1]))
        return gammas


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
