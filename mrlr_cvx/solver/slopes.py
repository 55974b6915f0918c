"""G = XᵀR for the certificate, as cheaply as its tolerance allows.

Along a path, R is nearly a combination a A + b B of its values at the last two passes over all of
X. A standardised column has Σᵢ wᵢ xᵢⱼ² = 1, so by Cauchy–Schwarz, for every feature j,

    ‖gⱼ − a xⱼᵀA − b xⱼᵀB‖ ≤ ‖R − a A − b B‖ / √(min w).

A row whose estimate passes the zero-row test by that much surely passes, and is not worked out.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.blocks import Writer
from mrlr_cvx.design.selection import Selection
from mrlr_cvx.design.storage import Design
from mrlr_cvx.kernels.alignment import padded_width
from mrlr_cvx.kernels.compilation import kernel
from mrlr_cvx.kernels.vectors import DOUBLES, load_doubles, total
from mrlr_cvx.losses.base import Evaluation
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.rounding import EPSILON

# With less room than this, float32 columns are not even laid out.
_LEAST_ROOM = 1e-7
# Estimates repay their own cost from so many multiply-adds and features in a pass.
_LEAST_WORK, _LEAST_FEATURES = 2e7, 100
# A new pass is due once this share of the zero rows is in doubt, as it sharpens later estimates.
_MOST_IN_DOUBT = 0.25


class Slope(NamedTuple):
    rows: Floats  # Padded, with the intercept's last. A row that surely passes may be an estimate.
    error: float  # The most that any other row is off by.


class Slopes:
    def __init__(self, problem: Problem) -> None:
        self._problem, design = problem, problem.design
        self._columns = design.select(np.arange(design.n_features), np.float64)
        self.work, self._width = self._columns.work, padded_width(design.n_outputs, np.float64)
        self._may_round = design.suits_float32 and design.is_stored_centred
        is_large = self.work >= _LEAST_WORK and design.n_features >= _LEAST_FEATURES
        self._past = _Past(design) if self._may_round and is_large else None

    @cached_property
    def _rough_columns(self) -> Selection:
        return self._problem.design.select(np.arange(self._problem.design.n_features), np.float32)

    def within(self, room: float, evaluation: Evaluation, active: Indices, level: float) -> Slope:
        """With an error of at most `room`. A row that is an estimate scores at most `level`."""
        design, columns, error = self._problem.design, self._columns, 0.0
        if self._may_round and room > _LEAST_ROOM:
            # Cauchy–Schwarz also bounds Σᵢ |xᵢⱼ Rᵢₖ|.
            rounding = self._rough_columns.rounding * evaluation.residual_norm
            if rounding <= room:
                columns, error = self._rough_columns, rounding
        past = self._past if room and 2 * len(active) < design.n_features else None
        if past and (estimate := past.estimate(evaluation.residuals)):
            doubtful = self._in_doubt(estimate, active, level)
            if len(doubtful) - len(active) < _MOST_IN_DOUBT * (design.n_features - len(active)):
                some = design.select(doubtful, columns.dtype)
                found = some.correlate(evaluation.residuals)[:, : self._width]
                estimate.rows[doubtful], estimate.rows[-1] = found[:-1], found[-1]
                return Slope(estimate.rows, error)
        rows = columns.correlate(evaluation.residuals)[:, : self._width]
        slope = Slope(np.ascontiguousarray(rows), error)
        if past:
            past.keep(slope)
        return slope

    def _in_doubt(self, estimate: Slope, active: Indices, level: float) -> Indices:
        penalty = self._problem.penalty
        scores = penalty.dual_test(estimate.rows, level, 1.0).scores
        with np.errstate(divide="ignore"):  # An unpenalised row is always in doubt.
            is_clear = scores + estimate.error / penalty.weights <= level
        is_clear[active] = False
        return np.flatnonzero(~is_clear)


class _Pass(NamedTuple):
    R: Floats  # In float32.
    products: list[float]  # Of R with itself, and with the R of the passes before.
    slope: Slope


class _Past:
    """The last two passes over all of X."""

    def __init__(self, design: Design) -> None:
        self._design, self._products = design, [0.0]
        self._passes: list[_Pass] = []  # The newest first.
        self._R: Floats | None = None

    def estimate(self, residuals: Sequence[Writer]) -> Slope | None:
        """G, with the most that any row of it is off by."""
        design = self._design
        if self._R is None:
            self._R = design.blocks.zeros(design.n_outputs, np.float32)
        stored = [self._R, *(each.R for each in self._passes), self._R, self._R][:3]
        parts = design.team.map(_record, residuals, *map(design.team.split, stored))
        own, with_a, with_b = self._products = list(map(sum, zip(*parts, strict=True)))
        if len(self._passes) < 2:
            return None
        A, B = self._passes
        (aa, ab, _), bb = A.products, B.products[0]
        if not (determinant := aa * bb - ab * ab) > 1e-12 * aa * bb:
            return None
        a, b = (bb * with_a - ab * with_b) / determinant, (aa * with_b - ab * with_a) / determinant
        left = own - 2.0 * (a * with_a + b * with_b) + a * a * aa + 2.0 * a * b * ab + b * b * bb
        # The sums lose an ε for each term, and float32 has changed each R by 6e-8 of its size.
        size = math.sqrt(own) + abs(a) * math.sqrt(aa) + abs(b) * math.sqrt(bb)
        distance = math.sqrt(max(left, 0.0) + EPSILON * self._R.size * size**2) + 1e-7 * size
        error = distance * design.longest_column + abs(a) * A.slope.error + abs(b) * B.slope.error
        return Slope(a * A.slope.rows + b * B.slope.rows, error)

    def keep(self, slope: Slope) -> None:
        """The G of the residuals that `estimate` saw last."""
        assert self._R is not None
        self._passes.insert(
            0, _Pass(self._R, self._products, Slope(slope.rows.copy(), slope.error))
        )
        self._R = self._passes.pop().R if len(self._passes) > 2 else None


@kernel
def _record(source: Writer, R: Floats, A: Floats, B: Floats) -> tuple[float, float, float]:
    """Fill R. Returns its inner products with R, A and B."""
    own = with_a = with_b = 0.0
    for block in range(len(R)):
        r, a, b = R[block], A[block], B[block]
        source.write(block, r)
        rr = ra = rb = 0.0 * load_doubles(r, 0, 0)
        for i in range(0, r.size, DOUBLES):
            value = load_doubles(r, 0, i)
            rr += value * value
            ra += value * load_doubles(a, 0, i)
            rb += value * load_doubles(b, 0, i)
        own, with_a, with_b = own + total(rr), with_a + total(ra), with_b + total(rb)
    return own, with_a, with_b
