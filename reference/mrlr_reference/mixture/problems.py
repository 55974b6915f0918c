"""The M-step, as a `cvxpy.Problem`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference.checks import Array, finite_array
from mrlr_reference.dual import remainder, shorten
from mrlr_reference.errors import InputError, TooLargeError
from mrlr_reference.objective import group_penalty
from mrlr_reference.problems import MAX_ENTRIES


def shaped(name: str, values: Any, shape: tuple[int, ...], *, signed: bool = True) -> Array:
    array = finite_array(name, values)
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, but needs {shape}.")
    if not signed and (array < 0).any():
        raise InputError(f"{name} has a negative entry. It must be non-negative.")
    return array


def add_tiers(tiers: Sequence[Any]) -> Any:
    """θ, with a column a component. Tier t adds to the last components only."""
    n_total = tiers[0].shape[1]
    return sum(tier @ np.eye(n_total)[n_total - tier.shape[1] :] for tier in tiers)


def rows_by_variable(p: int, variable_of: Any) -> list[list[int]]:
    """The rows of a tier that belong to each variable. By default each row is a variable."""
    labels = np.arange(p) if variable_of is None else shaped("variable_of", variable_of, (p,))
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


@dataclass(frozen=True)
class StepPenalty:
    """Σⱼ Σₜ thresholds[j, t] ‖tiers[t][j]‖₂ + Σⱼ Σₖ tie_weights[j, k] |β_j,parents[k] − α_jk|

    A variable with several rows has one norm of them all, at its first row's threshold.
    """

    widths: list[int]
    thresholds: Array
    pairs: list[list[int]]  # The columns of tier 0 that hold each subgroup's parent, and itself.
    tie_weights: Array
    blocks: list[list[int]]  # The rows of each variable that has several.

    @classmethod
    def checked(
        cls,
        p: int,
        n_components: Sequence[int],
        thresholds: Any,
        parents: Any,
        tie_weights: Any,
        variable_of: Any = None,
    ) -> StepPenalty:
        counts = finite_array("n_components", n_components)
        if counts.ndim != 1 or not counts.size or (counts < 1).any() or (counts % 1).any():
            raise InputError(
                "n_components must have a positive count for each level, as in (2, 4)."
            )
        widths = [int(counts[t:].sum()) for t in range(len(counts))]
        thresholds = shaped("thresholds", thresholds, (p, len(counts)), signed=False)
        blocks = [rows for rows in rows_by_variable(p, variable_of) if len(rows) > 1]
        if parents is None and tie_weights is None:
            return cls(widths, thresholds, [], np.zeros((p, 0)), blocks)
        if (
            len(counts) != 2
            or np.shape(parents) != (widths[1],)
            or not set(parents) <= set(range(n_components[0]))
        ):
            raise InputError("MDSP needs two levels, and in `parents`, the group of each subgroup.")
        pairs = [[int(parent), n_components[0] + k] for k, parent in enumerate(parents)]
        return cls(
            widths,
            thresholds,
            pairs,
            shaped("tie_weights", tie_weights, (p, widths[1]), signed=False),
            blocks,
        )

    def expression(self, tiers: Sequence[cp.Expression]) -> cp.Expression:
        alone = self.thresholds.copy()
        for rows in self.blocks:
            alone[rows] = 0.0
        # A norm with weight 0 would leave the solver a cone that nothing bounds.
        terms = [
            group_penalty(tier[np.flatnonzero(v)], v[v > 0])
            for tier, v in zip(tiers, alone.T, strict=True)
            if v.any()
        ]
        terms += [
            v * cp.norm(tier[rows], "fro")
            for rows in self.blocks
            for tier, v in zip(tiers, self.thresholds[rows[0]], strict=True)
            if v > 0
        ]
        terms += [
            cp.norm1(cp.multiply(t, tiers[0][:, parent] - tiers[0][:, child]))
            for (parent, child), t in zip(self.pairs, self.tie_weights.T, strict=True)
        ]
        return sum(terms, start=cp.Constant(0.0))

    def prox_by_duality(self, tiers: Sequence[Array]) -> list[Array]:
        """|b − a| is √2 times the fusion term of the set {b, a}, so the same dual serves."""
        each = np.ones(len(tiers[0]))
        tied = [remainder(tiers[0], self.pairs, np.sqrt(2) * self.tie_weights, each), *tiers[1:]]
        found = []
        for tier, v in zip(tied, self.thresholds.T, strict=True):
            within = shorten(tier, v)
            for rows in self.blocks:
                within[rows] = shorten(tier[rows].reshape(1, -1), v[rows[:1]]).reshape(
                    len(rows), -1
                )
            found.append(tier - within)
        return found


def regression_data(X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    matrix = finite_array("X", X)
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(
            f"X has shape {matrix.shape}, but must be a matrix with a row per observation."
        )
    return matrix, shaped("y", y, (len(matrix),))


class StepModel(NamedTuple):
    problem: cp.Problem
    tiers: list[cp.Variable]
    intercept: cp.Variable


def build_m_step_problem(
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike,
    n_components: Sequence[int],
    thresholds: ArrayLike,
    *,
    parents: ArrayLike | None = None,
    tie_weights: ArrayLike | None = None,
    variable_of: ArrayLike | None = None,
) -> StepModel:
    """The problem that `m_step` solves, with its variables."""
    X, y = regression_data(X, y)
    n, p = X.shape
    penalty = StepPenalty.checked(p, n_components, thresholds, parents, tie_weights, variable_of)
    if n * p * sum(penalty.widths) > MAX_ENTRIES:
        raise TooLargeError("This is too large for the reference. Use mrlr_cvx.mixture.m_step.")
    W = shaped("weights", weights, (n, penalty.widths[0]), signed=False)
    tiers = [cp.Variable((p, width), name=f"tier{t}") for t, width in enumerate(penalty.widths)]
    intercept = cp.Variable(W.shape[1], name="intercept")

    residuals = (
        np.outer(y, np.ones(W.shape[1])) - X @ add_tiers(tiers) - cp.outer(np.ones(n), intercept)
    )
    F = cp.sum_squares(cp.multiply(np.sqrt(W), residuals)) / (2 * n) + penalty.expression(tiers)
    return StepModel(cp.Problem(cp.Minimize(F)), tiers, intercept)
