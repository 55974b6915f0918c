"""Each loss with its dual variable R, which the Newton finish moves apart from the predictor z.

At a minimiser rᵢ = ∇ℓ(zᵢ). Before that they differ, so a row whose z is far off, or is mostly
rounding error, cannot spoil the dual point. All arrays are n × K, with no padding.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import xlog1py, xlogy

from mrlr_cvx.arrays import Floats


@dataclass(frozen=True)
class LossDual(ABC):
    """Any bound on R has a slack, and Newton's method steers their product to μ."""

    weights: Floats
    Y: Floats
    R: Floats

    @abstractmethod
    def value(self, z: Floats) -> float:
        """Σᵢ wᵢ ℓ(zᵢ), with a small relative error even if it is nearly zero."""

    @abstractmethod
    def dual_value(self, s: float) -> float:
        """−Σᵢ wᵢ ℓ*(s rᵢ)"""

    @abstractmethod
    def curvature(self) -> Floats:
        """D, for Hᵢ = diag dᵢ, less dᵢdᵢᵀ / Σ dᵢ if the loss ignores shifts."""

    @abstractmethod
    def mismatch(self, z: Floats, mu: float) -> Floats:
        """V, for Newton's equation Δrᵢ = Hᵢ (Δzᵢ + vᵢ)."""

    def started(self, shares: Floats, mu: float) -> Self:
        """Strictly inside any bounds, with rᵢ about as large as shares[i]."""
        return self

    def products(self) -> Floats:
        """Of each bound and its slack. They add up to this term's part of the gap."""
        return np.zeros(0)

    def overshoot(self, change: Floats, mu: float) -> float:
        """1 / (the longest step along `change` that stays inside the bounds)"""
        return 0.0

    def moved(self, change: Floats, mu: float, step: float) -> Self:
        return replace(self, R=self.R + step * change)


class SquaresDual(LossDual):
    def value(self, z: Floats) -> float:
        return float(self.weights @ ((z - self.Y) ** 2).sum(axis=1)) / 2

    def dual_value(self, s: float) -> float:
        return -float(self.weights @ (s * self.R * (self.Y + s * self.R / 2)).sum(axis=1))

    def curvature(self) -> Floats:
        return np.ones(self.R.shape)

    def mismatch(self, z: Floats, mu: float) -> Floats:
        return np.asarray(z - self.Y - self.R)


@dataclass(frozen=True)
class MultinomialDual(LossDual):
    """P = Y + R is positive, and log pᵢ = zᵢ + slackᵢ + a constant, with wᵢ pᵢₖ slackᵢₖ = μ.

    Both P and R are kept, as each has digits near 0 that the other has lost.
    """

    offset: Floats | float
    P: Floats
    slack: Floats

    def value(self, z: Floats) -> float:
        z = z + self.offset
        z -= z.max(axis=1, keepdims=True)
        others = np.sort(np.exp(z), axis=1)[:, :-1].sum(axis=1)
        return float(self.weights @ (np.log1p(others) - (self.Y * z).sum(axis=1)))

    def dual_value(self, s: float) -> float:
        R = np.maximum(s * self.R, -self.Y)
        T = self.Y + R
        t_log_t = np.where(self.Y == 1.0, xlog1py(T, R), xlogy(T, T))
        return float(self.weights @ (R * self.offset - t_log_t).sum(axis=1))

    def curvature(self) -> Floats:
        return self.P / (1.0 + self.slack)

    def mismatch(self, z: Floats, mu: float) -> Floats:
        return np.asarray(z + self.offset - np.log(self.P) + self._central_slack(self.P, mu))

    def started(self, shares: Floats, mu: float) -> Self:
        R = shares[:, None] * (1.0 / self.Y.shape[1] - self.Y)
        return replace(self, R=R, P=self.Y + R, slack=self._central_slack(self.Y + R, mu))

    def products(self) -> Floats:
        return np.asarray(self.weights[:, None] * self.P * self.slack)

    def overshoot(self, change: Floats, mu: float) -> float:
        in_slack = self._slack_change(change, mu) / self.slack
        return -float(min((change / self.P).min(), in_slack.min()))

    def moved(self, change: Floats, mu: float, step: float) -> Self:
        P, R = self.P + step * change, self.R + step * change
        # Each rᵢ sums to 0. The likeliest class takes up the rounding error.
        R[np.arange(len(R)), P.argmax(axis=1)] -= R.sum(axis=1)
        return replace(self, R=R, P=P, slack=self.slack + step * self._slack_change(change, mu))

    def _central_slack(self, P: Floats, mu: float) -> Floats:
        return np.asarray(mu / (self.weights[:, None] * P))

    def _slack_change(self, change: Floats, mu: float) -> Floats:
        """From (p + Δp) slack + p Δslack = μ / w"""
        return self._central_slack(self.P, mu) - self.slack * (1.0 + change / self.P)
