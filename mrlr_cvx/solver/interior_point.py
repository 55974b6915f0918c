"""Newton's method on the optimality conditions of a few features, from inside their bounds.

The unknowns are the coefficients, the loss's dual R and the norms' duals y. The conditions are

    Xᵀ diag(w) R + ridge · β − Σₗ strengthₗ Πₗ yₗ = 0,

and those in `LossDual` and `ConeEquations`, where each bound times its slack is μ. Each step lowers
μ. Newton's method ignores the scale of rows and columns, which is what holds FISTA back.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.losses.base import LossDual
from mrlr_cvx.penalties.base import Norms
from mrlr_cvx.solver.cones import ConeEquations, Cones
from mrlr_cvx.solver.newton_system import Columns, Curvature, NewtonSystem, dense_columns
from mrlr_cvx.solver.point import Point
from mrlr_cvx.solver.problem import Problem

# A step goes at most this share of the way to the nearest bound.
_TO_BOUNDARY = 0.95
# A step this short shows that μ fell before the equations were met, so μ is raised again.
_JAMMED, _RETREAT = 0.05, 10.0
# Curvature under this, on columns of spread 1, may be that of a loss which falls forever.
_FLAT = 1e-9


class _Change(NamedTuple):
    rows: Floats
    R: Floats
    cones: Cones


@dataclass
class InteriorPoint:
    """`rows` are those of the features, and then the intercept if there is one."""

    problem: Problem
    features: Indices
    columns: Columns
    norms: Norms
    rows: Floats
    dual: LossDual
    cones: Cones
    step: float = 0.5

    def __post_init__(self) -> None:
        leaders, n_classes = self.norms.leaders(), self.rows.shape[1]
        intercept = np.tile(np.arange(n_classes), (len(self.rows) - len(leaders), 1))
        self._leaders = np.vstack([leaders, intercept])
        are_tied = self._leaders[:, :, None] == self._leaders[:, None, :]
        # A tied group moves as one. Where the loss ignores shifts, the best rows have mean zero.
        freedoms = are_tied / are_tied.sum(axis=2, keepdims=True)
        freedoms -= self.problem.loss.ignores_shifts / n_classes
        self.rows = np.einsum("jkl,jl->jk", freedoms, self.rows)
        self._ridges = self.problem.penalty.ridges[self.features, None]
        self._system = NewtonSystem(self.columns, self.dual.weights, self._ridges, freedoms)
        self._equations: ConeEquations | None = None

    @classmethod
    def started(cls, problem: Problem, features: Indices, gamma: float) -> Self:
        """At β = 0, with each rᵢ so small that no one row of X rules the gradient."""
        n_outputs = problem.design.n_outputs
        dual, norms = problem.loss.dual(), problem.penalty.norms(features, gamma, n_outputs)
        assert dual is not None
        assert norms is not None
        columns, norms = dense_columns(problem, features), norms.holding(norms.is_held)
        units = np.maximum(columns.spread, norms.strengths[:, 0] / dual.weights[:, None])
        mu = 1.0 / len(dual.weights)
        zeros = np.zeros((*norms.strengths.shape, n_outputs))
        cones = Cones(np.full(norms.strengths.shape, mu), zeros, zeros)
        rows = np.zeros((columns.X.shape[1], n_outputs))
        dual = dual.started(0.5 / columns.row_sizes(units), mu)
        return cls(problem, features, columns, norms, rows, dual, cones)

    @property
    def point(self) -> Point:
        beta = np.take_along_axis(self.rows, self._leaders, axis=1)[: len(self.features)]
        intercept = self.rows[len(beta) :].sum(axis=0) - self.columns.centre @ beta
        return Point(self.features, np.vstack([beta, intercept]))

    @property
    def predictor(self) -> Floats:
        return self.columns.X @ self.rows

    def objective(self) -> float:
        ridge = (self._ridges * self.rows[: len(self.features)] ** 2).sum() / 2
        return self.dual.value(self.predictor) + float(self.cones.lengths().sum() + ridge)

    def products(self) -> tuple[float, float]:
        """Their sum, which is the gap once the equations hold, and their mean, μ."""
        of_loss, of_cones = self.dual.products(), self.cones.products()
        total = float(of_loss.sum() + of_cones.sum())
        return total, total / max(of_loss.size + of_cones.size, 1)

    def advance(self, fall: float) -> None:
        """One Newton step towards a smaller μ. After a short step, μ is asked to fall less."""
        factor = max(fall, (1.0 - self.step) ** 2) if self.step > _JAMMED else _RETREAT
        mu = factor * self.products()[1]
        self._curvature = Curvature(self.dual.curvature(), self.problem.loss.ignores_shifts)
        self._equations = ConeEquations(self.cones, self.norms)
        self._system.factorise(self._curvature, self._equations)

        in_R = self._curvature.times(self.dual.mismatch(self.predictor, mu))
        change = self._balanced(_Change(0.0 * self.rows, in_R, self._equations.centring(mu)))
        change = self._balanced(change)  # Again, for what rounding left.
        overshoot = max(self.dual.overshoot(change.R, mu), self._equations.overshoot(change.cones))
        if not np.isfinite(overshoot + change.rows.sum()):
            raise np.linalg.LinAlgError
        self.step = _TO_BOUNDARY / max(overshoot, _TO_BOUNDARY)
        self.rows = self.rows + self.step * change.rows
        self.dual = self.dual.moved(change.R, mu, self.step)
        t, u, y = self.cones.moved(change.cones, self.step)
        self.cones = Cones(t, self.norms.project(u), y)  # No later step could undo a drift.

    def balanced_dual(self) -> LossDual:
        """R, moved so that the first condition holds to rounding error if it was close."""
        if self._equations is None:
            return self.dual
        none = _Change(0.0 * self.rows, 0.0 * self.dual.R, Cones(*(0.0 * a for a in self.cones)))
        change, mu = self._balanced(self._balanced(none)).R, self.products()[1]
        return (
            self.dual.moved(change, mu, 1.0) if self.dual.overshoot(change, mu) < 1 else self.dual
        )

    def is_curved(self) -> bool:
        """In every direction, to judge by the last Hessian's inverse on an arbitrary vector."""
        units = np.append(self.columns.spread, 1.0)[: len(self.rows), None]
        probe = np.cos(np.arange(self.rows.size)).reshape(self.rows.shape)
        return bool(_FLAT * np.abs(units * self._system.solve(units * probe)).max() < 1.0)

    def _stationarity(self, change: _Change) -> Floats:
        """The left side of the first condition, after a change."""
        R, y = self.dual.R + change.R, self.cones.y + change.cones.y
        beta = (self.rows + change.rows)[: len(self.features)]
        slope: Floats = self.columns.X.T @ (self.dual.weights[:, None] * R)
        slope[: len(beta)] += self._ridges * beta - np.einsum("jl,jlk->jk", self.norms.strengths, y)
        return slope

    def _balanced(self, change: _Change) -> _Change:
        """`change`, plus the move of the coefficients that makes the first condition hold."""
        assert self._equations is not None
        rows = -self._system.solve(self._stationarity(change))
        in_R = self._curvature.times(self.columns.X @ rows)
        in_cones = self._equations.following(rows[: len(self.features)])
        return _Change(change.rows + rows, change.R + in_R, change.cones.moved(in_cones, 1.0))

    def on_pattern(self, is_zero: Mask) -> Self:
        """A copy in which these norms are exactly zero, and stay so."""
        is_zero = is_zero & (self.norms.strengths > 0)
        kept, mu = ~is_zero[:, 0], self.products()[1]
        norms = self.norms.holding(is_zero).of_rows(kept)
        rows = np.delete(self.rows, np.flatnonzero(~kept), axis=0)
        columns = self.columns.of_features(kept)
        held = replace(self, features=self.features[kept], columns=columns, norms=norms, rows=rows)
        u = norms.strengths[..., None] * norms.project(held.rows[: kept.sum(), None])
        # Each norm keeps its distance from the edge of its cone.
        room = np.where(norms.is_held, mu, (self.cones.t - self.cones.lengths())[kept])
        y = self.cones.y[kept] * ~norms.is_held[..., None]
        held.cones = Cones(np.linalg.norm(u, axis=2) + room, u, y)
        return held
