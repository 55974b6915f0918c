"""h(ν) = γ‖ν‖₁ with no ridge, for the study's L1 competitor. Its dual norm is the largest entry."""

from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import with_methods
from mrlr_cvx.penalties.base import DualTest, Prox, RowPenalty


@with_methods
class _SoftThreshold(NamedTuple):
    thresholds: Floats

    def prox(self, rows: Floats, step: float, error: float) -> None:
        for j in range(len(self.thresholds)):
            threshold = step * self.thresholds[j]
            for k in range(rows.shape[1]):
                rows[j, k] -= min(max(rows[j, k], -threshold), threshold)


class Lasso(RowPenalty):
    is_norm = True

    def on(self, features: Indices, gamma: float) -> Prox:
        return _SoftThreshold(gamma * self.weights[features])

    def value(self, features: Indices, rows: Floats, gamma: float) -> float:
        return float(gamma * self.weights[features] @ np.abs(rows[: len(features)]).sum(axis=1))

    def dual_test(self, slope: Floats, gamma: float, tol: float) -> DualTest:
        scores = np.abs(slope[:-1]).max(axis=1) / np.where(self.weights > 0, self.weights, np.inf)
        if not self.penalises_all(gamma):
            return DualTest(scores, [])
        return DualTest(scores, [(gamma / scores.max(initial=gamma), 0.0)])
