"""Grade a file of answers, and tell those that are unfinished from those that are wrong."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from mrlr_reference import ReferenceFailure

from mrlr_cvx.files import PathLike
from mrlr_cvx.verify.cases import Case, ProxCase, SolveCase
from mrlr_cvx.verify.conventions import diagnose_intercept, diagnose_prox, diagnose_solver
from mrlr_cvx.verify.exchange import TASKS, read_answers, read_problems
from mrlr_cvx.verify.fits import Reference, coefficients
from mrlr_cvx.verify.prox_checks import ProxChecks
from mrlr_cvx.verify.sampling import Mismatch, Tally, require_array
from mrlr_cvx.verify.solver_checks import TOL, SolverChecks
from mrlr_cvx.verify.stationarity import diagnose_stationarity
from mrlr_cvx.verify.verdicts import Cause, CheckResult, Report

Answers = Callable[[Case], dict[str, Any]]
Explanation = tuple[Cause, str | None]

_N_PROBES = 10
_TIGHTEN = (
    "Tighten your solver's tolerance, raise its limit on iterations, or loosen --tol. If the error "
    "does not fall when you tighten, it is a bug."
)


def grade(problems: PathLike, answers: PathLike, tol: float = TOL) -> list[Report]:
    """A report for each task in the file.

    A solver's objective may be a fraction `tol` above the minimum, with a KKT residual of 100 tol.
    A prox may be off by 10 tol · max|η|.
    """
    if not 0 < tol < 1:
        raise ValueError(f"tol must be between 0 and 1, not {tol}.")
    cases = read_problems(problems)
    given = read_answers(answers, cases)
    by_case = {id(case): given[name] for name, case in cases.items()}
    reports = []
    for task, kind in TASKS.items():
        names = [name for name, case in cases.items() if isinstance(case, kind)]
        attempted = {name: cases[name] for name in names if not given[name]["unsupported"]}
        if names:
            grader = _grade_prox if task == "prox" else _grade_solve
            report = grader(attempted, lambda case: by_case[id(case)], tol)
            reports.append(
                replace(report, unsupported=tuple(n for n in names if n not in attempted))
            )
    return reports


def _grade_prox(cases: dict[str, ProxCase], answer: Answers, tol: float) -> Report:
    def nu(case: ProxCase) -> Any:
        return answer(case).get("nu")

    def error(case: ProxCase) -> float:
        difference = require_array("nu", nu(case), case.eta.shape) - checks.expected(case)
        return float(np.abs(difference).max() / (np.abs(case.eta).max() or 1.0))

    checks = ProxChecks(nu, max(10 * tol, 2e-6))  # The reference's own prox is good to 1e-6.
    results, failed = _apply(
        {"closed form": checks.closed_form, "KKT conditions": checks.kkt}, cases
    )
    if not failed:
        return Report("prox", results)
    if convention := diagnose_prox(nu, checks.expected, failed[-_N_PROBES:]):
        return Report("prox", results, convention, "wrong")
    admitted = [answer(case)["converged"] is False for case in failed]
    cause, diagnosis = _by_size(_errors(error, failed), admitted, 5e-4, "error over max|η|")
    return Report("prox", results, diagnosis, cause)


def _grade_solve(cases: dict[str, SolveCase], answer: Answers, tol: float) -> Report:
    reference = Reference()
    checks = SolverChecks(answer, reference, tol, 100 * tol)
    results, failed = _apply({"objective": checks.objective, "KKT conditions": checks.kkt}, cases)
    claims, untrue = _apply({"gap": lambda case: checks.claims(case, answer(case), None)}, cases)
    if not failed and not untrue:
        return Report("solve", results + claims)
    cause, diagnosis = _explain(failed, answer, reference, tol) if failed else ("wrong", None)
    if untrue and cause != "wrong":  # No further iteration mends a false claim.
        cause, diagnosis = "wrong", None
    return Report("solve", results + claims, diagnosis, cause)


def _explain(
    failed: list[SolveCase], answer: Answers, reference: Reference, tol: float
) -> Explanation:
    # At γ = 0 the conventions for γ make no difference.
    probes = [case for case in failed if case.gamma > 0][-_N_PROBES:] or failed
    if convention := diagnose_solver(answer, reference, probes):
        return "wrong", convention

    def admits(case: SolveCase) -> bool:
        gap = answer(case)["gap"]
        return answer(case)["converged"] is False or (isinstance(gap, float) and gap > tol)

    excess = _errors(lambda case: reference.excess(case, coefficients(answer(case), case)), failed)
    if other_problem := diagnose_stationarity(answer, reference, failed):
        return "wrong", other_problem
    admitted = [admits(case) for case in failed]
    if not all(admitted) and (intercept := diagnose_intercept(answer, probes)):
        return "wrong", intercept
    return _by_size(excess, admitted, 5e-3, "relative excess of the objective")


def _errors(measure: Callable[[Any], float], cases: list[Any]) -> list[float]:
    """inf for an answer that is malformed."""
    errors = []
    for case in cases:
        try:
            errors.append(float(measure(case)))
        except Mismatch:
            errors.append(np.inf)
        except ReferenceFailure:  # It failed a check that needs no solver, by an unknown amount.
            errors.append(0.0)
    return errors


def _by_size(errors: list[float], admitted: list[bool], small: float, what: str) -> Explanation:
    """With no other sign of a fault, an error that is small or admitted is an unfinished run."""
    worst = max(errors)
    if worst == np.inf:
        return "wrong", None
    hidden = [error for error, is_admitted in zip(errors, admitted, strict=True) if not is_admitted]
    if not hidden:
        return "not converged", f"the failing answers say that they are unfinished. {_TIGHTEN}"
    if np.median(hidden) <= small and max(hidden) <= 50 * small:
        reason = f"the worst {what} is {worst:.2g}, and no other convention explains it."
        return "not converged", f"{reason} {_TIGHTEN}"
    return "wrong", (
        f"the {what} reaches {worst:.2g}, which is too much for a loose tolerance. If your solver "
        'ran out of iterations, say so in its answer with "converged": false.'
    )


def _apply(
    checks: dict[str, Callable[[Any], object]], cases: dict[str, Any]
) -> tuple[tuple[CheckResult, ...], list[Any]]:
    """The result of each check, and the cases that failed any, smallest first."""
    by_size = sorted(cases, key=lambda name: len(repr(cases[name])))
    results, failed_any = [], set()
    for check_name, check in checks.items():
        tally = Tally(check_name, check, tries_after_failure=len(cases))
        failed = [name for name in by_size if tally.fails(cases[name])]
        result = tally.result(cases[failed[0]] if failed else None)
        if found := result.counterexample:
            problem = f"{len(failed)} of {len(cases)} fail. In {failed[0]}, {found.problem}"
            result = replace(result, counterexample=replace(found, problem=problem))
        results.append(result)
        failed_any.update(failed)
    return tuple(results), [cases[name] for name in by_size if name in failed_any]
