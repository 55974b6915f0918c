"""FISTA on a working set of columns: in float32 while that is enough, then in float64."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.blocks import Writer
from mrlr_cvx.design.storage import Design
from mrlr_cvx.kernels.alignment import padded_width
from mrlr_cvx.losses.base import DataLoss
from mrlr_cvx.penalties.base import Prox
from mrlr_cvx.solver.centring import (
    centred_intercept,
    curvature_centring,
    plain_intercept,
    stretches_and_metric,
)
from mrlr_cvx.solver.fista import Fista
from mrlr_cvx.solver.point import Point

_FLOAT64_NOISE = 1e-15
# The longer steps of a metric feel the noise of float32 this much sooner.
_METRIC_NOISE = 4.0
# float32 has stalled if this many iterations end no nearer than they began.
_PATIENCE = 400
# Multiply-adds in one call of the loop. Between calls, Python can act on Ctrl-C.
_WORK_PER_CALL = 2e9


@dataclass
class Experience:
    """What one run passes to the next on the same data."""

    step: float = 1.0
    float32_noise: float = 5e-8  # The smallest gradient mapping that float32 resolves.


class Start(NamedTuple):
    point: Point  # Its features are the working set.
    curvature: Sequence[Writer] | None  # The loss's, at or near the point.
    experience: Experience
    allows_float32: bool
    # `RowPenalty.stretched`, if the run will be long enough to repay a pass over the columns.
    stretch: Callable[[Prox, Floats], Prox] | None = None


class Subproblem:
    """`units` are FISTA's. An `observer` is told the point, step and residual of each iteration."""

    observer: Callable[[Point, float, float], None] | None = None
    _factors: Floats | None = None  # Of a stretched run's columns.

    def __init__(
        self, design: Design, loss: DataLoss, penalty: Prox, start: Start, units: Floats
    ) -> None:
        self._design, self._loss, self.features = design, loss, start.point.features
        self._experience, self._until_review, self._reviewed = start.experience, _PATIENCE, math.inf
        self._in_float32 = start.allows_float32 and design.suits_float32 and loss.suits_float32
        X = design.select(self.features, np.float32 if self._in_float32 else np.float64)
        self.work, self.tried_stretching = X.work, start.stretch is not None

        rows, metric, n_outputs = start.point.rows.copy(), None, design.n_outputs
        self._unit = float(units.min())
        if design.has_intercept and start.curvature is not None:
            moments = X.correlate(start.curvature)
            self._padded = curvature_centring(moments, n_outputs)
            self._centring = self._padded[:, :n_outputs]
            rows[-1] = centred_intercept(rows, self._centring)
            if start.stretch and len(self.features):
                moments = moments[:, :n_outputs]
                squares = X.second_moments(start.curvature, moments)
                self._factors, metric = stretches_and_metric(squares, moments, self._centring)
                penalty = start.stretch(penalty, self._factors)
                units = units * np.append(self._factors, 1.0)
                X.stretch(self._factors)
                rows[:-1] /= self._factors[:, None]
                self._centring[:-1] *= self._factors[:, None]
        else:
            self._padded = np.zeros((len(rows), padded_width(n_outputs, np.float32)))
            self._centring = self._padded[:, :n_outputs]
            self._centring[-1] = design.has_intercept  # A scale of 0 keeps the intercept at 0.
        self._fista = Fista(
            loss.smooth(X, self._padded), penalty, rows, units, start.experience.step
        )
        self._noisiness = 1.0 if metric is None else _METRIC_NOISE
        if metric is not None:
            self._fista.use_metric(metric)

    @property
    def point(self) -> Point:
        rows = self._fista.point
        rows[-1] = plain_intercept(rows, self._centring)
        if self._factors is not None:
            rows[:-1] *= self._factors[:, None]
        return Point(self.features, rows)

    @property
    def residual(self) -> float:
        return self._fista.residual

    @property
    def at_rounding_error(self) -> bool:
        return not self.residual > _FLOAT64_NOISE / self._unit  # NaN cannot improve either.

    def run(self, target: float, max_iter: int) -> int:
        """Go on until the residual is at most `target`. Returns the number of gradients."""
        n_iter = self._run_in_float32(target, max_iter) if self._in_float32 else 0
        target = max(target, _FLOAT64_NOISE / self._unit)
        if self.residual > target and n_iter < max_iter:
            if self._in_float32:
                self._in_float32 = False
                del self._fista.smooth  # Hold one copy of the columns at a time.
                X = self._design.select(self.features, np.float64)
                if self._factors is not None:
                    X.stretch(self._factors)
                self._fista.continue_with(self._loss.smooth(X, self._padded))
            n_iter += self._iterate(target, max_iter - n_iter)
        self._experience.step = self._fista.step
        return n_iter

    def _run_in_float32(self, target: float, max_iter: int) -> int:
        target = max(target, self._noisiness * self._experience.float32_noise / self._unit)
        n_iter = 0
        while self.residual > target and n_iter < max_iter:
            used = self._iterate(target, min(self._until_review, max_iter - n_iter))
            n_iter, self._until_review = n_iter + used, self._until_review - used
            if self._until_review:
                continue
            if not self.residual < self._reviewed and self.residual * self._unit < 1e-4:
                self._experience.float32_noise = 2.0 * self.residual * self._unit
                target = math.inf
            self._until_review, self._reviewed = _PATIENCE, self.residual
        return n_iter

    def _iterate(self, target: float, max_iter: int) -> int:
        per_call = 1 if self.observer else 2 + int(_WORK_PER_CALL / (self.work + 1e5))
        n_iter = 0
        while True:
            n_iter += self._fista.run(target, min(per_call, max_iter - n_iter))
            if self.observer:
                self.observer(self.point, self._fista.step, self.residual)
            if not self.residual > target or n_iter >= max_iter:
                return n_iter
