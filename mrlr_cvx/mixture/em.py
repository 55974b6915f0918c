"""EM for the penalised likelihood. Every step maximises a minorant, so none makes it worse."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.mixture.extrapolation import leap
from mrlr_cvx.mixture.noise import NoiseOptions
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.state import Posterior, State, expectation, posterior_of, with_best_spread
from mrlr_cvx.mixture.step import ConvexPenalty, Data, solve_on, violations
from mrlr_cvx.solver.subproblem import Experience

Solver = Literal["fista", "clarabel", "scs"]

_LEAP_GROWTH = 4.0


@dataclass(frozen=True)
class Setting:
    data: Data
    variance_floor: float
    solver: Solver = "fista"
    noise: NoiseOptions = field(default_factory=NoiseOptions)


class EM:
    """One run. Its penalty may be replaced between steps."""

    def __init__(self, setting: Setting, state: State, penalty: Penalty) -> None:
        self._setting, self._data = setting, setting.data
        self.state, self.penalty = state, penalty
        self.posterior: Posterior = posterior_of(state, self._data)
        self.n_iter = 0
        self._experience = Experience(step=float(state.variances.min()))

    @property
    def objective(self) -> float:
        return float(self.posterior.log_likelihoods.sum()) - self.penalty.value(self.state.coef)

    def _linearise(self) -> tuple[Floats, ConvexPenalty, Indices, float]:
        weights = self.posterior.weights / self.state.variances[:, None]
        if self.state.has_twins:
            # Equal components with equal weights stay equal, and the loss is the same for them.
            together = self.state.regression_of[:, None] == self.state.regression_of
            weights = together @ weights / together.sum(axis=1, keepdims=True)
        convex = self.penalty.linearised(self.state.coef)
        pulls = weights * self.posterior.residuals
        return weights, convex, *violations(self._data, pulls, convex, self.state.coef)

    def stationarity(self) -> float:
        """The largest violation of a first-order condition, as the reference measures it."""
        state, posterior = self.state, self.posterior
        best = with_best_spread(state, posterior.residuals, posterior, self._setting.variance_floor)
        in_proportions = np.abs(best.proportions - state.proportions).max()
        in_variances = (best.proportions * np.abs(best.variances / state.variances - 1)).max()
        return float(max(self._linearise()[3], in_proportions, in_variances))

    def step(self, accuracy: float = 1e-2) -> None:
        """The M-step divides its KKT residual by at least 1 / accuracy."""
        weights, convex, features, residual = self._linearise()
        state, residuals = self.state, self.posterior.residuals

        def surrogate(coef: Floats, residuals: Floats) -> float:
            loss = np.einsum("ci,ci,ci", weights, residuals, residuals) / (2 * self._data.n_rows)
            return float(loss) + convex.value(coef)

        coef, intercept = self._maximise(weights, convex, features, accuracy * residual)
        moved = replace(state, coef=self.penalty.merge_tiers(coef), intercept=intercept)
        moved = moved.with_equal_twins()  # Rounding would part them.
        moved_residuals = moved.residuals(self._data.X, self._data.y)
        # FISTA does not fall at every step, so an early stop is checked before it is trusted.
        if surrogate(coef, moved_residuals) <= surrogate(state.coef, residuals) + 1e-13:
            state, residuals = moved, moved_residuals
        elif accuracy > 1e-6 and self._setting.solver == "fista":
            return self.step(accuracy / 100)
        self.state = with_best_spread(
            state, residuals, self.posterior, self._setting.variance_floor
        )
        self.posterior = expectation(self.state, residuals, self._data.y)
        self.n_iter += 1
        return None

    def _maximise(
        self, weights: Floats, convex: ConvexPenalty, features: Indices, target: float
    ) -> tuple[Floats, Floats]:
        if self._setting.solver == "fista":
            start = (self.state.coef, self.state.intercept)
            return solve_on(self._data, weights, convex, features, start, target, self._experience)
        from mrlr_reference import mixture  # It loads cvxpy.

        coef, layout = np.zeros_like(self.state.coef), convex.layout
        if not len(features):
            return coef, weights @ self._data.y / weights.sum(axis=1)
        found = mixture.m_step(
            self._data.X[:, features], self._data.y, weights.T, layout.n_components,
            convex.thresholds[features], parents=convex.parents,
            tie_weights=None if convex.ties is None else convex.ties[features],
            variable_of=self._data.variables.variable_of[features], solver=self._setting.solver,
        )  # fmt: skip
        coef[features] = np.hstack(mixture.snap(found.tiers, convex.parents))
        return coef, found.intercept

    def converge(
        self, tol: float, max_iter: int, is_hopeless: Callable[[State], bool] = lambda state: False
    ) -> None:
        """Take two steps, then a leap and a third step, which are undone if they lose."""
        longest = _LEAP_GROWTH
        while self.n_iter < max_iter and not is_hopeless(self.state) and self.stationarity() > tol:
            path = [self.state]
            for _ in range(min(2, max_iter - self.n_iter)):
                self.step()
                path.append(self.state)
            if self.n_iter == max_iter:
                break
            objective, before = self.objective, (self.state, self.posterior)
            self.state, length = leap(path, longest, self._setting.variance_floor)
            self.posterior = posterior_of(self.state, self._data)
            self.step()
            if self.objective < objective:
                self.state, self.posterior = before
                longest = max(length / _LEAP_GROWTH, 1.0)
            elif length == longest:
                longest *= _LEAP_GROWTH
