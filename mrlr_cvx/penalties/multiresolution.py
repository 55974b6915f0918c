"""h(ν) = γ‖ν‖₂ + λ Ω(ν), where Ω is the fusion term.

Its prox fuses and then shrinks (Lemma 1). Zero is optimal for a row iff its score, ‖fusion prox of
gⱼ at λ‖, is at most γ. The conjugate is then 0, and otherwise inf, or with a ridge r, finite:
(score − γ)² / 2r.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import kernel, with_methods
from mrlr_cvx.kernels.vectors import DOUBLES, load, store
from mrlr_cvx.penalties.base import DualTest, RowPenalty
from mrlr_cvx.penalties.fusion import Fusion, fuse, fusion_value, make_ties_exact
from mrlr_cvx.penalties.shrinkage import lemma_1_factor, row_norm

# Algorithm 2 cannot settle more finely than this, relative to the row's norm.
_ROUNDING = 2e-15


@with_methods
class Rows(NamedTuple):
    """The penalty of some features' rows. `weights` and `ridges` are those of every feature."""

    features: Indices
    gamma: float
    lam: float
    weights: Floats
    ridges: Floats
    fusion: Fusion
    duals: Floats  # Algorithm 2's, a row each, kept so that the next call starts from them.

    def prox(self, rows: Floats, step: float, error: float) -> None:
        for j in range(len(self.features)):
            feature = self.features[j]
            weight, norm = step * self.weights[feature], row_norm(rows, j)
            gamma, lam = weight * self.gamma, weight * self.lam
            # Fusing never lengthens a row, so a short one is removed without it.
            if (lam > 0.0 or self.fusion.forces_ties) and norm > gamma:
                tolerance = max(1e-2 * step * error, _ROUNDING * norm)
                fuse(self.fusion, feature, rows[j], lam, self.duals[j], tolerance)
                make_ties_exact(self.fusion, feature, rows[j], tolerance)
                norm = row_norm(rows, j)
            # The prox of a norm plus ½ r ‖ν‖² is that of the norm, over 1 + τ r.
            factor = lemma_1_factor(norm, gamma) / (1.0 + step * self.ridges[feature])
            for k in range(0, rows.shape[1], DOUBLES):
                store(rows, j, k, factor * load(rows, j, k) + 0.0)  # −0 + 0 = 0


@dataclass(frozen=True, kw_only=True)
class Multiresolution(RowPenalty):
    fusion: Fusion

    is_norm = favours_centred_rows = True

    @cached_property
    def _duals(self) -> Floats:
        """Those that the last scores left, for every row."""
        return np.zeros((len(self.weights), self.fusion.n_duals))

    def _rows(self, features: Indices, gamma: float, duals: Floats) -> Rows:
        return Rows(features, gamma, self.lam, self.weights, self.ridges, self.fusion, duals)

    def on(self, features: Indices, gamma: float) -> Rows:
        # At an optimum, the prox's duals are minus those of the scores.
        return self._rows(features, gamma, -self._duals.take(features, axis=0))

    def value(self, features: Indices, rows: Floats, gamma: float) -> float:
        return _value(self._rows(features, gamma, self._duals), rows)

    def dual_test(self, slope: Floats, gamma: float, tol: float) -> DualTest:
        penalty, scores = self._rows(self.usable, gamma, self._duals), np.empty(len(self.weights))
        fused = np.zeros((1, slope.shape[1]))
        s = _score_rows(penalty, slope, 0.5 * gamma, 1e-2 * tol * gamma, scores, fused)
        conjugates = [(s, 0.0)] if self.penalises_all(gamma) else []
        if self.has_ridge:
            conjugates.append((1.0, _conjugate_with_ridge(penalty, slope, scores, fused)))
        return DualTest(scores, conjugates)


@kernel
def _value(penalty: Rows, rows: Floats) -> float:
    value = 0.0
    for j in range(len(penalty.features)):
        feature, norm = penalty.features[j], row_norm(rows, j)
        fusion = fusion_value(penalty.fusion, feature, rows[j]) if penalty.lam > 0.0 else 0.0
        value += penalty.weights[feature] * (penalty.gamma * norm + penalty.lam * fusion)
        value += 0.5 * penalty.ridges[feature] * norm**2
    return value


@kernel
def _fused_norm(
    penalty: Rows, slope: Floats, j: int, s: float, fused: Floats, error: float
) -> float:
    """fused[0] = the fusion prox of s gⱼ / weights[j], and its norm.

    An unpenalised row is not divided, and has only its forced ties.
    """
    weight, lam = (penalty.weights[j], penalty.lam) if penalty.weights[j] > 0.0 else (1.0, 0.0)
    for k in range(0, slope.shape[1], DOUBLES):
        store(fused, 0, k, (s / weight) * load(slope, j, k))
    if lam > 0.0 or penalty.fusion.forces_ties:
        tolerance = max(error, _ROUNDING * row_norm(fused, 0))
        fuse(penalty.fusion, j, fused[0], lam, penalty.duals[j], tolerance)
    return row_norm(fused, 0)


@kernel
def _score_rows(
    penalty: Rows, slope: Floats, cutoff: float, error: float, scores: Floats, fused: Floats
) -> float:
    """Score each row, and return an s ≤ 1, all but the largest, at which s · slope passes.

    A score under γ is an upper bound: a close one above `cutoff`, and any below it.
    Unpenalised and excluded rows score 0.
    """
    s = 1.0
    for j in range(len(scores)):
        if not 0.0 < penalty.weights[j] < math.inf:
            scores[j] = 0.0
            continue
        scores[j] = row_norm(slope, j) / penalty.weights[j]
        if scores[j] > cutoff:
            scores[j] = _fused_norm(penalty, slope, j, 1.0, fused, max(error, 0.05 * penalty.gamma))
        if scores[j] > penalty.gamma and penalty.fusion.n_duals:  # Algorithm 2 has to settle.
            scores[j] = _fused_norm(penalty, slope, j, 1.0, fused, error)
        # The score of s g is convex in s and 0 at 0, so it is at most s times the score of g.
        if s * scores[j] > penalty.gamma > 0.0:
            norm = _fused_norm(penalty, slope, j, s, fused, error)
            if norm > penalty.gamma:
                # A Newton step in s, then that bound again, which makes the row pass.
                fusion = penalty.lam * fusion_value(penalty.fusion, j, fused[0])
                s *= (penalty.gamma * norm + fusion) / (norm**2 + fusion)
                s *= min(1.0, penalty.gamma / _fused_norm(penalty, slope, j, s, fused, error))
    return s


@kernel
def _conjugate_with_ridge(penalty: Rows, slope: Floats, scores: Floats, fused: Floats) -> float:
    value = 0.0
    for j in range(len(scores)):
        if penalty.weights[j] == 0.0:
            value += _fused_norm(penalty, slope, j, 1.0, fused, 0.0) ** 2 / (
                2.0 * penalty.ridges[j]
            )
        elif scores[j] > penalty.gamma:
            beyond = penalty.weights[j] * (scores[j] - penalty.gamma)
            value += beyond**2 / (2.0 * penalty.ridges[j])
    return value
