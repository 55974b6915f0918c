"""The retry code: run a conic solver with one setting after another until a judge accepts."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

import cvxpy as cp

from mrlr_reference.errors import InputError, NotCertifiedError

Solver = Literal["clarabel", "scs"]
Answer = TypeVar("Answer")


def _clarabel(step: float, **options: Any) -> dict[str, Any]:
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-13)
    return {
        "solver": cp.CLARABEL,
        "direct_solve_method": "faer",
        "max_threads": 1,
        "max_step_fraction": step,
        "accept_unknown": True,
        **tolerances,
        **options,
    }


def _scs(eps: float, **options: Any) -> dict[str, Any]:
    return {"solver": cp.SCS, "eps_abs": eps, "eps_rel": eps, "max_iters": 50_000, **options}


def _settings(solver: Solver) -> list[dict[str, Any]]:
    clarabel = [_clarabel(0.9), _clarabel(0.7), _clarabel(0.5, equilibrate_enable=False)]
    scs = [_scs(1e-9), _scs(1e-12)]
    if solver not in ("clarabel", "scs"):
        raise InputError(f"solver must be 'clarabel' or 'scs', not {solver!r}.")
    return clarabel + scs if solver == "clarabel" else scs + clarabel


def _attempts(problem: cp.Problem, solver: Solver, max_iter: int | None) -> Iterator[Solver]:
    """Yield each time the problem's variables hold fresh values."""
    for options in _settings(solver):
        name: Solver = "clarabel" if options["solver"] == cp.CLARABEL else "scs"
        if max_iter is not None:
            options["max_iter" if name == "clarabel" else "max_iters"] = max_iter
        for variable in problem.variables():
            variable.value = None
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Solution may be inaccurate")
                problem.solve(warm_start=False, **options)  # A warm start keeps old options.
        except cp.SolverError:
            continue
        if all(variable.value is not None for variable in problem.variables()):
            yield name


def best_attempt(
    problem: cp.Problem,
    solver: Solver,
    judge: Callable[[Solver], tuple[float, Answer]],
    tol: float,
    max_iter: int | None = None,
) -> tuple[float, Answer]:
    """The first (error, answer) from `judge` with error ≤ tol, or else the best one.

    The solver's own status plays no part.
    """
    judged = []
    for name in _attempts(problem, solver, max_iter):
        judged.append(judge(name))
        if judged[-1][0] <= tol:
            break
    if not judged:
        raise NotCertifiedError("Neither Clarabel nor SCS gave an answer. Try raising max_iter.")
    return min(judged, key=lambda pair: pair[0])
