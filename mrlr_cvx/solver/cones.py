"""The penalty's norms as second-order cones, with Nesterov and Todd's Newton equations.

A norm ‖u‖, with u = strength · Π βⱼ, becomes the least t for which (t, u) is in the cone t ≥ ‖u‖.
Its dual variable is (1, y), in the same cone, and −y tends to a subgradient. Their product,
t + ⟨u, y⟩, is the norm's part of the gap. The axes of an array are rows, norms and classes.
"""

from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.penalties.base import Norms

# t − ‖u‖ and 1 − ‖y‖ are lost in rounding if a product is steered under this share of t.
_FINEST = 1e-14


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("...k,...k->...", a, b))


class Cones(NamedTuple):
    """Also a change of them."""

    t: Floats
    u: Floats
    y: Floats

    def products(self) -> Floats:
        return self.t + _dot(self.u, self.y)

    def lengths(self) -> Floats:
        return np.sqrt(_dot(self.u, self.u))

    def moved(self, change: Cones, step: float) -> Cones:
        return Cones(self.t + step * change.t, self.u + step * change.u, self.y + step * change.y)


class ConeEquations:
    """Δ(t, u) + W² (0, Δy) = μ (1, y)⁻¹ − (t, u), where W² = η² (2wwᵀ − J) maps (1, y) to (t, u).

    J is diag(1, −1, …, −1), det x = xᵀJx, and x⁻¹ = Jx / det x.
    """

    def __init__(self, cones: Cones, norms: Norms) -> None:
        t, u, y = self._cones = cones
        self._norms = norms
        self._primal_det, self._dual_det = t**2 - _dot(u, u), 1.0 - _dot(y, y)
        primal, dual = np.sqrt(self._primal_det), np.sqrt(self._dual_det)
        length = np.sqrt(2.0 + 2.0 * cones.products() / (primal * dual))
        self._eta_squared = primal / dual
        self._factors = norms.strengths**2 / self._eta_squared
        self._w_first = (t / primal + 1.0 / dual) / length
        self._w = u / (primal * length)[..., None] - y / (dual * length)[..., None]
        # (I + 2wwᵀ)⁻¹ = I − damping · wwᵀ
        self._damping = 2.0 / (1.0 + 2.0 * _dot(self._w, self._w))

    def rough_hessian(self) -> Floats:
        """Σₗ strength² Πₗ (I + 2wwᵀ)⁻¹ Πₗ / η² for each row, in which small terms may be lost."""
        weighted = self._w * (self._factors * self._damping)[..., None]
        along_w = weighted.transpose(0, 2, 1) @ self._w
        return np.asarray(self._norms.combination(self._factors) - along_w)

    def hessian(self, axes: Floats) -> Floats:
        """The same in other axes, from the square root I − wwᵀ · 2 / (r + r²), r² = 1 + 2‖w‖²."""
        n_rows, n_norms, n_classes = self._w.shape
        r = np.sqrt(2.0 / self._damping)
        along_w = (self._w @ axes) * (self._damping * r / (1.0 + r))[..., None]
        roots = self._norms.project(axes.transpose(0, 2, 1)[:, :, None])
        roots -= along_w.transpose(0, 2, 1)[..., None] * self._w[:, None]
        roots *= np.sqrt(self._factors)[:, None, :, None]
        roots = roots.reshape(n_rows, n_classes, n_norms * n_classes)
        return np.asarray(roots @ roots.transpose(0, 2, 1))

    def centring(self, mu: float) -> Cones:
        """The change that the equations ask for if β stays."""
        t, u, y = self._cones
        scale = np.maximum(mu, _FINEST * t) / self._dual_det
        return self._solved(scale - t, np.zeros(u.shape), -scale[..., None] * y - u)

    def following(self, rows_change: Floats) -> Cones:
        """What a change of β adds to that."""
        du = self._norms.strengths[..., None] * self._norms.project(rows_change[:, None])
        return self._solved(0.0, du, -du)

    def _solved(self, first: Floats | float, du: Floats, rest: Floats) -> Cones:
        """From Δt + 2η² w₀ ⟨w, Δy⟩ = first, and η² (I + 2wwᵀ) Δy = rest."""
        along_w = self._damping * _dot(self._w, rest)
        dy = (rest - along_w[..., None] * self._w) / self._eta_squared[..., None]
        return Cones(first - self._w_first * along_w, du, dy)

    def overshoot(self, change: Cones) -> float:
        """1 / (the longest step that stays in every cone), from det(x + step · Δx) = 0."""
        (t, u, y), (dt, du, dy) = self._cones, change
        a = np.array([dt**2 - _dot(du, du), -_dot(dy, dy)])
        b = np.array([t * dt - _dot(u, du), -_dot(y, dy)])
        c = np.array([self._primal_det, self._dual_det])
        return float(((np.sqrt(np.maximum(b**2 - a * c, 0.0)) - b) / c).max(initial=0.0))
