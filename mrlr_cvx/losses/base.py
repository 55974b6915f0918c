"""What the solver asks of a loss. Each loss is a file beside this one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.blocks import Derivative, Given, Writer
from mrlr_cvx.design.selection import Selection, Smooth
from mrlr_cvx.design.storage import Design
from mrlr_cvx.losses.duals import LossDual as LossDual


class Evaluation(NamedTuple):
    """A loss at one predictor, once the best intercept is added if the loss knows it."""

    value: float
    shift: Floats  # What was added to the intercept.
    residuals: Sequence[Writer]  # For each shard, wᵢ ∇ℓ(zᵢ).
    curvature: Sequence[Writer] | None  # The diagonal of wᵢ ∇²ℓ(zᵢ), or None if it is wᵢ.
    # s ↦ −Σᵢ wᵢ ℓ*(s ∇ℓ(zᵢ)), or None if the residuals are not a dual point.
    dual_value: Callable[[float], float] | None
    residual_norm: float = math.inf  # At least √(Σᵢ wᵢ ‖∇ℓ(zᵢ)‖²).
    drift: float = 0.0  # The most that a row of G differs between the residuals and the dual point.


class DataLoss(ABC):
    """Σᵢ wᵢ ℓ(zᵢ, yᵢ) on the rows of one design, for weights that sum to 1.

    The solver's thresholds assume residuals and curvature near 1. So a loss may have units of its
    own: the user's predictor is origin + unit · z, and the user's objective is objective_unit
    times the solver's.
    """

    origin: Floats | float = 0.0
    unit = objective_unit = 1.0
    has_dual = False
    ignores_shifts = False  # Whether adding one number to all of zᵢ changes nothing.
    suits_float32 = False
    rounding_floor = 0.0  # The rounding error of even a tiny value, in machine epsilons.

    def __init__(self, design: Design) -> None:
        self._design, self._blocks, self._team = design, design.blocks, design.team

    def first_intercept(self) -> Floats:
        """The best intercept with no features, or a guess at it."""
        return np.zeros(self._design.n_outputs)

    @abstractmethod
    def smooth(self, X: Selection, centring: Floats) -> Smooth:
        """The loss as a function of these columns' coefficients, for FISTA."""

    @abstractmethod
    def evaluate(self, z: Floats, room: float = 0.0) -> Evaluation:
        """For the certificate, in float64. z is in blocks, and becomes the evaluation's storage.

        The search for the best intercept may stop once the `drift` is at most `room`.
        """

    def dual(self) -> LossDual | None:
        """The dual point R = 0, if the loss is one that the Newton finish can work with."""
        return None

    def _given(self, stored: Floats) -> list[Given]:
        return list(map(Given, self._team.split(stored)))


class CompiledLoss(DataLoss):
    """A loss whose derivative is a kernel, so that FISTA's whole loop is compiled."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self._made: dict[np.dtype[Any], Sequence[Derivative]] = {}

    @abstractmethod
    def _derivatives(self, dtype: np.dtype[Any]) -> Sequence[Derivative]:
        """One for each shard of rows."""

    def smooth(self, X: Selection, centring: Floats) -> Smooth:
        if X.dtype not in self._made:
            self._made[X.dtype] = self._derivatives(X.dtype)
        return X.composed_with(self._made[X.dtype], centring)
