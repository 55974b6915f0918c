"""What the solver asks of a penalty. Each penalty is a file beside this one.

The prox with step τ is argmin ½‖ν − η‖² + τ · penalty(ν).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import kernel
from mrlr_cvx.penalties.norms import Norms as Norms


class Prox(Protocol):
    def prox(self, rows: Floats, step: float, error: float) -> None:
        """In place, on padded rows. An iterative prox may be off by about step · error."""


@kernel
def _compiled_prox(penalty: Prox, rows: Floats, step: float, error: float) -> None:
    penalty.prox(rows, step, error)


class Called:
    """Any prox, for Python to call. One that is a NamedTuple needs compiling."""

    def __init__(self, penalty: Prox) -> None:
        self._penalty = penalty

    def prox(self, rows: Floats, step: float = 1.0, error: float = 0.0) -> None:
        if isinstance(self._penalty, tuple):
            _compiled_prox(self._penalty, rows, step, error)
        else:
            self._penalty.prox(rows, step, error)


class DualTest(NamedTuple):
    """What a penalty h says of G, the loss's gradient in beta."""

    scores: Floats  # Zero is optimal for row j if scores[j] ≤ γ.
    conjugates: list[tuple[float, float]]  # Pairs (s, at least h*(−s G)) for which that is finite.


@dataclass(frozen=True, kw_only=True)
class RowPenalty(ABC):
    """Σⱼ weights[j] h(βⱼ; γ, λ) + ½ ridges[j] ‖βⱼ‖², in the solver's coordinates.

    A weight of 0 leaves a row with only its ridge, and inf excludes the row.
    """

    weights: Floats
    ridges: Floats
    lam: float = 0.0

    # h is γ times a norm, plus a seminorm. Then scores do not depend on γ, and there is a dual.
    is_norm: ClassVar[bool] = False
    can_stretch: ClassVar[bool] = False
    # Taking a row's mean from it never raises h.
    favours_centred_rows: ClassVar[bool] = False

    @abstractmethod
    def on(self, features: Indices, gamma: float) -> Prox:
        """The prox of these features' rows. Any further row, such as the intercept, is left."""

    def stretched(self, prox: Prox, factors: Floats) -> Prox:
        """That prox for rows uⱼ = βⱼ / factors[j]. Only a penalty that `can_stretch` has it."""
        raise NotImplementedError

    @abstractmethod
    def value(self, features: Indices, rows: Floats, gamma: float) -> float:
        """For padded rows of these features, with zero for all others."""

    def dual_test(self, slope: Floats, gamma: float, tol: float) -> DualTest:
        """The conjugates are good to a small part of `tol`.

        With only a prox to go by: zero is optimal for row j iff prox(−gⱼ) = 0.
        """
        stepped, scores = -slope[self.usable], np.zeros(len(self.weights))
        Called(self.on(self.usable, gamma)).prox(stepped)
        scores[self.usable[stepped.any(axis=1)]] = 2.0 * gamma + 1.0
        return DualTest(scores, [])

    def norms(self, features: Indices, gamma: float, n_outputs: int) -> Norms | None:
        """These rows' h as a sum of norms, if it is one. The Newton finish needs that."""
        return None

    def check(self, gamma: float) -> None:  # noqa: B027
        """Raise if the prox is plainly wrong at this γ. The package's own have tests instead."""

    @cached_property
    def usable(self) -> Indices:
        return np.flatnonzero(np.isfinite(self.weights))

    @cached_property
    def unpenalised(self) -> Indices:
        return np.flatnonzero(self.weights == 0)

    @cached_property
    def has_ridge(self) -> bool:
        return bool(self.ridges.any())

    def penalises_all(self, gamma: float) -> bool:
        return gamma > 0 and len(self.unpenalised) == 0

    def is_coercive(self, gamma: float) -> bool:
        """Whether it is known to grow in every direction, so that a minimiser exists."""
        return self.is_norm and (self.has_ridge or self.penalises_all(gamma))

    def strengths(self, features: Indices, gamma: float) -> Floats:
        """How hard it holds each row. The gap is about a row's violation over its strength."""
        thresholds = gamma * self.weights[features]
        if not self.has_ridge:
            return thresholds
        return np.maximum(thresholds, np.minimum(self.ridges[features], 1.0))

    def without_penalised_rows(self) -> Self:
        return replace(self, weights=np.where(self.weights == 0, 0.0, np.inf))
