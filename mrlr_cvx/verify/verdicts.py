"""What a check found, as data and as text."""

import html
import textwrap
from dataclasses import dataclass
from typing import Any, Literal

from mrlr_cvx.messages import listing
from mrlr_cvx.verify.cases import Case, as_code

Verdict = Literal["pass", "fail", "inconclusive"]
Cause = Literal["wrong", "not converged"]

_LONGEST_SCRIPT = 8000  # Characters. A wide case would fill many screens.


@dataclass(frozen=True)
class Counterexample:
    case: Case
    problem: str
    expected: Any
    actual: Any

    def code(self, function: str = "fn") -> str:
        """A script that reproduces it."""
        return "\n".join(
            [
                "import numpy as np",
                self.case.code(function),
                *(f"# {line}" for line in self.problem.splitlines()),
                f"expected = {as_code(self.expected)}",
                f"actual = {as_code(self.actual)}",
            ]
        )


@dataclass(frozen=True)
class CheckResult:
    name: str
    n_cases: int
    n_unsure: int = 0  # Cases on which the reference could not certify its own answer.
    counterexample: Counterexample | None = None

    @property
    def verdict(self) -> Verdict:
        if self.counterexample is not None:
            return "fail"
        return "inconclusive" if self.n_unsure else "pass"

    def __str__(self) -> str:
        if self.counterexample is not None:
            detail = self.counterexample.problem.splitlines()[0]
        elif self.n_unsure:
            detail = f"the reference was unsure of {self.n_unsure} of {self.n_cases} cases"
        else:
            detail = f"{self.n_cases} cases" if self.n_cases else "nothing to check"
        word = self.verdict if self.n_cases else "skipped"
        return f"{word:<13}{self.name:<16}{detail}"


@dataclass(frozen=True, repr=False)
class Report:
    """True only if the verdict is "pass". `diagnosis` explains a failure.

    Only answers graded from a file have a `cause`, and may be `unsupported`: those are their ids.
    """

    function: str
    checks: tuple[CheckResult, ...]
    diagnosis: str | None = None
    cause: Cause | None = None
    unsupported: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not any(check.n_cases for check in self.checks)

    @property
    def verdict(self) -> Verdict:
        verdicts = {check.verdict for check in self.checks}
        if self.is_empty:
            return "inconclusive"
        order: tuple[Verdict, ...] = ("fail", "inconclusive")
        return next((verdict for verdict in order if verdict in verdicts), "pass")

    @property
    def counterexample(self) -> Counterexample | None:
        """That of the first check that failed."""
        return next((check.counterexample for check in self.checks if check.counterexample), None)

    def assert_passed(self) -> None:
        __tracebackhide__ = True  # pytest then shows the caller's line, and the report.
        if not self:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        cause = f" ({self.cause})" if self.cause else ""
        lines = [
            f"{self.function}: {self.verdict}{cause}",
            *(f"  {check}" for check in self.checks),
        ]
        if self.unsupported:
            count, names = len(self.unsupported), listing(self.unsupported, 3)
            lines.append(f"  {count} marked unsupported, and not graded: {names}")
        if self.diagnosis:
            lines += ["", textwrap.fill(f"Diagnosis: {self.diagnosis}", 100)]
        if self.counterexample:
            name = self.function if self.function.isidentifier() else "fn"
            script = self.counterexample.code(name)
            if len(script) > _LONGEST_SCRIPT:
                rows = (
                    textwrap.shorten(row, 100, placeholder=" ...") for row in script.split("\n")
                )
                script = "\n".join([*rows, "# Cut short. report.counterexample.code() has it all."])
            lines += ["", "Smallest counterexample:", "", script]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        colour = {"pass": "#1a7f37", "fail": "#cf222e", "inconclusive": "#9a6700"}[self.verdict]
        style = f"border-left: 4px solid {colour}; padding-left: 1em; white-space: pre-wrap"
        return f'<pre style="{style}">{html.escape(str(self))}</pre>'
