"""ℓ(z, y) = logsumexp(z) − ⟨z, y⟩, whose gradient is softmax(z) − y.

Its conjugate is ℓ*(r) = ⟨t, log t⟩ for t = y + r, if t is a vector of probabilities. The kernels
are in `softmax` and `probabilities`.

A dual point needs columns of P − Y with mean zero. If each mean is at most ε times its class's
share, the imbalance, then (1 − ε) P + ε 1uᵀ has that for some probabilities u. The columns of X
are centred, so this moves a row of G by at most ε. The concave dual keeps 1 − ε of its value.
"""

import math
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.blocks import Derivative
from mrlr_cvx.design.storage import Design
from mrlr_cvx.kernels.alignment import aligned
from mrlr_cvx.kernels.vectors import DOUBLES
from mrlr_cvx.losses import probabilities
from mrlr_cvx.losses.base import CompiledLoss, Evaluation
from mrlr_cvx.losses.duals import MultinomialDual
from mrlr_cvx.losses.intercept import MOST_FACTORISED, ByProducts, Factorised
from mrlr_cvx.losses.labels import Labels
from mrlr_cvx.losses.softmax import COARSE, Softmax, WithOffset

# A mean of P − Y that is this small is rounding error.
_BALANCED = 1e-14
_MAX_NEWTON_STEPS = 100
_LARGEST_FLOAT32_OFFSET = 30.0


class Multinomial(CompiledLoss):
    """With coarse labels it is not convex, and has no dual."""

    ignores_shifts = True
    rounding_floor = 2.0  # It takes logs of sums near 1.

    def __init__(
        self, design: Design, labels: Labels, weights: Floats, offset: Floats | None
    ) -> None:
        super().__init__(design)
        self.has_dual = not labels.is_coarse.any()
        if design.has_intercept:
            self._shares = labels.class_shares(weights)
        self._labels, self._row_weights = labels, weights
        self._exact = self._softmaxes(np.dtype(np.float64))

        self._offset, self.suits_float32 = None, True
        if offset is not None:  # The loss ignores a row's mean, and the intercept takes a column's.
            offset = offset - offset.mean(axis=1, keepdims=True)
            self.origin = -(weights @ offset) * design.has_intercept
            self._offset = self._blocks.of_matrix(offset + self.origin)
            self.suits_float32 = bool(np.abs(self._offset).max() < _LARGEST_FLOAT32_OFFSET)

    def first_intercept(self) -> Floats:
        return np.log(self._shares) if self._design.has_intercept else super().first_intercept()

    def dual(self) -> MultinomialDual:
        Y = self._labels.targets[self._labels.codes]
        offset = 0.0 if self._offset is None else self._blocks.to_matrix(self._offset, Y.shape[1])
        return MultinomialDual(self._row_weights, Y, np.zeros(Y.shape), offset, Y, Y)

    def _softmaxes(self, dtype: np.dtype[Any]) -> list[Softmax]:
        labels, blocks, n_classes = self._labels, self._blocks, self._labels.n_classes
        codes = blocks.of_vector(np.where(labels.is_coarse, COARSE, labels.codes), dtype)
        weights, Y = blocks.of_vector(self._row_weights, dtype), np.zeros((blocks.n_blocks, 0, 0))
        if not labels.are_classes:  # A row that only fills a block needs a set too.
            rows = np.resize(labels.codes, codes.shape)
            Y = labels.targets[rows].mT
        return [
            Softmax(
                n_classes,
                codes[shard],
                np.ascontiguousarray(Y[shard], dtype).reshape(-1, blocks.length),
                not self.has_dual,
                weights[shard],
            )
            for shard in self._team.shards
        ]

    def _derivatives(self, dtype: np.dtype[Any]) -> Sequence[Derivative]:
        losses = self._exact if dtype == np.float64 else self._softmaxes(dtype)
        if self._offset is None:
            return losses
        return list(map(WithOffset, losses, self._team.split(aligned(self._offset, dtype))))

    def _total(self, function: Callable[..., Any], *per_shard: Any) -> Any:
        """Σ over the shards of function(loss, ...)."""
        first, *others = self._team.map(function, self._exact, *per_shard)
        return sum(others, first)

    def evaluate(self, z: Floats, room: float = 0.0) -> Evaluation:
        if self._offset is not None:
            z += self._offset
            room = 0.0
        P = self._team.split(z)
        value, shift, imbalance = self._best_intercept(P, room)

        def dual_value(s: float) -> float:
            bound: float = self._total(probabilities.dual_value, P, repeat(s))
            if self._offset is not None:
                bound += s * self._total(
                    probabilities.residual_along, P, self._team.split(self._offset)
                )
            return (1.0 - imbalance) * bound

        return Evaluation(
            value,
            shift,
            residuals=list(map(probabilities.Derivatives, self._exact, P, repeat(1))),
            curvature=list(map(probabilities.Derivatives, self._exact, P, repeat(2))),
            dual_value=dual_value if imbalance <= room and self.has_dual else None,
            residual_norm=math.sqrt(min(abs(value), 2.0)),  # Pinsker: ‖p − y‖² ≤ ℓ
            drift=imbalance if imbalance <= room else 0.0,
        )

    def _best_intercept(self, P: list[Floats], room: float) -> tuple[float, Floats, float]:
        """Turn the predictor into probabilities, and minimise over the intercept by Newton steps.

        Returns the loss, the intercept's shift, and the imbalance that is left.
        """
        n_classes, team = self._labels.n_classes, self._team
        loss = self._total(probabilities.exponentiate_predictor, P)
        factors, shift, size = np.ones(n_classes), np.zeros(n_classes), math.inf
        kind = Factorised if n_classes <= MOST_FACTORISED else ByProducts
        for remaining in reversed(range(_MAX_NEWTON_STEPS)):
            sums = np.zeros((len(P), n_classes, DOUBLES))
            loss += self._total(probabilities.tilt, P, repeat(factors), sums)
            if not self._design.has_intercept:
                return loss, shift, 0.0
            slope = sums.sum(axis=(0, 2))
            sizes = np.abs(slope)
            imbalance = 0.0 if sizes.max() <= _BALANCED else float((sizes / self._shares).max())
            if imbalance <= room or not (remaining and self.has_dual):
                break
            if size > 1e-2:  # After a short step, the last Hessian still serves.
                hessian = kind(team, [shard.weights for shard in self._exact], P, n_classes)
            step = hessian.step(slope, min(max(imbalance, 0.3 * room / imbalance, 1e-4), 0.1))
            size = np.abs(step).max()
            step /= max(1.0, 2.0 * size)
            shift += step
            factors = np.exp(step)
        return float(loss - self._shares @ shift), shift, imbalance
