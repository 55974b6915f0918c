"""A penalty as a plain sum of norms, and the zeros and ties that hold where some of them vanish."""

from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.penalties.fusion import Fusion


class Norms(NamedTuple):
    """Σⱼ Σₗ strengths[j, l] ‖Πₗ βⱼ‖₂, with Πₗ βⱼ = 0 wherever is_held[j, l].

    Π₀ is the identity. Every other Πₗ centres the classes of one set, and zeroes the rest:
    Πₗ = diag(members[l]) − members[l] means[l]ᵀ.
    """

    members: Floats
    means: Floats
    firsts: Floats  # 1 at the first member of each set.
    strengths: Floats
    is_held: Mask

    def project(self, vectors: Floats) -> Floats:
        """Πₗ vectors[..., l, :], where an axis of length 1 serves every l."""
        # Taking a member's value off first keeps the rounding error in proportion to the result.
        offsets = vectors - np.einsum("...lk,lk->...l", vectors, self.firsts)[..., None]
        offsets -= np.einsum("...lk,lk->...l", offsets, self.means)[..., None]
        return np.asarray(offsets * self.members)

    def combination(self, factors: Floats) -> Floats:
        """Σₗ factors[j, l] Πₗ, for each row j."""
        blocks = -(self.members.T * factors[:, None, :]) @ self.means
        np.einsum("jkk->jk", blocks)[:] += factors @ self.members
        return np.asarray(blocks)

    def leaders(self) -> Indices:
        """For each row and class, the first class that it is tied to."""
        n_classes = self.members.shape[1]
        leaders = np.tile(np.arange(n_classes), (len(self.is_held), 1))
        tied = self.is_held[:, 1:, None] & (self.members[1:] > 0)
        while True:  # Tied sets that share a class pass their least leader on.
            least = np.where(tied, leaders[:, None], n_classes).min(axis=2, keepdims=True)
            offered = np.where(tied, least, n_classes).min(axis=1, initial=n_classes)
            if (leaders <= offered).all():
                return leaders
            leaders = np.minimum(leaders, offered)

    def holding(self, is_zero: Mask) -> Norms:
        """With these norms held at zero too, and those that then vanish left out of the sum."""
        held = self._replace(is_held=self.is_held | is_zero)
        leaders, inside = held.leaders()[:, None], self.members > 0
        first = np.take_along_axis(leaders, inside.argmax(axis=1)[None, :, None], axis=2)
        is_held = ((leaders == first) | ~inside).all(axis=2)
        is_held[:, 0] = held.is_held[:, 0]
        return self._replace(strengths=self.strengths * ~is_held, is_held=is_held)

    def of_rows(self, kept: Mask) -> Norms:
        return self._replace(strengths=self.strengths[kept], is_held=self.is_held[kept])


def multiresolution_norms(
    fusion: Fusion, features: Indices, weights: Floats, gamma: float, lam: float, n_classes: int
) -> Norms:
    """weights[j] (γ ‖βⱼ‖₂ + λ Ω(βⱼ)), for these features."""
    sizes = np.diff(fusion.starts)
    members = np.zeros((len(sizes) + 1, n_classes))
    members[0] = members[1 + np.repeat(np.arange(len(sizes)), sizes), fusion.members] = 1.0
    set_weights = fusion.weights[np.minimum(features, len(fusion.weights) - 1)]
    is_forced = np.isinf(set_weights)
    radii = np.insert(lam * np.where(is_forced, 0.0, set_weights), 0, gamma, axis=1)
    means = members / np.append(np.inf, sizes)[:, None]
    firsts = 1.0 * (means > 0) * (members.cumsum(axis=1) == 1)
    is_held = np.insert(is_forced, 0, False, axis=1)
    return Norms(members, means, firsts, weights[:, None] * radii, is_held)
