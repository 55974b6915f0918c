"""Run checks on generated cases, and shrink what fails."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import takewhile
from random import Random
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, Verbosity, find, settings
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy
from mrlr_reference import InputError, ReferenceFailure

from mrlr_cvx.arrays import Floats
from mrlr_cvx.verify.cases import Case
from mrlr_cvx.verify.shrinking import simpler
from mrlr_cvx.verify.verdicts import CheckResult, Counterexample

# Every try while shrinking may cost a conic solve, so their number is capped.
_SHRINKING_TRIES = 60
_WIDE_SHRINKING_TRIES = 8


class Mismatch(Exception):
    """What a check raises: (the problem, the expected value, the actual one)."""


class NotApplicable(Exception):
    """The check has nothing to say about this case."""


def require_close(problem: str, expected: Any, actual: Any, tolerance: float) -> None:
    error = np.max(np.abs(np.asarray(actual) - expected), initial=0.0)
    if not error <= tolerance:
        raise Mismatch(
            f"{problem} by {error:.3g}, where {tolerance:.2g} is allowed", expected, actual
        )


def require_array(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    try:
        array = np.array(value, dtype=np.float64)
    except TypeError, ValueError:
        raise Mismatch(f"{name} is not an array of numbers", shape, repr(value)[:200]) from None
    if array.shape != shape:
        raise Mismatch(f"{name} has the wrong shape", shape, array.shape)
    if not np.isfinite(array).all():
        raise Mismatch(f"{name} is not finite", "finite numbers", array)
    return array


def keywords_of(
    function: Callable[..., Any], names: Iterable[str], *, by_name: bool = False
) -> list[str]:
    """Those of the optional keywords that the function takes: `by_name`, or in `**kwargs` too."""
    if not callable(function):
        raise TypeError(f"Pass the function itself, not {function!r}.")
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # Some compiled functions have no signature.
        return []
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [name for name in names if name in parameters or (takes_any and not by_name)]


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "fn")


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    try:
        return function(*args, **kwargs)
    except Exception as error:
        raise Mismatch(f"it raised {type(error).__name__}: {error}", "a result", None) from error


def remembered[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Several checks ask about the same case and arrays, so keep a copy of each result."""
    results: dict[tuple[object, ...], Result] = {}

    def look_up(case: Case, *arrays: Floats) -> Result:
        if (key := (repr(case), *(array.tobytes() for array in arrays))) not in results:
            results[key] = function(case, *arrays)
            with contextlib.suppress(TypeError):  # In case the function reuses its output buffer.
                results[key] = deepcopy(results[key])
        return results[key]

    return look_up


def require_untouched(function: Callable[..., Any], case: Case) -> None:
    args, kwargs = case.args, case.kwargs
    call(function, args, kwargs)
    after = [*args, *kwargs.values()]
    for (name, before), now in zip(case.items(), after, strict=True):
        if not (np.array_equal(before, now) if isinstance(before, np.ndarray) else before == now):
            raise Mismatch(f"it changed its argument {name}", before, now)


class Tally:
    """Applies one check to cases, each at most once."""

    def __init__(self, name: str, check: Callable[[Any], object], tries_after_failure: int) -> None:
        self._name, self._check = name, check
        self._outcomes: dict[str, Counterexample | None] = {}
        self._n_cases = self._n_unsure = 0
        self._tries_left = tries_after_failure
        self._has_failed = False

    def fails(self, case: Case) -> bool:
        key = repr(case)
        if key not in self._outcomes and self._tries_left:
            self._tries_left -= self._has_failed
            self._outcomes[key] = self._judge(case)
            self._has_failed |= self._outcomes[key] is not None
        return self._outcomes.get(key) is not None

    def shrink(self, case: Case, tries: int) -> Case:
        self._tries_left, position = tries, 0
        while found := self._failing_neighbour(case, position):
            position, case = found
        return case

    def _failing_neighbour(self, case: Case, first: int) -> tuple[int, Case] | None:
        """Those before `first` come last, as their like have just been tried."""
        numbered = list(enumerate(simpler(case)))
        in_turn = takewhile(lambda _: self._tries_left > 0, numbered[first:] + numbered[:first])
        return next((each for each in in_turn if self.fails(each[1])), None)

    def _judge(self, case: Case) -> Counterexample | None:
        self._n_cases += 1
        try:
            with warnings.catch_warnings():  # The report says what matters.
                warnings.simplefilter("ignore")
                self._check(case)
        except Mismatch as mismatch:
            return Counterexample(case, *mismatch.args)
        except NotApplicable:
            self._n_cases -= 1
        except InputError:  # The user's own term is malformed, and no case would be judged.
            raise
        except ReferenceFailure:
            self._n_unsure += 1
        return None

    def result(self, smallest: Case | None) -> CheckResult:
        found = None if smallest is None else self._outcomes[repr(smallest)]
        return CheckResult(self._name, self._n_cases, self._n_unsure, found)


def search[AnyCase: Case](
    cases: SearchStrategy[AnyCase], is_wanted: Callable[[AnyCase], bool], n_cases: int, seed: int
) -> AnyCase | None:
    """The simplest wanted case, whatever hypothesis profile is loaded."""
    if n_cases < 1:
        raise ValueError(f"The number of cases must be at least 1, not {n_cases}.")
    options = settings(
        settings.get_profile("default"),
        max_examples=n_cases,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    with contextlib.suppress(NoSuchExample):
        return find(cases, is_wanted, settings=options, random=Random(seed))
    return None


def generate[AnyCase: Case](
    cases: SearchStrategy[AnyCase], n_cases: int, seed: int
) -> list[AnyCase]:
    """The different cases that `search` goes through if it wants none."""
    seen: dict[str, AnyCase] = {}
    search(cases, lambda case: seen.setdefault(repr(case), case) is None, n_cases, seed)
    return list(seen.values())


def sample[AnyCase: Case](cases: SearchStrategy[AnyCase], count: int, seed: int) -> list[AnyCase]:
    """Hypothesis starts with its simplest cases, so take these from all along a longer run."""
    last_first = generate(cases, 5 * count, seed)[::-1]
    return last_first[:: max(1, len(last_first) // count)][:count][::-1]


def run_checks[AnyCase: Case](
    searches: Sequence[tuple[SearchStrategy[AnyCase], int]],
    checks: Mapping[str, Callable[[AnyCase], object]],
    seed: int,
    wide_cases: Iterable[AnyCase] = (),
) -> tuple[CheckResult, ...]:
    """Apply each check to so many cases of each strategy, and if all pass, to the wide cases."""
    tallies = [Tally(name, check, _SHRINKING_TRIES) for name, check in checks.items()]
    failures: dict[Tally, Case] = {}
    for cases, count in searches:
        drawn = generate(cases, count, seed)
        for tally in tallies:
            if tally not in failures and (first := next(filter(tally.fails, drawn), None)):
                simplest = search(cases, tally.fails, count, seed) or first
                failures[tally] = tally.shrink(simplest, _SHRINKING_TRIES)
    # Wide cases are slow to solve and hard to read, so one failure among them is enough.
    for case in () if failures else wide_cases:
        if failed := [tally for tally in tallies if tally.fails(case)]:
            failures = dict.fromkeys(failed, case)
            failures[failed[0]] = failed[0].shrink(case, _WIDE_SHRINKING_TRIES)
            break
    return tuple(tally.result(failures.get(tally)) for tally in tallies)
