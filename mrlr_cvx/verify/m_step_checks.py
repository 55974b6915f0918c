"""The checks of the mixture's M-step."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mrlr_reference import mixture

from mrlr_cvx.verify.cases import MStepCase
from mrlr_cvx.verify.fits import field
from mrlr_cvx.verify.sampling import (
    Mismatch,
    call,
    keywords_of,
    name_of,
    remembered,
    require_array,
    require_close,
    require_untouched,
    run_checks,
)
from mrlr_cvx.verify.strategies import m_step_cases
from mrlr_cvx.verify.verdicts import Report


def check_m_step(
    function: Callable[..., Any],
    *,
    tol: float = 1e-6,
    kkt_tol: float = 1e-4,
    n_cases: int = 50,
    seed: int = 0,
) -> Report:
    """Check `function(X, y, weights, n_components, thresholds)` against the reference's `m_step`.

    It returns (tiers, intercept), or an object or dict with those. It is given the MDSP terms if it
    takes the keywords `parents` and `tie_weights`.
    """
    ties = len(keywords_of(function, ["parents", "tie_weights"])) == 2

    @remembered
    def certificate(case: MStepCase) -> mixture.StepCertificate:
        result = call(function, case.args, case.kwargs)
        tiers, sizes = field(result, "tiers"), case.n_components
        if not hasattr(tiers, "__len__") or len(tiers) != len(sizes):
            raise Mismatch(
                "tiers is not a list with a matrix a level", len(sizes), repr(tiers)[:200]
            )
        shapes = [(case.X.shape[1], sum(sizes[t:])) for t in range(len(sizes))]
        tiers = [require_array(f"tiers[{t}]", tiers[t], shape) for t, shape in enumerate(shapes)]
        intercept = require_array("intercept", field(result, "intercept"), (sum(sizes),))
        arguments: tuple[Any, ...] = (*case.args, tiers, intercept)
        return mixture.certify_m_step(*arguments, **case.kwargs)

    def objective(case: MStepCase) -> None:
        actual = certificate(case).objective
        best = mixture.m_step(*case.args, **case.kwargs).objective
        problem = "the objective of its coefficients is above the minimum"
        require_close(problem, best, max(actual, best), tol * actual)

    def kkt(case: MStepCase) -> None:
        require_close("the KKT conditions fail", 0.0, certificate(case).kkt_residual, kkt_tol)

    named: dict[str, Callable[[MStepCase], object]] = {
        "objective": objective,
        "KKT conditions": kkt,
        "input untouched": partial(require_untouched, function),
    }
    return Report(name_of(function), run_checks([(m_step_cases(ties=ties), n_cases)], named, seed))
