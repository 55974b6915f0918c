"""The M-step: a weighted group lasso, on the same solver as the classifier."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.blocks import Given
from mrlr_cvx.design.storage import DenseDesign
from mrlr_cvx.losses.components import ComponentSquares
from mrlr_cvx.mixture.layout import Layout
from mrlr_cvx.mixture.rows import limits_of
from mrlr_cvx.mixture.variables import Variables
from mrlr_cvx.penalties.base import Called
from mrlr_cvx.penalties.tiers import Tiers, tiers_on, tiers_value
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.subproblem import Experience, Start, Subproblem

_MAX_ITER = 20_000


class Data:
    """Only the given X and y are pickled. Each process lays them out for its own processor."""

    def __init__(self, X: Floats, y: Floats, variables: Variables | None = None) -> None:
        self._given_X, self.y = X, y
        self.n_rows, self.n_features = X.shape
        self.variables = variables or Variables.plain(self.n_features)

    def __reduce__(self) -> tuple[Any, ...]:
        return Data, (self._given_X, self.y, self.variables)

    def rows(self, chosen: Indices) -> Data:
        """These rows. They are given this X's standardised columns, and standardise them again."""
        return Data(self.X[chosen], self.y[chosen], self.variables)

    @cached_property
    def design(self) -> DenseDesign:
        return DenseDesign(self._given_X, np.full(self.n_rows, 1 / self.n_rows), 1, 1)

    @cached_property
    def X(self) -> Floats:
        """Standardised, and zero in a constant column."""
        X: Floats = np.subtract(self._given_X, self.design.mean, order="F")
        X *= self.design.inverse_sd
        return X

    def correlate(self, rows: Floats) -> Floats:
        """[X, 1]ᵀ rowsᵀ, padded. For so few rows, BLAS takes two or three times as long."""
        design = self.design.with_outputs(len(rows))
        columns = design.select(np.arange(self.n_features), np.float64)
        return columns.correlate([Given(design.blocks.of_matrix(rows.T))])

    @cached_property
    def limits(self) -> Floats:
        return limits_of(self.y)

    @cached_property
    def y_in_blocks(self) -> Floats:
        return self.design.blocks.of_vector(self.y)


@dataclass(frozen=True)
class ConvexPenalty:
    """Σⱼ Σ_g thresholds[j, g] ‖group g of row j‖ + Σⱼ Σₖ ties[j, k] |β_j,parents[k] − α_jk|"""

    layout: Layout
    thresholds: Floats
    parents: Indices | None = None
    ties: Floats | None = None
    variable_of: Indices | None = None  # Rows of one variable share their norms.

    @cached_property
    def tiers(self) -> Tiers:
        edges, thresholds = self.layout.edges, self.thresholds
        owners = np.arange(len(thresholds)) if self.variable_of is None else self.variable_of
        if self.parents is None or self.ties is None:
            return Tiers(edges, owners, thresholds, 0, edges[:0], np.zeros((len(thresholds), 0)))
        n_parents = self.layout.n_components[0]
        return Tiers(edges, owners, thresholds, n_parents, self.parents, self.ties)

    def value(self, coef: Floats) -> float:
        return tiers_value(self.tiers, np.ascontiguousarray(coef))

    def prox(self, rows: Floats) -> Floats:
        result = np.array(rows, dtype=np.float64, order="C")
        Called(self.tiers).prox(result)
        return result


def weighted_squares(
    data: Data, weights: Floats, layout: Layout
) -> tuple[DenseDesign, ComponentSquares]:
    """(1/2n) Σᵢ Σ_c weights[c, i] (yᵢ − μᵢ_c)², on a design with a column for each of coef's."""
    design = data.design.with_outputs(layout.n_columns)
    by_column = weights[layout.component_of].T / data.n_rows
    return design, ComponentSquares(design, data.y_in_blocks, by_column, layout.component_of)


def solve_on(
    data: Data,
    weights: Floats,
    penalty: ConvexPenalty,
    features: Indices,
    start: tuple[Floats, Floats],
    target: float,
    experience: Experience,
) -> tuple[Floats, Floats]:
    """EM's inexact M-step: one run of FISTA over `features` and the intercepts.

    `start` is (coef, intercept), and is zero outside `features`.
    """
    layout, (coef, intercept) = penalty.layout, start
    design, loss = weighted_squares(data, weights, layout)
    rows = np.zeros((len(features) + 1, layout.n_columns))
    rows[:-1], rows[-1, : layout.n_total] = coef[features], intercept
    begin = Start(Point(features, rows), loss.curvature, experience, allows_float32=False)
    subproblem = Subproblem(
        design, loss, tiers_on(penalty.tiers, features), begin, np.ones(len(rows))
    )
    subproblem.run(target, _MAX_ITER)
    rows, coef = subproblem.point.rows, np.zeros_like(coef)
    coef[features] = rows[:-1]
    return coef, layout.totals(rows[-1])


def violations(
    data: Data, pulls: Floats, penalty: ConvexPenalty, coef: Floats
) -> tuple[Indices, float]:
    """The rows that are non-zero or want to be, and the KKT residual of the M-step at `coef`.

    pulls[c, i] is the weight times the residual, so that the loss's gradient is −Xᵀ pullsᵀ / n.
    """
    descent = data.correlate(pulls)[:, penalty.layout.component_of] / data.n_rows
    stepped = penalty.prox(coef + descent[:-1])
    moves = stepped - coef
    squares = np.einsum("jd,jd->j", moves, moves)
    in_intercept = np.abs(descent[-1]).max()
    features = np.flatnonzero(squares + np.einsum("jd,jd->j", coef, coef))
    return features, float(max(np.sqrt(squares.max()), in_intercept))
