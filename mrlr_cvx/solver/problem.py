"""One data set with its sets of classes, checked and laid out for any number of fits."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.storage import make_design
from mrlr_cvx.inputs import (
    as_floats,
    check_finite,
    check_matrix,
    check_row_weights,
    check_weights,
    count_threads,
)
from mrlr_cvx.kernels.alignment import padded
from mrlr_cvx.losses.blocks import Multinomial
from mrlr_cvx.losses.labels import Labels, check_labels
from mrlr_cvx.penalties.sets import Sets, check_sets
from mrlr_cvx.solver.point import Point


class Problem:
    """The solver works on standardised columns, where row j of beta is sd[j] times as long and
    so has its penalty divided by sd[j]. That changes the coordinates, not the objective.

    `standardize=True` multiplies the feature weights by sd, which does change it: the result is
    that of standardising X first.
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike | Labels,
        sets: Sets,
        set_weights: ArrayLike | None = None,
        feature_weights: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        standardize: bool = False,
        n_jobs: int | None = 1,
    ) -> None:
        X = check_matrix(X)
        labels = y if isinstance(y, Labels) else check_labels(y, X.shape[0])
        weights = check_row_weights(sample_weight, X.shape[0])
        if not weights.all():
            X, labels, weights = X[weights > 0], labels.take(weights > 0), weights[weights > 0]
        weights /= weights.sum()
        self.n_features, self.n_classes = X.shape[1], labels.n_classes
        self.shares, self.is_convex = labels.class_shares(weights), not labels.is_coarse.any()
        self.fusion = check_sets(sets, set_weights, self.n_classes)
        given = check_weights(
            "feature_weights", feature_weights, self.n_features, "column of X", allow_inf=True
        )

        self.design = make_design(X, weights, self.n_classes, count_threads(n_jobs))
        usable = np.isfinite(given) & (self.design.sd > 0)
        self.penalty_weights = np.full(self.n_features, np.inf)
        scale = 1.0 if standardize else self.design.sd[usable]
        self.penalty_weights[usable] = given[usable] / scale
        self.unpenalised = np.flatnonzero(self.penalty_weights == 0)
        self.usable = np.flatnonzero(usable)

        filler = (0, self.design.n_padded_rows - len(weights))
        self._labels = replace(labels, codes=np.pad(labels.codes, filler))
        self._weights = np.pad(weights, filler)
        self._losses: dict[np.dtype[Any], list[Multinomial]] = {}

    def penalises_all(self, gamma: float) -> bool:
        """If so, a minimiser exists, and shrinking the residual makes it a dual point."""
        return gamma > 0 and len(self.unpenalised) == 0

    def losses(self, dtype: DTypeLike) -> list[Multinomial]:
        """The loss of each shard of rows."""
        if np.dtype(dtype) not in self._losses:
            padding = padded(np.zeros((1, self.n_classes)), dtype)
            padding[:, self.n_classes :] = -1e30
            codes, first_coarse = self._labels.codes, self._labels.first_coarse
            targets, weights = padded(self._labels.targets, dtype), self._weights.astype(dtype)
            self._losses[np.dtype(dtype)] = [
                Multinomial(codes[shard], targets, first_coarse, weights[shard], padding)
                for shard in self.design.team.shards
            ]
        return self._losses[np.dtype(dtype)]

    def intercept_only(self) -> Point:
        return Point(np.zeros(0, np.int64), np.log(self.shares)[None])

    def to_point(self, beta: ArrayLike, intercept: ArrayLike) -> Point:
        beta, intercept = as_floats("beta", beta), as_floats("intercept", intercept)
        if beta.shape != (self.n_features, self.n_classes) or intercept.shape != beta.shape[1:]:
            raise ValueError(
                f"The start has shapes {beta.shape} and {intercept.shape}, but this problem needs "
                f"beta {(self.n_features, self.n_classes)} and intercept {(self.n_classes,)}."
            )
        check_finite("beta", beta)
        check_finite("intercept", intercept)
        rows = beta[self.usable] * self.design.sd[self.usable, None]
        return Point(self.usable, np.vstack([rows, intercept + self.design.mean @ beta]))

    def to_units_of_x(self, point: Point) -> tuple[Floats, Floats]:
        """The point's rows of beta, and its intercept, centred."""
        values = point.rows[:-1] * self.design.inverse_sd[point.features, None]
        intercept = point.rows[-1] - np.einsum("j,jk", self.design.mean[point.features], values)
        return values, intercept - intercept.sum() / self.n_classes
