"""A design, a loss and a penalty, in the coordinates that the solver works in."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.storage import Design
from mrlr_cvx.inputs import as_floats, check_finite
from mrlr_cvx.losses.base import DataLoss
from mrlr_cvx.penalties.base import RowPenalty
from mrlr_cvx.solver.point import Point


@dataclass(frozen=True)
class Problem:
    """Columns are standardised, and z is in the loss's unit. So row j of a point is sd[j] / unit
    times row j of beta. The penalty is scaled to match, which leaves the objective as it was."""

    design: Design
    loss: DataLoss
    penalty: RowPenalty

    def at(self, lam: float) -> Problem:
        return replace(self, penalty=replace(self.penalty, lam=lam))

    def has_gap(self, gamma: float) -> bool:
        return self.loss.has_dual and self.penalty.is_coercive(gamma)

    def intercept_only(self) -> Point:
        return Point(np.zeros(0, np.int64), self.loss.first_intercept()[None])

    def tidied(self, point: Point) -> Point:
        """A point that is no worse: its rows centred if that costs nothing, and no zero rows."""
        return point.tidied(self.loss.ignores_shifts and self.penalty.favours_centred_rows)

    def to_point(self, beta: ArrayLike, intercept: ArrayLike) -> Point:
        design, usable = self.design, self.penalty.usable
        beta, intercept = as_floats("beta", beta), as_floats("intercept", intercept)
        if beta.shape != (design.n_features, design.n_outputs) or intercept.shape != beta.shape[1:]:
            raise ValueError(
                f"The start has shapes {beta.shape} and {intercept.shape}, but this problem needs "
                f"beta {(design.n_features, design.n_outputs)} and intercept {(design.n_outputs,)}."
            )
        check_finite("beta", beta)
        check_finite("intercept", intercept)
        intercept = (intercept + design.mean @ beta - self.loss.origin) * design.has_intercept
        rows = np.vstack([beta[usable] * design.sd[usable, None], intercept])
        return Point(usable, rows / self.loss.unit)

    def to_users_units(self, point: Point) -> tuple[Floats, Floats]:
        """The point's rows of beta, and its intercept, which is centred if the loss allows."""
        loss = self.loss
        rows = self.design.unstandardised(point.features, loss.unit * point.rows)
        values, intercept = rows[:-1], loss.origin + rows[-1]
        if loss.ignores_shifts:
            intercept -= intercept.sum() / len(intercept)
        return values, intercept
