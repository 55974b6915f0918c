"""The checks of a solver."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import mrlr_reference
import numpy as np

from mrlr_cvx.engine.arrays import Floats
from mrlr_cvx.verify.cases import SolveCase
from mrlr_cvx.verify.conventions import diagnose_solver, solver_probes
from mrlr_cvx.verify.fits import certified_solution, coefficients, field, probabilities
from mrlr_cvx.verify.report import Report
from mrlr_cvx.verify.search import (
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
from mrlr_cvx.verify.strategies import KINDS, WEIGHTS, Kind, solve_cases

TOL, KKT_TOL = 1e-6, 1e-4


class SolverChecks:
    def __init__(
        self, answer: Callable[[SolveCase], Any], tol: float = TOL, kkt_tol: float = KKT_TOL
    ) -> None:
        self._answer, self._tol, self._kkt_tol = answer, tol, kkt_tol
        self._solution = remembered(certified_solution)

    def _certify(self, case: SolveCase, result: Any) -> mrlr_reference.Certificate:
        arguments: tuple[Any, ...] = (*case.args, *coefficients(result, case))
        return mrlr_reference.certify(*arguments, **case.kwargs)

    def _probabilities(self, case: SolveCase) -> Floats:
        return probabilities(case.X, *coefficients(self._answer(case), case))

    def objective(self, case: SolveCase) -> None:
        actual = self._certify(case, self._answer(case)).objective
        best = self._solution(case).objective
        problem = "the objective of its coefficients is above the minimum"
        require_close(problem, best, max(actual, best), self._tol * actual)

    def kkt(self, case: SolveCase) -> None:
        residual = self._certify(case, self._answer(case)).kkt_residual
        require_close("the KKT conditions fail", 0.0, residual, self._kkt_tol)

    def claims(self, case: SolveCase, result: Any, tol: float | None) -> None:
        """What a result says of itself: its objective, its gap, and that it converged."""
        objective, gap, converged = (field(result, n) for n in ("objective", "gap", "converged"))
        if objective is None and gap is None and converged is None:
            raise NotApplicable
        actual = self._certify(case, result).objective
        if objective is not None:
            problem = "the reported objective differs from that of its coefficients"
            objective = require_array("objective", objective, ())
            require_close(problem, actual, objective, self._tol * actual)
        excess = 1.0 - self._solution(case).objective / actual
        asked = "" if tol is None else f"with tol={tol:g}, "
        if gap is not None and gap < excess - 1e-10:
            raise Mismatch(f"{asked}the reported gap is below the true excess", excess, gap)
        if converged and tol is not None and case.gamma > 0 and excess > tol:
            raise Mismatch(
                f"{asked}it claims to have converged, but its excess is more", tol, excess
            )

    def permutation(self, case: SolveCase) -> None:
        order = np.roll(np.arange(case.n_classes)[::-1], case.n_classes // 3)
        flipped = {n: w[::-1] for n, w in case.kwargs.items() if n != "set_weights"}
        moved = replace(
            case, X=case.X[::-1, ::-1], y=np.argsort(order)[case.y[::-1]],
            **flipped, **case.relabelled_sets(order),
        )  # fmt: skip
        problem = f"with the classes in the order {order.tolist()} and all else reversed, P moves"
        expected = self._probabilities(case)[::-1, order]
        require_close(problem, expected, self._probabilities(moved), 100 * self._kkt_tol)

    def scale(self, case: SolveCase) -> None:
        scaled = replace(case, X=4 * case.X, gamma=4 * case.gamma, lam=4 * case.lam)
        problem = "with X, γ and λ times 4, the probabilities move"
        expected = self._probabilities(case)
        require_close(problem, expected, self._probabilities(scaled), 100 * self._kkt_tol)


def check_solver(
    function: Callable[..., Any],
    *,
    kinds: Collection[Kind] = KINDS,
    zero_gamma: bool = True,
    tol: float = TOL,
    kkt_tol: float = KKT_TOL,
    n_cases: int = 50,
    seed: int = 0,
) -> Report:
    """Check `function(X, y, sets, gamma, lam)` against the reference.

    It returns (beta, intercept), or an object or dict with those and perhaps `objective`, `gap`
    and `converged`. It is given `tol=` and each kind of weights if it takes that keyword.
    Its objective may be a fraction `tol` above the minimum, and its KKT residual up to `kkt_tol`.
    `kinds` limits the sets, and `zero_gamma=False` leaves out γ = 0.
    """
    cases = solve_cases(kinds, weights=keywords_of(function, WEIGHTS), zero_gamma=zero_gamma)
    takes_tol = bool(keywords_of(function, ["tol"]))

    def at_tolerance(case: SolveCase, asked: float) -> Any:
        return call(function, case.args, case.kwargs | ({"tol": asked} if takes_tol else {}))

    def gap(case: SolveCase) -> None:
        checks.claims(case, answer(case), tol / 10 if takes_tol else None)
        if takes_tol:  # A dishonest gap shows only while there is an excess to hide.
            checks.claims(case, at_tolerance(case, 1e-2), 1e-2)

    answer = remembered(partial(at_tolerance, asked=tol / 10))
    checks = SolverChecks(answer, tol, kkt_tol)
    named: dict[str, Callable[[SolveCase], object]] = {
        "objective": checks.objective,
        "KKT conditions": checks.kkt,
        "gap": gap,
        "permutation": checks.permutation,
        "scale": checks.scale,
        "input untouched": partial(require_untouched, function),
    }
    results = run_checks(cases, named, n_cases, seed)
    diagnosis = diagnose_solver(answer, solver_probes()) if results[0].verdict == "fail" else None
    return Report(name_of(function), results, diagnosis)
