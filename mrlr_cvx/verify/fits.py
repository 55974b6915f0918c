"""Reading what someone's solver returns."""

from collections.abc import Mapping
from typing import Any

import mrlr_reference
from scipy.special import softmax

from mrlr_cvx.engine.arrays import Floats
from mrlr_cvx.verify.cases import SolveCase
from mrlr_cvx.verify.search import Mismatch, require_array


def field(result: Any, name: str) -> Any:
    """An attribute, a key, or a place in the pair (coefficients, intercept). None if absent."""
    if isinstance(result, Mapping):
        return result.get(name)
    if isinstance(result, tuple | list) and not hasattr(result, name) and len(result) == 2:
        return {"beta": result[0], "tiers": result[0], "intercept": result[1]}.get(name)
    return getattr(result, name, None)


def coefficients(result: Any, case: SolveCase) -> tuple[Floats, Floats]:
    beta, intercept = field(result, "beta"), field(result, "intercept")
    if beta is None or intercept is None:
        raise Mismatch("the result has no beta and intercept", "both", repr(result)[:200])
    shape = (case.X.shape[1], case.n_classes)
    return require_array("beta", beta, shape), require_array("intercept", intercept, shape[1:])


def probabilities(X: Floats, beta: Floats, intercept: Floats) -> Floats:
    result: Floats = softmax(X @ beta + intercept, axis=1)
    return result


def certified_solution(case: SolveCase) -> mrlr_reference.Solution:
    solution = mrlr_reference.solve(*case.args, **case.kwargs, tol=1e-7)
    if not solution.converged:
        raise mrlr_reference.NotCertifiedError("The reference did not converge.")
    return solution
