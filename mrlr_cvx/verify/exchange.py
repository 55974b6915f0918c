"""Problems as JSON, for implementations in other languages, and the grading of their answers."""

import json
from collections.abc import Callable, Collection
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import mrlr_reference
import numpy as np
from hypothesis.strategies import SearchStrategy

from mrlr_cvx.files import PathLike, begins_with, check_destination, write_text
from mrlr_cvx.messages import listing
from mrlr_cvx.verify.cases import Case, ProxCase, SolveCase
from mrlr_cvx.verify.conventions import diagnose_prox, diagnose_solver
from mrlr_cvx.verify.fits import Reference
from mrlr_cvx.verify.prox_checks import ProxChecks
from mrlr_cvx.verify.report import CheckResult, Report
from mrlr_cvx.verify.search import Tally, search
from mrlr_cvx.verify.solver_checks import SolverChecks
from mrlr_cvx.verify.strategies import KINDS, WEIGHTS, Kind, prox_cases, solve_cases

FORMAT, VERSION = "mrlr-cvx problems", 1
TASKS: dict[str, type[Case]] = {"prox": ProxCase, "solve": SolveCase}


def _draw(cases: SearchStrategy[Any], count: int, seed: int) -> list[Any]:
    seen: dict[str, Case] = {}
    search(cases, lambda case: seen.setdefault(repr(case), case) is None, 5 * count, seed)
    # Hypothesis starts with its simplest cases, so take them from all along its run.
    drawn = list(seen.values())
    return drawn[:: max(1, len(drawn) // count)][:count]


def _certified_answer(case: ProxCase | SolveCase) -> dict[str, Any]:
    if isinstance(case, ProxCase):
        return {"nu": mrlr_reference.prox(*case.args, **case.kwargs)}
    solution = Reference().solution(case)
    answer = {name: getattr(solution, name) for name in ("beta", "intercept", "objective")}
    gap = solution.gap if np.isfinite(solution.gap) else None
    return answer | {"gap": gap, "kkt_residual": solution.kkt_residual}


def write_problems(
    path: PathLike,
    *,
    tasks: Collection[str] = tuple(TASKS),
    count: int = 40,
    kinds: Collection[Kind] = KINDS,
    weights: bool = False,
    seed: int = 0,
    force: bool = False,
) -> int:
    """Write `count` problems of each task, with certified answers. Returns their number."""
    check_destination(path, begins_with(rb'\{"format": "mrlr-cvx problems"'), force=force)
    strategies: dict[str, SearchStrategy[Any]] = {
        "prox": prox_cases(kinds, weights=weights),
        "solve": solve_cases(kinds, weights=WEIGHTS if weights else ()),
    }
    problems = [
        {
            "id": f"{task}-{index}",
            "task": task,
            **dict(case.items()),
            "answer": _certified_answer(case),
        }
        for task in tasks
        for index, case in enumerate(_draw(strategies[task], count, seed))
    ]
    document = {"format": FORMAT, "version": VERSION, "problems": problems}
    write_text(path, json.dumps(document, default=np.ndarray.tolist))
    return len(problems)


def _load(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from error


def _read_problems(path: PathLike) -> dict[str, Any]:
    document = _load(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} was not written by `mrlr-cvx check write`. Name that file first.")
    if document.get("version") != VERSION:
        raise ValueError(f"{path} is from a newer release. Upgrade mrlr-cvx.")
    cases = {}
    try:
        for problem in document["problems"]:
            kind = TASKS[problem["task"]]
            values = {f.name: problem[f.name] for f in fields(kind) if f.name in problem}
            arrays = {
                n: np.array(v) for n, v in values.items() if n not in ("sets", "gamma", "lam")
            }
            cases[problem["id"]] = kind(**(values | arrays))
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Write it again.") from error
    if not cases:
        raise ValueError(f"{path} has no problems. Write it again.")
    return cases


def _read_answers(path: PathLike, cases: dict[str, Any]) -> dict[str, dict[str, Any]]:
    given = _load(path)
    if not isinstance(given, list) or not all(isinstance(a, dict) and "id" in a for a in given):
        raise ValueError(f'{path} must be a list like [{{"id": "prox-0", "nu": [0.5, 0]}}].')
    answers = {}
    for answer in given:
        # R writes a scalar as a list of one, unless it is told not to.
        scalars = [
            name for name in ("id", "objective", "gap") if np.shape(answer.get(name)) == (1,)
        ]
        answer |= {name: answer[name][0] for name in scalars}
        if str(answer["id"]) not in cases or answer["id"] in answers:
            raise ValueError(f"In {path}, the id {answer['id']!r} is unknown or repeated.")
        answers[answer["id"]] = answer
    if missing := [name for name in cases if name not in answers]:
        raise ValueError(f"{path} has no answer to {listing(missing, 3)}. Answer every problem.")
    return answers


def grade(problems: PathLike, answers: PathLike) -> list[Report]:
    """A report for each task in the file."""
    cases = _read_problems(problems)
    given = _read_answers(answers, cases)
    by_case = {id(case): given[name] for name, case in cases.items()}

    def fit(case: Case) -> Any:
        return by_case[id(case)]

    def nu(case: Case) -> Any:
        return fit(case).get("nu")

    prox, solver = ProxChecks(nu), SolverChecks(fit, Reference())
    graders: dict[str, tuple[dict[str, Callable[[Any], object]], Callable[[Any], str | None]]] = {
        "prox": (
            {"closed form": prox.closed_form, "KKT conditions": prox.kkt},
            lambda failed: diagnose_prox(nu, prox.expected, failed),
        ),
        "solve": (
            {
                "objective": solver.objective,
                "KKT conditions": solver.kkt,
                "gap": lambda case: solver.claims(case, fit(case), None),
            },
            lambda failed: diagnose_solver(fit, Reference(), failed),
        ),
    }
    reports = []
    for task, (checks, diagnose) in graders.items():
        if chosen := {name: case for name, case in cases.items() if isinstance(case, TASKS[task])}:
            graded = [_grade(name, check, chosen) for name, check in checks.items()]
            probes = [c for c in graded[0][1] if not c.kwargs and c.gamma > 0 and c.lam > 0][-4:]
            results = tuple(result for result, _ in graded)
            reports.append(Report(task, results, diagnose(probes) if probes else None))
    return reports


def _grade(
    name: str, check: Callable[[Any], object], cases: dict[str, Any]
) -> tuple[CheckResult, list[Any]]:
    """The result, and the cases that failed, smallest first."""
    tally = Tally(name, check, tries_after_failure=len(cases))
    failed = sorted(
        (key for key in cases if tally.fails(cases[key])), key=lambda k: len(repr(cases[k]))
    )
    result = tally.result(cases[failed[0]] if failed else None)
    if found := result.counterexample:
        problem = f"{len(failed)} of {len(cases)} fail. In {failed[0]}, {found.problem}"
        result = replace(result, counterexample=replace(found, problem=problem))
    return result, [cases[key] for key in failed]
