"""Minimise one convex instance with a conic solver, and judge each answer that it gives."""

from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np

from mrlr_reference.attempts import Attempt, Solver, Statement, best_attempt, check_solver_name
from mrlr_reference.certificate import (
    Certificate,
    certify_by_formula,
    dual_variables,
    relative_gap,
)
from mrlr_reference.checks import Array
from mrlr_reference.coordinates import standardised
from mrlr_reference.existence import require_minimiser
from mrlr_reference.instance import Instance
from mrlr_reference.losses import Multinomial
from mrlr_reference.outliers import linked_model
from mrlr_reference.own_terms import size_of_terms, value_of
from mrlr_reference.problems import Model, model_of, predictor

# With a ridge or an own term, the gap can be as small as the square of the error in beta.
_SECOND_ORDER_TOL = 1e-9
# An objective that cancels to less than this share of its terms is no scale for the gap.
_LEAST_SHARE = 1e-3


@dataclass(frozen=True, eq=False)
class Solution:
    """The solver's answer and its `Certificate`. `solver` is the one that gave it.

    Forced ties and excluded rows are exact. Other zeros and ties are as the solver left them.
    """

    beta: Array = field(repr=False)
    intercept: Array = field(repr=False)
    objective: float
    lower_bound: float
    gap: float
    kkt_residual: float
    converged: bool
    solver: Solver
    dual: Array | None = field(default=None, repr=False)
    subgradient: Array | None = field(default=None, repr=False)


class OwnObjective:
    """F, for an instance with a term of the user's, at any coefficients."""

    def __init__(self, instance: Instance) -> None:
        self._instance, self._model = instance, model_of(instance, instance.gamma, instance.lam)

    def value(self, beta: Array, intercept: Array) -> float:
        self._model.beta.value, self._model.intercept.value = beta, intercept
        allowed = self._instance.allows(beta, intercept)
        return value_of(self._model.problem.objective.expr) if allowed else np.inf

    def certify(
        self, beta: Array, intercept: Array, lower_bound: float, *duals: Any
    ) -> Certificate:
        """Compare the coefficients with a bound from the conic solver."""
        objective = self.value(beta, intercept)
        if not np.isfinite(objective):
            return Certificate(objective, lower_bound, np.inf, np.nan, *duals)
        size = size_of_terms(self._model.problem.objective.expr)
        if lower_bound > objective + 1e-7 * size:  # These coefficients refute the solver.
            lower_bound = -np.inf
        gap = relative_gap(objective, lower_bound, _LEAST_SHARE * size)
        return Certificate(objective, min(lower_bound, objective), gap, np.nan, *duals)


def judged(
    instance: Instance, beta: Array, intercept: Array, proof: Certificate, name: Solver, tol: float
) -> tuple[float, Solution]:
    """The error that `tol` bounds, and the solution."""
    error = proof.gap if instance.has_gap else proof.kkt_residual / instance.unit
    converged = bool(error <= tol)
    return error, Solution(beta, intercept, **vars(proof), converged=converged, solver=name)


def minimise(instance: Instance, solver: Solver, tol: float, max_iter: int | None) -> Solution:
    check_solver_name(solver)
    own = OwnObjective(instance) if instance.has_own_terms else None
    if own is None:
        point = np.zeros(instance.shape), _identified(instance, instance.null_model[0])
        proof = certify_by_formula(instance, *point)
        # cvxpy has no empty variables, and a solver gains nothing on an exact answer.
        if not instance.can_enter.size or proof.kkt_residual <= 1e-14 * instance.unit:
            return judged(instance, *point, proof, solver, tol)[1]

    coordinates = standardised(instance)
    require_minimiser(coordinates.scaled)
    model, link = _conic_model(coordinates.scaled)
    # The solvers converge faster on the summed loss than on its mean.
    n, unit = len(instance.Y), instance.unit
    summed = cp.Problem(n * model.problem.objective, model.problem.constraints + link)

    def judge(attempt: Attempt) -> tuple[float, Solution]:
        beta, intercept = coordinates.coefficients(model.beta.value, model.intercept.value)
        intercept = _identified(instance, intercept)
        if own is None:
            proof = certify_by_formula(instance, beta, intercept)
        else:
            duals = dual_variables(instance, link[0].dual_value * unit / n if link else None)
            proof = own.certify(beta, intercept, attempt.lower_bound * unit**2 / n, *duals)
        return judged(instance, beta, intercept, proof, attempt.solver, tol)

    aim = min(tol, _SECOND_ORDER_TOL) if own or instance.penalty.ridge.any() else tol
    restated = () if own else (_restated(instance, tol, whiten) for whiten in (False, True))
    return best_attempt(summed, solver, judge, aim, max_iter, restated)[1]


def _restated(instance: Instance, tol: float, is_whitened: bool) -> Statement[Solution]:
    linked = linked_model(instance, is_whitened)

    def judge(attempt: Attempt) -> tuple[float, Solution]:
        beta, intercept = linked.coordinates.coefficients(linked.beta.value, linked.intercept.value)
        intercept = _identified(instance, intercept)
        proof = certify_by_formula(instance, beta, intercept, linked.dual_predictor())
        return judged(instance, beta, intercept, proof, attempt.solver, tol)

    return linked.problem, judge


def _conic_model(instance: Instance) -> tuple[Model, list[cp.Constraint]]:
    """With an own loss or penalty, Z is a variable, so that its constraint has a multiplier."""
    if not instance.has_own_terms or instance.objective is not None:
        return model_of(instance, instance.gamma, instance.lam), []
    Z = cp.Variable(instance.Y.shape, name="Z")
    model = model_of(instance, instance.gamma, instance.lam, Z)
    return model, [predictor(instance, model.beta, model.intercept) == Z]


def _identified(instance: Instance, intercept: Array) -> Array:
    """Only the multinomial loss ignores a constant added to every intercept."""
    ignores_shift = isinstance(instance.loss, Multinomial) and instance.objective is None
    return intercept - intercept.mean() if ignores_shift else intercept
