"""FISTA on a working set of columns: in float32 while that is enough, then in float64."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from mrlr_cvx.engine.arrays import Floats, Indices
from mrlr_cvx.engine.design import Design
from mrlr_cvx.engine.fista import Fista
from mrlr_cvx.engine.gradient import Columns
from mrlr_cvx.engine.losses import Loss
from mrlr_cvx.engine.penalties import Penalty

_FLOAT64_NOISE = 1e-15
# float32 has stalled if this many iterations end no nearer than they began.
_PATIENCE = 400


@dataclass
class Experience:
    """What one run passes to the next on the same data."""

    step: float = 1.0
    float32_noise: float = 5e-8  # The smallest gradient mapping that float32 resolves.


class Subproblem:
    def __init__(
        self,
        design: Design,
        features: Indices,
        loss: Callable[[DTypeLike], Loss],
        penalty: Penalty,
        start: Floats,
        units: Floats,
        experience: Experience,
    ) -> None:
        self._design, self._features, self._loss = design, features, loss
        self._experience, self._unit = experience, float(units.min())
        self.fista = Fista(start, penalty, units, experience.step)

    @cached_property
    def _single(self) -> Columns:
        return self._design.select(self._features, np.float32)

    @cached_property
    def _double(self) -> Columns:
        return self._design.select(self._features, np.float64)

    @property
    def at_rounding_error(self) -> bool:
        return self.fista.residual <= _FLOAT64_NOISE / self._unit

    def run(self, target: float, max_iter: int, *, float32: bool = True) -> int:
        """Go on until the residual is at most `target`. Returns the number of gradients."""
        n_iter = 0
        if float32 and self._design.suits_float32:
            n_iter = self._run_in_float32(target, max_iter)
        target = max(target, _FLOAT64_NOISE / self._unit)
        if self.fista.residual > target and n_iter < max_iter:
            n_iter += self.fista.run(
                self._double, self._loss(np.float64), target, max_iter - n_iter
            )
        self._experience.step = self.fista.step
        return n_iter

    def _run_in_float32(self, target: float, max_iter: int) -> int:
        target = max(target, self._experience.float32_noise / self._unit)
        n_iter, before = 0, math.inf
        while self.fista.residual > target and n_iter < max_iter:
            budget = min(_PATIENCE, max_iter - n_iter)
            n_iter += self.fista.run(self._single, self._loss(np.float32), target, budget)
            if not self.fista.residual < before and self.fista.residual * self._unit < 1e-4:
                self._experience.float32_noise = 2.0 * self.fista.residual * self._unit
                break
            before = self.fista.residual
        return n_iter
