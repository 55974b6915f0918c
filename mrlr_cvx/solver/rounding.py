"""What rounding can hide from the difference of the objective and its dual.

It is about 1e-15 of an ordinary objective, but far more of one that is nearly zero, or where an
outlier has made the coefficients of standardised columns huge.
"""

import math
import sys

import numpy as np

from mrlr_cvx.losses.base import DataLoss, Evaluation
from mrlr_cvx.solver.point import Point

EPSILON = sys.float_info.epsilon
# A larger slope is not float64's rounding, and the certifier has allowed for it in another way.
_BALANCED = 1e-13


def rounding_allowance(
    loss: DataLoss, evaluation: Evaluation, point: Point, intercept_slope: float
) -> float:
    """z is off by about ε ‖rows‖, and the residuals' root mean square is at most √(2 · loss).

    The dual also leaves out ⟨intercept, its slope⟩, which rounding keeps from being exactly 0.
    """
    squares = np.vecdot(point.rows.T, point.rows.T).tolist()
    size = math.sqrt(sum(squares)) + math.sqrt(len(squares))
    in_loss = loss.rounding_floor + size * math.sqrt(2.0 * abs(evaluation.value))
    return EPSILON * in_loss + min(intercept_slope, _BALANCED) * math.hypot(
        *point.rows[-1].tolist()
    )
