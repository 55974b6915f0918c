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
from mrlr_cvx.kernels.compilation import inline, kernel, with_methods
from mrlr_cvx.kernels.vectors import DOUBLES, load, store
from mrlr_cvx.penalties.base import DualTest, Prox, RowPenalty
from mrlr_cvx.penalties.fusion import Fusion, fuse, fusion_value, make_ties_exact
from mrlr_cvx.penalties.norms import Norms, multiresolution_norms
from mrlr_cvx.penalties.shrinkage import lemma_1_factor, row_norm

# Algorithm 2 cannot settle more finely than this, relative to the row's norm.
_ROUNDING = 2e-15
_NO_ROWS = np.zeros(0, np.int64)


@with_methods
class Rows(NamedTuple):
    """The penalty of some features' rows. `weights` and `ridges` are those of every feature."""

    features: Indices
    gamma: float
    lam: float
    weights: Floats
    ridges: Floats
    fusion: Fusion
    duals: Floats | None  # Algorithm 2's, a row each, so that the next call starts from them.

    def prox(self, rows: Floats, step: float, error: float) -> None:
        for j in range(len(self.features)):
            feature = self.features[j]
            weight, norm = step * self.weights[feature], row_norm(rows, j)
            gamma, lam = weight * self.gamma, weight * self.lam
            # Fusing never lengthens a row, so a short one is removed without it.
            if (lam > 0.0 or self.fusion.forces_ties) and norm > gamma:
                tolerance = max(1e-2 * step * error, _ROUNDING * norm)
                fuse(self.fusion, feature, rows[j], lam, self.duals, j, tolerance)
                make_ties_exact(self.fusion, feature, rows[j], self.duals, tolerance)
                norm = row_norm(rows, j)
            # The prox of a norm plus ½ r ‖ν‖² is that of the norm, over 1 + τ r.
            factor = lemma_1_factor(norm, gamma) / (1.0 + step * self.ridges[feature])
            for k in range(0, rows.shape[1], DOUBLES):
                store(rows, j, k, factor * load(rows, j, k) + 0.0)  # −0 + 0 = 0


@dataclass(frozen=True, kw_only=True)
class Multiresolution(RowPenalty):
    fusion: Fusion

    is_norm = can_stretch = favours_centred_rows = True

    @cached_property
    def _latest(self) -> list[Rows]:
        """The last prox that was handed out. Only its rows have duals, as they can be large."""
        return []

    def _rows(self, features: Indices, gamma: float, duals: Floats | None = None) -> Rows:
        return Rows(features, gamma, self.lam, self.weights, self.ridges, self.fusion, duals)

    def on(self, features: Indices, gamma: float) -> Rows:
        if not self.fusion.n_duals:
            return self._rows(features, gamma)
        duals = np.zeros((len(features) + 1, self.fusion.n_duals))  # With a spare row.
        for old in self._latest:
            assert old.duals is not None
            _, here, there = np.intersect1d(features, old.features, True, return_indices=True)
            duals[here] = old.duals[there]
        self._latest[:] = [self._rows(features, gamma, duals)]
        return self._latest[0]

    def stretched(self, prox: Prox, factors: Floats) -> Rows:
        assert isinstance(prox, Rows)
        weights, ridges = self.weights.copy(), self.ridges.copy()
        weights[prox.features] *= factors
        ridges[prox.features] *= factors**2
        return prox._replace(weights=weights, ridges=ridges)

    def value(self, features: Indices, rows: Floats, gamma: float) -> float:
        return _value(self._rows(features, gamma), rows)

    def norms(self, features: Indices, gamma: float, n_outputs: int) -> Norms:
        return multiresolution_norms(
            self.fusion, features, self.weights[features], gamma, self.lam, n_outputs
        )

    def dual_test(self, slope: Floats, gamma: float, tol: float) -> DualTest:
        # At an optimum, the prox's duals are those of the scores, which are taken of −g.
        penalty = self.on(self._latest[0].features if self._latest else _NO_ROWS, gamma)
        scores, fused = np.empty(len(self.weights)), np.zeros((1, slope.shape[1]))
        s = _score_rows(penalty, slope, 1e-2 * tol * gamma, scores, fused)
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


@inline
def _slot(duals: Floats | None, features: Indices, position: int, j: int) -> int:
    """Where row j has its duals: at its position among `features`, or in the cleared spare row."""
    if duals is None:
        return 0
    if position < len(features) and features[position] == j:
        return position
    for t in range(duals.shape[1]):
        duals[len(features), t] = 0.0
    return len(features)


@inline
def _fused_norm(
    penalty: Rows, slope: Floats, j: int, slot: int, s: float, fused: Floats, error: float
) -> float:
    """fused[0] = the fusion prox of −s gⱼ / weights[j], and its norm.

    An unpenalised row is not divided, and has only its forced ties.
    """
    weight, lam = (penalty.weights[j], penalty.lam) if penalty.weights[j] > 0.0 else (1.0, 0.0)
    for k in range(0, slope.shape[1], DOUBLES):
        store(fused, 0, k, (-s / weight) * load(slope, j, k))
    if lam > 0.0 or penalty.fusion.forces_ties:
        tolerance = max(error, _ROUNDING * row_norm(fused, 0))
        fuse(penalty.fusion, j, fused[0], lam, penalty.duals, slot, tolerance)
    return row_norm(fused, 0)


@kernel
def _score_rows(penalty: Rows, slope: Floats, error: float, scores: Floats, fused: Floats) -> float:
    """Score each row, and return an s ≤ 1, all but the largest, at which s · slope passes.

    A score under γ is an upper bound: a close one above γ / 2, and any below it. At γ = 0, the same
    holds of the largest score. Unpenalised and excluded rows score 0.
    """
    gamma, features = penalty.gamma, penalty.features
    s, level, position = 1.0, gamma, 0
    for j in range(len(scores)):
        position += position < len(features) and features[position] < j
        is_penalised = 0.0 < penalty.weights[j] < math.inf
        scores[j] = row_norm(slope, j) / penalty.weights[j] if is_penalised else 0.0
        if scores[j] <= 0.5 * level:
            continue
        slot = _slot(penalty.duals, features, position, j)
        scores[j] = _fused_norm(penalty, slope, j, slot, 1.0, fused, max(error, 0.05 * level))
        if scores[j] > level and penalty.fusion.n_duals:  # Algorithm 2 has to settle.
            scores[j] = _fused_norm(penalty, slope, j, slot, 1.0, fused, error)
        if gamma == 0.0:
            level = max(level, scores[j])
        # The score of s g is convex in s and 0 at 0, so it is at most s times the score of g.
        elif s * scores[j] > gamma:
            norm = _fused_norm(penalty, slope, j, slot, s, fused, error)
            if norm > gamma:
                # A Newton step in s, then that bound again, which makes the row pass.
                fusion = penalty.lam * fusion_value(penalty.fusion, j, fused[0])
                s *= (gamma * norm + fusion) / (norm * norm + fusion)
                s *= gamma / max(gamma, _fused_norm(penalty, slope, j, slot, s, fused, error))
    return s


@kernel
def _conjugate_with_ridge(penalty: Rows, slope: Floats, scores: Floats, fused: Floats) -> float:
    value = 0.0
    for j in range(len(scores)):
        beyond = penalty.weights[j] * (scores[j] - penalty.gamma)
        # Only an exact score serves here, and at γ = 0 most are bounds.
        if penalty.weights[j] == 0.0 or (penalty.gamma == 0.0 and beyond > 0.0):
            slot = _slot(penalty.duals, penalty.features, len(penalty.features), j)
            beyond = _fused_norm(penalty, slope, j, slot, 1.0, fused, 0.0)
            beyond *= penalty.weights[j] if penalty.weights[j] > 0.0 else 1.0
        if beyond > 0.0:
            value += beyond**2 / (2.0 * penalty.ridges[j])
    return value
