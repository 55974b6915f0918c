"""The checks of a solver."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
from mrlr_reference.own_terms import Term

from mrlr_cvx.arrays import Floats
from mrlr_cvx.verify.cases import SolveCase
from mrlr_cvx.verify.conventions import diagnose_intercept, diagnose_solver, solver_probes
from mrlr_cvx.verify.fits import Point, Reference, coefficients, field, predictions
from mrlr_cvx.verify.generation import Response
from mrlr_cvx.verify.sampling import (
    Mismatch,
    NotApplicable,
    call,
    keywords_of,
    name_of,
    remembered,
    require_array,
    require_close,
    require_untouched,
    run_checks,
)
from mrlr_cvx.verify.stationarity import diagnose_stationarity
from mrlr_cvx.verify.strategies import KINDS, WEIGHTS, Kind, half_fused, solve_cases, wide_cases
from mrlr_cvx.verify.structure import require_exact_structure
from mrlr_cvx.verify.verdicts import Counterexample, Report

TOL, KKT_TOL = 1e-6, 1e-4


def reported_gap(result: Any) -> float:
    """inf if it reports none."""
    gap = field(result, "gap")
    try:
        return np.inf if gap is None else float(gap)
    except TypeError, ValueError:
        raise Mismatch("the reported gap is not a number", "a number", repr(gap)[:200]) from None


class SolverChecks:
    def __init__(
        self,
        answer: Callable[[SolveCase], Any],
        reference: Reference,
        tol: float = TOL,
        kkt_tol: float = KKT_TOL,
    ) -> None:
        self._answer, self._reference, self._tol, self._kkt_tol = answer, reference, tol, kkt_tol

    def _point(self, case: SolveCase) -> Point:
        return coefficients(self._answer(case), case)

    def _predictions(self, case: SolveCase) -> Floats:
        return predictions(case, self._point(case))

    def objective(self, case: SolveCase) -> None:
        point = self._point(case)
        excess = self._reference.excess(case, point, harmless=self._tol)
        if not excess <= self._tol:
            raise Mismatch(
                f"the objective of its coefficients is above the minimum by a fraction "
                f"{excess:.2g}, where {self._tol:.2g} is allowed",
                self._reference.solution(case).objective,
                self._reference.value(case, point),
            )

    def kkt(self, case: SolveCase) -> None:
        residual = self._reference.certify(case, self._point(case)).kkt_residual
        require_close("the KKT conditions fail", 0.0, residual, self._kkt_tol)

    def structure(self, case: SolveCase) -> None:
        require_exact_structure(self._reference, case, self._point(case)[0])

    def claims(self, case: SolveCase, result: Any, tol: float | None) -> None:
        """What a result says of itself: its objective, its gap, and that it converged."""
        objective, converged = field(result, "objective"), field(result, "converged")
        if objective is None and field(result, "gap") is None and None in (converged, tol):
            raise NotApplicable
        point, gap = coefficients(result, case), reported_gap(result)
        if objective is not None:
            problem = "the reported objective differs from that of its coefficients"
            actual = self._reference.value(case, point)
            objective = float(require_array("objective", objective, ()))
            require_close(problem, actual, objective, self._tol * abs(objective))
        # With γ = 0 or a term of your own, tol may well bound something other than the gap.
        is_promised = converged and case.gamma > 0 and self._reference.is_built_in
        promised = tol if tol is not None and is_promised else np.inf
        excess = self._reference.excess(case, point, harmless=min(gap + 1e-10, promised))
        asked = "" if tol is None else f"with tol={tol:g}, "
        if gap < excess - 1e-10:
            raise Mismatch(f"{asked}the reported gap is below the true excess", excess, gap)
        if excess > promised:
            raise Mismatch(
                f"{asked}it claims to have converged, but its excess is more", tol, excess
            )

    def permutation(self, case: SolveCase) -> None:
        order = np.roll(np.arange(case.n_classes)[::-1], case.n_classes // 3)
        moved = case.take(slice(None, None, -1), slice(None, None, -1)).relabelled(order)
        problem = f"with the classes in the order {order.tolist()} and all else reversed, it moves"
        expected = self._predictions(case)[::-1, order]
        require_close(problem, expected, self._predictions(moved), 100 * self._kkt_tol)

    def scale(self, case: SolveCase) -> None:
        problem = "with X, γ and λ times 4, and any ridge times 16, the predictions move"
        expected = self._predictions(case)
        require_close(problem, expected, self._predictions(case.scaled(4)), 100 * self._kkt_tol)


def check_solver(
    function: Callable[..., Any],
    *,
    objective: Term | None = None,
    loss: str | Term = "multinomial",
    penalty: Term | None = None,
    response: Response | None = None,
    exact_structure: bool = False,
    kinds: Collection[Kind] = KINDS,
    zero_gamma: bool = True,
    wide: bool = True,
    forced_ties: bool = False,
    tol: float = TOL,
    kkt_tol: float = KKT_TOL,
    n_cases: int = 50,
    seed: int = 0,
) -> Report:
    """Check `function(X, y, sets, gamma, lam)` against the reference.

    It returns (beta, intercept), or an object or dict with those and perhaps `objective`, `gap`
    and `converged`. It is given `tol=` and each kind of weights if it takes that keyword, and
    `ridge=`, `offset=` and `fit_intercept=` if its signature names them.

    Parameters
    ----------
    objective : a function `objective(X, y, sets, gamma, lam, beta, intercept)`
        The cvxpy expression that your solver minimises. It is then given no keyword but `tol=`.
    loss, penalty : one part of that expression, as in `mrlr_reference.solve`
    response : what y holds: "classes", or a matrix of "real", "counts" or "binary" values
        By default, classes for the multinomial loss, and otherwise real values.
    exact_structure : whether the minimiser's zeros and ties must be exact in your answer
    kinds : some of "disjoint", "tree" and "crossing"
    zero_gamma, wide : False leaves out the cases with γ = 0, or those with 80 to 200 features
    forced_ties : whether `set_weights` may hold inf, and have a row for each feature
    tol, kkt_tol : the relative excess of the objective, and the KKT residual, that are allowed
    """
    reference = Reference(loss, penalty, objective)
    options = _case_options(function, loss, penalty, objective, response, forced_ties)
    takes_tol = bool(keywords_of(function, ["tol"]))

    def tight(case: SolveCase) -> float:
        # With a ridge, a gap can be as small as the square of the KKT residual.
        return min(tol / 10, kkt_tol**2 / 100) if case.ridge else tol / 10

    def at_tolerance(case: SolveCase, asked: float) -> Any:
        return call(function, case.args, case.kwargs | ({"tol": asked} if takes_tol else {}))

    def gap(case: SolveCase) -> None:
        checks.claims(case, answer(case), tol / 10 if takes_tol else None)
        if takes_tol:  # A dishonest gap shows only while there is an excess to hide.
            checks.claims(case, at_tolerance(case, 1e-2), 1e-2)

    answer: Callable[[SolveCase], Any] = remembered(lambda case: at_tolerance(case, tight(case)))
    checks = SolverChecks(answer, reference, tol, kkt_tol)
    named: dict[str, Callable[[SolveCase], object]] = {
        "objective": checks.objective,
        "KKT conditions": checks.kkt,
        "exact structure": checks.structure,
        "gap": gap,
        "permutation": checks.permutation,
        "scale": checks.scale,
        "input untouched": partial(require_untouched, function),
    }
    if not exact_structure:
        del named["exact structure"]
    if not reference.is_built_in:  # Another objective need be neither smooth nor symmetric.
        del named["KKT conditions"], named["permutation"], named["scale"]

    n_wide = -(-n_cases // 12) if wide and n_cases > 1 else 0
    small = half_fused(
        partial(solve_cases, kinds, zero_gamma=zero_gamma, **options), n_cases - n_wide
    )
    results = run_checks(small, named, seed, wide_cases(n_wide, seed, kinds, **options))
    found = results[0].counterexample
    diagnosis = _diagnose(answer, reference, found) if found else None
    return Report(name_of(function), results, diagnosis)


def _case_options(
    function: Callable[..., Any],
    loss: str | Term,
    penalty: Term | None,
    objective: Term | None,
    response: Response | None,
    forced_ties: bool,
) -> dict[str, Any]:
    """What may be drawn: whatever both the function and the stated objective take."""
    weights = keywords_of(function, WEIGHTS if penalty is None else WEIGHTS[1:])
    extras = keywords_of(function, ["ridge", "offset", "fit_intercept"], by_name=True)
    if objective is not None:
        weights, extras = [], []
    if forced_ties and "set_weights" not in weights:
        raise ValueError("forced_ties needs a function that takes set_weights, and our penalty.")
    response = response or ("classes" if loss == "multinomial" else "real")
    if objective is None and (response == "classes") != (loss == "multinomial"):
        raise ValueError('response="classes" goes with the multinomial loss, and only with it.')
    return {
        "weights": weights,
        "extras": extras + ["forced_ties"] * forced_ties,
        "response": response,
    }


def _diagnose(
    answer: Callable[[SolveCase], Any], reference: Reference, found: Counterexample
) -> str | None:
    assert isinstance(found.case, SolveCase)
    probes = solver_probes(as_classes=found.case.y.ndim == 1)
    convention = diagnose_solver(answer, reference, probes)
    if convention or not reference.is_built_in:
        return convention
    return diagnose_intercept(answer, probes) or diagnose_stationarity(
        answer, reference, [*probes, found.case]
    )
