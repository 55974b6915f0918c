"""Reading what someone's solver returns, and asking the reference about it."""

from collections.abc import Mapping
from typing import Any

import mrlr_reference
import numpy as np
from mrlr_reference.own_terms import Term
from scipy.special import softmax

from mrlr_cvx.arrays import Floats
from mrlr_cvx.verify.cases import SolveCase
from mrlr_cvx.verify.sampling import Mismatch, remembered, require_array

Point = tuple[Floats, Floats]


def field(result: Any, name: str) -> Any:
    """An attribute, a key, or a place in the pair (coefficients, intercept). None if absent."""
    if isinstance(result, Mapping):
        return result.get(name)
    if isinstance(result, tuple | list) and not hasattr(result, name) and len(result) == 2:
        return {"beta": result[0], "tiers": result[0], "intercept": result[1]}.get(name)
    return getattr(result, name, None)


def coefficients(result: Any, case: SolveCase) -> Point:
    beta, intercept = field(result, "beta"), field(result, "intercept")
    if intercept is None and case.fit_intercept is False:
        intercept = np.zeros(case.n_classes)
    if beta is None or intercept is None:
        raise Mismatch("the result has no beta and intercept", "both", repr(result)[:200])
    shape = (case.X.shape[1], case.n_classes)
    return require_array("beta", beta, shape), require_array("intercept", intercept, shape[1:])


def predictions(case: SolveCase, point: Point) -> Floats:
    """The probabilities of the classes, or the fitted values of a matrix y."""
    Z = case.X @ point[0] + point[1] + (0.0 if case.offset is None else case.offset)
    return np.asarray(softmax(Z, axis=1) if case.y.ndim == 1 else Z)


class Reference:
    """The reference, for the objective that is being checked."""

    def __init__(
        self,
        loss: str | Term = "multinomial",
        penalty: Term | None = None,
        objective: Term | None = None,
    ) -> None:
        self._terms: dict[str, Any] = {"loss": loss, "penalty": penalty, "objective": objective}
        self.is_built_in = isinstance(loss, str) and penalty is None and objective is None
        self.solution, self._certificate = remembered(self._solve), remembered(self._certify)

    def _solve(self, case: SolveCase) -> mrlr_reference.Solution:
        solution = mrlr_reference.solve(*case.args, **case.kwargs | self._terms, tol=1e-7)
        if not solution.converged:
            raise mrlr_reference.NotCertifiedError("The reference did not converge.")
        return solution

    def value(self, case: SolveCase, point: Point) -> float:
        arguments: tuple[Any, ...] = (*case.args, *point)
        return mrlr_reference.evaluate(*arguments, **case.kwargs | self._terms)

    def certify(self, case: SolveCase, point: Point) -> mrlr_reference.Certificate:
        return self._certificate(case, *point)

    def _certify(self, case: SolveCase, *point: Floats) -> mrlr_reference.Certificate:
        arguments: tuple[Any, ...] = (*case.args, *point)
        return mrlr_reference.certify(*arguments, **case.kwargs | self._terms)

    def excess(self, case: SolveCase, point: Point, harmless: float = 0.0) -> float:
        """(F − min F) / |F|. If the gap proves that it is `harmless`, this is the gap instead."""
        if self.is_built_in and (gap := self.certify(case, point).gap) <= harmless:
            return gap
        actual, best = self.value(case, point), self.solution(case).objective
        if actual <= best:
            return 0.0
        return (actual - best) / abs(actual) if 0 < abs(actual) < np.inf else np.inf

    def error(self, case: SolveCase, point: Point) -> float:
        """A measure that grows in proportion to the distance from a minimiser."""
        if self.is_built_in:
            return self.certify(case, point).kkt_residual
        return float(np.sqrt(self.excess(case, point)))
