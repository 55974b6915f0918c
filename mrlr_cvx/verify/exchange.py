"""Problems as JSON, for implementations in other languages, and their answers."""

import json
from collections.abc import Collection
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import mrlr_reference
import numpy as np

from mrlr_cvx.files import PathLike, begins_with, check_destination, write_text
from mrlr_cvx.messages import listing
from mrlr_cvx.verify.cases import Case, ProxCase, SolveCase
from mrlr_cvx.verify.fits import Reference
from mrlr_cvx.verify.sampling import sample
from mrlr_cvx.verify.strategies import (
    KINDS,
    WEIGHTS,
    Kind,
    half_fused,
    prox_cases,
    solve_cases,
    wide_cases,
)

FORMAT, VERSION = "mrlr-cvx problems", 1
TASKS: dict[str, type[Case]] = {"prox": ProxCase, "solve": SolveCase}


def _draw(
    task: str,
    count: int,
    seed: int,
    lam_zero: bool,
    wide: bool,
    kinds: Collection[Kind],
    **options: Any,
) -> list[Any]:
    def finished(case: Any) -> Any:
        return replace(case, lam=0.0) if lam_zero else case

    def cases(fused: bool) -> Any:
        fused = fused and not lam_zero
        if task == "prox":
            return prox_cases(kinds, fused=fused, **options).map(finished)
        # Many programs refuse a matrix with one column.
        drawn = solve_cases(kinds, fused=fused, **options).filter(lambda case: case.X.shape[1] > 1)
        return drawn.map(finished)

    n_wide = count // 10 if task == "solve" and wide else 0
    searches = [(cases(False), count - n_wide)] if lam_zero else half_fused(cases, count - n_wide)
    small = [case for strategy, size in searches for case in sample(strategy, size, seed)]
    return [*small, *map(finished, wide_cases(n_wide, seed, kinds, **options))]


def _at_extreme_scale[Either: (ProxCase, SolveCase)](case: Either, index: int) -> Either:
    """In turn: as it is, tiny, huge, and for X, far off centre, and with very unequal columns."""
    turn = index % (3 if isinstance(case, ProxCase) else 5)
    if isinstance(case, ProxCase) or turn < 3:
        return case.scaled((1.0, 1e-8, 1e8)[turn])
    if turn == 3:
        return replace(case, X=case.X + 1e4)
    case = case.scaled(1e3)
    return replace(case, X=case.X * np.resize([1.0, 1e-6, 1.0, 1e-3], case.X.shape[1]))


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
    lam_zero: bool = False,
    min_class_size: int = 1,
    extreme_scales: bool = False,
    wide: bool = True,
    seed: int = 0,
    force: bool = False,
) -> int:
    """Write `count` problems of each task, with certified answers. Returns their number.

    `lam_zero` sets λ = 0 in all of them. With `wide`, a tenth of the `solve` problems have 80 to
    200 features. `extreme_scales` multiplies some by 1e±8, and shifts or stretches X in others.
    """
    check_destination(path, begins_with(rb'\{"format": "mrlr-cvx problems"'), force=force)
    options: dict[str, dict[str, Any]] = {
        "prox": {"weights": weights},
        "solve": {"weights": WEIGHTS if weights else (), "min_class_size": min_class_size},
    }
    problems = []
    for task in dict.fromkeys(tasks):
        for index, case in enumerate(
            _draw(task, count, seed, lam_zero, wide, kinds, **options[task])
        ):
            case = _at_extreme_scale(case, index) if extreme_scales else case
            named = {"id": f"{task}-{index}", "task": task}
            problems.append(named | dict(case.items()) | {"answer": _certified_answer(case)})
    document = {"format": FORMAT, "version": VERSION, "problems": problems}
    write_text(path, json.dumps(document, default=np.ndarray.tolist))
    return len(problems)


def _load(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from error


def read_problems(path: PathLike) -> dict[str, Any]:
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


def read_answers(path: PathLike, cases: dict[str, Any]) -> dict[str, dict[str, Any]]:
    given = _load(path)
    if not isinstance(given, list) or not all(isinstance(a, dict) and "id" in a for a in given):
        raise ValueError(f'{path} must be a list like [{{"id": "prox-0", "nu": [0.5, 0]}}].')
    answers = {}
    for answer in given:
        # R writes a scalar as a list of one, and NULL as {}, unless it is told not to.
        for name in ("id", "objective", "gap", "converged", "unsupported"):
            value = answer.get(name)
            value = value[0] if isinstance(value, list) and len(value) == 1 else value
            answer[name] = None if value in ({}, [], "NA") else value
        if str(answer["id"]) not in cases or answer["id"] in answers:
            raise ValueError(f"In {path}, the id {answer['id']!r} is unknown or repeated.")
        answers[answer["id"]] = answer
    if missing := [name for name in cases if name not in answers]:
        raise ValueError(
            f"{path} has no answer to {listing(missing, 3)}. Answer every problem, or "
            'mark it with "unsupported": true.'
        )
    return answers
