"""FISTA on a working set of columns: in float32 while that is enough, then in float64."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.storage import Design
from mrlr_cvx.losses.blocks import Loss, Source
from mrlr_cvx.penalties.multiresolution import Penalty
from mrlr_cvx.solver.centring import curvature_centring
from mrlr_cvx.solver.fista import Fista

_FLOAT64_NOISE = 1e-15
# float32 has stalled if this many iterations end no nearer than they began.
_PATIENCE = 400


@dataclass
class Experience:
    """What one run passes to the next on the same data."""

    step: float = 1.0
    float32_noise: float = 5e-8  # The smallest gradient mapping that float32 resolves.


class Subproblem:
    """`losses` and `curvature`, the diagonal of the loss's Hessian in z, have one entry a shard."""

    def __init__(
        self,
        design: Design,
        features: Indices,
        losses: Callable[[DTypeLike], Sequence[Loss]],
        curvature: Sequence[Source],
        penalty: Penalty,
        start: Floats,
        units: Floats,
        experience: Experience,
        float32: bool = True,
    ) -> None:
        self._design, self._features, self._losses = design, features, losses
        self._experience, self._unit = experience, float(units.min())
        self._in_float32 = design.suits_float32 and float32
        self._X = design.select(features, np.float32 if self._in_float32 else np.float64)
        centring = curvature_centring(self._X.correlate(curvature)[:, : design.n_outputs])
        self.fista = Fista(start, penalty, centring, units, experience.step)

    @property
    def work(self) -> int:
        return self._X.work

    @property
    def at_rounding_error(self) -> bool:
        return not self.fista.residual > _FLOAT64_NOISE / self._unit  # NaN cannot improve either.

    def run(self, target: float, max_iter: int) -> int:
        """Go on until the residual is at most `target`. Returns the number of gradients."""
        n_iter = self._run_in_float32(target, max_iter) if self._in_float32 else 0
        target = max(target, _FLOAT64_NOISE / self._unit)
        if self.fista.residual > target and n_iter < max_iter:
            if self._in_float32:
                del self._X  # Hold one copy of the columns at a time.
                self._X, self._in_float32 = self._design.select(self._features, np.float64), False
            n_iter += self.fista.run(self._X, self._losses(np.float64), target, max_iter - n_iter)
        self._experience.step = self.fista.step
        return n_iter

    def _run_in_float32(self, target: float, max_iter: int) -> int:
        target = max(target, self._experience.float32_noise / self._unit)
        n_iter, before = 0, math.inf
        while self.fista.residual > target and n_iter < max_iter:
            budget = min(_PATIENCE, max_iter - n_iter)
            n_iter += self.fista.run(self._X, self._losses(np.float32), target, budget)
            if not self.fista.residual < before and self.fista.residual * self._unit < 1e-4:
                self._experience.float32_noise = 2.0 * self.fista.residual * self._unit
                break
            before = self.fista.residual
        return n_iter
