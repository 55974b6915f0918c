"""The noise of one level: Student's t or Gaussian, with a share of rows that may be wild."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats

_DOFS = (math.inf, 9.0, 5.0, 3.0, 2.0, 1.0)
_WILD_SHARES = (0.0, 0.003, 0.01, 0.025, 0.05)
_WILD_SCALE = 3.0


class Noise(NamedTuple):
    """The level's density is (1 − wild_share) Σₖ πₖ t(y; meanₖ, varianceₖ, dof) + wild_share g(y).

    A variance is the square of t's scale. With `pooled`, the components have one variance.
    """

    dof: float = math.inf
    wild_share: float = 0.0
    pooled: bool = False

    def log_density(self, squares: Floats) -> Floats:
        """Of a standardised residual, given its square."""
        if math.isinf(dof := self.dof):
            return np.asarray(-0.5 * (squares + math.log(2 * math.pi)))
        peak = math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2) - 0.5 * math.log(dof * math.pi)
        return np.asarray(peak - (dof + 1) / 2 * np.log(1 + squares / dof))

    def weights(self, squares: Floats) -> Floats | float:
        """u = −2 d log_density / d square. Its tangent bounds t by a weighted Gaussian."""
        return 1.0 if math.isinf(self.dof) else (self.dof + 1) / (self.dof + squares)

    def log_wild(self, y: Floats) -> Floats:
        """log(wild_share g(y)), where g is a wide Cauchy density of the standardised response."""
        if not self.wild_share:
            return np.full(len(y), -math.inf)
        peak = math.log(self.wild_share / (math.pi * _WILD_SCALE))
        return np.asarray(peak - np.log(1 + (y / _WILD_SCALE) ** 2))

    @property
    def information(self) -> float:
        """What a row says of its mean, as a share of what a Gaussian row of that scale says."""
        return 1.0 if math.isinf(self.dof) else (self.dof + 1) / (self.dof + 3)

    def n_parameters(self, n_components: int) -> int:
        n_variances = 1 if self.pooled else n_components
        return n_variances + math.isfinite(self.dof) + (self.wild_share > 0)


class NoiseOptions(NamedTuple):
    """What is allowed. With `light_tails`, only the law's largest degrees of freedom are."""

    law: Literal["auto", "gaussian", "t"] = "auto"
    variances: Literal["auto", "equal", "separate"] = "auto"
    light_tails: bool = False

    @property
    def is_robust(self) -> bool:
        return self.law != "gaussian"

    @property
    def _dofs(self) -> tuple[float, ...]:
        allowed = {"auto": _DOFS, "gaussian": _DOFS[:1], "t": _DOFS[1:]}[self.law]
        return allowed[:1] if self.light_tails else allowed

    @property
    def lightest(self) -> Noise:
        return Noise(self._dofs[0], 0.0, self.variances == "equal")

    @property
    def cautious(self) -> Noise:
        """A start that no wild row can pull."""
        return self.lightest._replace(wild_share=0.01 * self.is_robust)

    def neighbours(self, noise: Noise, n_components: int) -> Iterator[Noise]:
        """The allowed laws that are one change away."""
        if self.variances == "auto" and n_components > 1:
            yield noise._replace(pooled=not noise.pooled)
        if self.is_robust:
            yield from (noise._replace(dof=dof) for dof in _beside(noise.dof, self._dofs))
            for share in _beside(noise.wild_share, _WILD_SHARES):
                yield noise._replace(wild_share=share)


def _beside(value: float, grid: tuple[float, ...]) -> list[float]:
    """The values next to it in the grid, and the first, which costs no parameter."""
    index = grid.index(value)
    return [
        grid[i] for i in sorted({0, max(index - 1, 0), min(index + 1, len(grid) - 1)} - {index})
    ]
