"""One problem, once its arguments are checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import softmax

from mrlr_reference.checks import Array, coarse_rows, finite_array
from mrlr_reference.errors import InputError
from mrlr_reference.losses import Loss, Multinomial, OwnLoss
from mrlr_reference.own_terms import OwnTerm
from mrlr_reference.penalties import OwnPenalty, Penalty


@dataclass(frozen=True)
class Instance:
    """Σᵢ row_weightsᵢ loss(zᵢ, yᵢ) + penalty(beta), with Z = X beta + intercept + offset.

    The row weights are positive and sum to 1: `has_weight` marks the given rows that are here.
    An `objective` from the user stands in for both the loss and the penalty.
    """

    X: Any
    Y: Array
    gamma: float
    lam: float
    loss: Loss
    penalty: Penalty
    objective: OwnTerm | None
    offset: Array
    fit_intercept: bool
    row_weights: Array
    has_weight: NDArray[np.bool_]

    @property
    def shape(self) -> tuple[int, int]:
        """That of beta."""
        return self.X.shape[1], self.Y.shape[1]

    @property
    def has_own_terms(self) -> bool:
        own = isinstance(self.loss, OwnLoss) or isinstance(self.penalty, OwnPenalty)
        return own or self.objective is not None

    @property
    def is_coarse(self) -> bool:
        return isinstance(self.loss, Multinomial) and bool(coarse_rows(self.Y).any())

    @property
    def has_gap(self) -> bool:
        """Whether the problem is convex, and a dual point with a finite value can be found."""
        if self.is_coarse:
            return False
        if self.has_own_terms or self.penalty.ridge.all():
            return True
        return self.gamma > 0 and bool(self.penalty.feature_weights[self.can_enter].all())

    def predictor(self, beta: Array, intercept: Array) -> Array:
        return np.asarray(self.X @ beta + intercept + self.offset)

    def expectation_step(self, Z: Array) -> Instance:
        """The convex problem in which each coarse label is softmax(z) inside its set."""
        if not self.is_coarse:
            return self
        inside = softmax(np.where(self.Y > 0, Z, -np.inf), axis=1)
        return replace(self, Y=np.where(coarse_rows(self.Y)[:, None], inside, self.Y))

    def coefficients(self, beta: ArrayLike, intercept: ArrayLike | None) -> tuple[Array, Array]:
        p, K = self.shape
        if intercept is None and self.fit_intercept:
            raise InputError("The intercept is missing. Give it, or pass fit_intercept=False.")
        beta = finite_array("beta", beta)
        intercept = np.zeros(K) if intercept is None else finite_array("intercept", intercept)
        if K == 1:
            beta, intercept = beta[:, None] if beta.ndim == 1 else beta, np.atleast_1d(intercept)
        if beta.shape != (p, K) or intercept.shape != (K,):
            raise InputError(
                f"beta and intercept have shapes {beta.shape} and {intercept.shape}, but need "
                f"{(p, K)} and {(K,)}. If beta has a row per class, transpose it."
            )
        return beta, intercept

    def allows(self, beta: Array, intercept: Array) -> bool:
        return self.penalty.allows(beta) and (self.fit_intercept or not intercept.any())

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The weighted mean of each column, and its sd, which is 0 for a constant column.

        Only an intercept can absorb a mean. Without one they are 0 and the root mean square.
        """
        w, sd = self.row_weights, np.zeros(self.X.shape[1])
        mean = w @ self.X if self.fit_intercept else np.zeros(len(sd))
        by_column = self.X.tocsc() if sparse.issparse(self.X) else self.X
        width = 1 + 2**22 // self.X.shape[0]
        for start in range(0, len(sd), width):
            block = by_column[:, start : start + width]
            block = block.toarray() if sparse.issparse(block) else block
            if self.fit_intercept:
                block = block - block[0]
                block -= w @ block
            sd[start : start + width] = np.sqrt(w @ block**2)
        return mean, np.where(sd > 1e-13 * np.abs(mean), sd, 0.0)

    @property
    def can_enter(self) -> NDArray[np.intp]:
        """The columns that are neither constant nor excluded."""
        return np.flatnonzero((self.moments[1] > 0) & ~self.penalty.is_excluded)

    @cached_property
    def null_model(self) -> tuple[Array, float]:
        """The best intercept for beta = 0, and the size of the residuals that it leaves."""
        intercept = np.zeros(self.shape[1])
        if isinstance(self.loss, OwnLoss) or self.objective is not None or self.is_coarse:
            return intercept, 1.0
        if self.fit_intercept:
            intercept = self.loss.best_shift(self.offset, self.Y, self.row_weights)[0]
        R = self.loss.gradient(self.offset + intercept, self.Y)
        return intercept, self.loss.unit(R, self.row_weights) or 1.0

    @property
    def unit(self) -> float:
        """The natural size of a change in Z. The objective's is its square."""
        return self.null_model[1]

    def on_given_rows(self, rows: Array) -> Array:
        """With zeros for the rows of weight 0, which were dropped."""
        given = np.zeros((len(self.has_weight), rows.shape[1]))
        given[self.has_weight] = rows
        return given
