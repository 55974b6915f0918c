"""The retry code: run a conic solver with one setting after another until a judge accepts."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, Literal, NamedTuple

import cvxpy as cp
import numpy as np

from mrlr_reference.errors import InputError, NoMinimiserError, NotCertifiedError

Solver = Literal["clarabel", "scs"]


class Attempt(NamedTuple):
    """Which solver ran, and the bound on the minimum that its dual solution gives."""

    solver: Solver
    lower_bound: float


type Statement[Answer] = tuple[cp.Problem, Callable[[Attempt], tuple[float, Answer]]]


def check_solver_name(solver: Solver) -> None:
    if solver not in ("clarabel", "scs"):
        raise InputError(f"solver must be 'clarabel' or 'scs', not {solver!r}.")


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


def _distance_to_bound(data: dict[str, Any], raw: Any) -> float:
    """How far the minimum may be under the solver's value, for the conic form

        minimise f(x) = ½ xᵀPx + cᵀx, with b − Ax in a cone.

    For z in the dual cone and r = Px + Aᵀz + c, the minimiser x* has

        f(x*) ≥ f(x) − (xᵀPx + cᵀx + bᵀz) + rᵀx*.

    Only x* is unknown. It is taken to be at most 2|x|, and only if r is nearly zero.
    """
    x, z = map(np.asarray, (raw["x"], raw["y"]) if isinstance(raw, dict) else (raw.x, raw.z))
    Px = data["P"] @ x if "P" in data else np.zeros(len(x))
    parts = np.array([Px, data["A"].T @ z, data["c"]])
    r = parts.sum(axis=0)
    if not np.abs(r).max() <= 1e-7 * max(np.abs(parts).max(), 1e-6):
        return np.inf
    return float(abs(x @ Px + data["c"] @ x + data["b"] @ z) + 2 * np.abs(r) @ np.abs(x))


def _run(problem: cp.Problem, name: Solver, solver: str, **options: Any) -> Attempt | None:
    """`problem.solve`, taken in its three steps so as to see the solver's own dual solution."""
    for variable in problem.variables():
        variable.value = None
    # A solver's last iterate may lie just outside the domain of a term.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            data, chain, inverse = problem.get_problem_data(solver, solver_opts=options)
            raw = chain.solve_via_data(problem, data, warm_start=False, solver_opts=options)
            problem.unpack_results(raw, chain, inverse)
        except cp.SolverError:
            return None
        if any(variable.value is None for variable in problem.variables()):
            return None
        return Attempt(name, float(problem.solution.opt_val) - _distance_to_bound(data, raw))


def _attempts[Answer](
    stated: Statement[Answer], restated: Iterable[Statement[Answer]], solver: Solver
) -> Iterator[tuple[Statement[Answer], dict[str, Any]]]:
    """Each statement with each setting, in the order to try them."""
    check_solver_name(solver)
    clarabel = [_clarabel(0.9), _clarabel(0.7), _clarabel(0.5, equilibrate_enable=False)]
    scs = [_scs(1e-9), _scs(1e-12)]
    yield from product([stated], clarabel if solver == "clarabel" else scs + clarabel)
    for statement in restated:
        yield from product([statement], clarabel)
    if solver == "clarabel":
        yield from product([stated], scs)


def best_attempt[Answer](
    problem: cp.Problem,
    solver: Solver,
    judge: Callable[[Attempt], tuple[float, Answer]],
    tol: float,
    max_iter: int | None = None,
    restated: Iterable[Statement[Answer]] = (),
) -> tuple[float, Answer]:
    """The first (error, answer) from `judge` with error ≤ tol, or else the best one.

    If Clarabel falls short, it gets the same problem as `restated`, each form with its own judge.
    The solver's own status serves only to explain why no answer could be judged.
    """
    judged, statuses = [], set()
    for (stated, its_judge), options in _attempts((problem, judge), restated, solver):
        name: Solver = "clarabel" if options["solver"] == cp.CLARABEL else "scs"
        if max_iter is not None:
            options["max_iter" if name == "clarabel" else "max_iters"] = max_iter
        attempt = _run(stated, name, **options)
        statuses.add(stated.status)
        if attempt is not None:
            judged.append(its_judge(attempt))
            if judged[-1][0] <= tol:
                break
    if not any(np.isfinite(error) for error, _ in judged):
        if cp.UNBOUNDED in statuses:
            raise NoMinimiserError(
                "The objective falls forever, so no minimiser exists. Check the signs of its "
                "terms, or use a larger penalty."
            )
        if cp.INFEASIBLE in statuses:
            raise NoMinimiserError("The objective is infinite everywhere. Check its constraints.")
    if not judged:
        raise NotCertifiedError("Neither Clarabel nor SCS gave an answer. Try raising max_iter.")
    return min(judged, key=lambda pair: pair[0])
