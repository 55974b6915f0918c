"""Recognise code that is right under another convention, and say which."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import mrlr_reference
import numpy as np

from mrlr_cvx.engine.arrays import Floats
from mrlr_cvx.verify.cases import ProxCase, SolveCase
from mrlr_cvx.verify.fits import certified_solution, coefficients, field, probabilities
from mrlr_cvx.verify.search import Mismatch, require_array

Either = TypeVar("Either", ProxCase, SolveCase)
_SETS = [[0, 1], [2, 3, 4]]


def prox_probes() -> list[ProxCase]:
    """Cases on which every convention gives a different answer."""
    eta = np.array([3.0, -1.0, 2.0, -2.5, 0.5, 1.5])
    return [ProxCase(eta, _SETS, 0.7, 0.4), ProxCase(eta[::-1].copy(), _SETS, 0.3, 0.9)]


def solver_probes() -> list[SolveCase]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3)) * [0.5, 1.0, 2.5] + 1.0
    y = ((X - 1.0) @ rng.normal(size=(3, 5)) + rng.gumbel(size=(30, 5))).argmax(axis=1)
    y[:5] = range(5)
    return [SolveCase(X, y, _SETS, 0.02, 0.008), SolveCase(X[:24], y[:24], _SETS, 0.01, 0.03)]


def _times(case: Either, factor: float) -> Either:
    return replace(case, gamma=case.gamma * factor, lam=case.lam * factor)


def _penalty_conventions(case: Either) -> Iterator[tuple[str, Either]]:
    sizes = np.array([len(members) for members in case.sets])
    yield (
        "γ and λ are swapped. Here γ removes a feature, and λ fuses it inside a set.",
        replace(case, gamma=case.lam, lam=case.gamma),
    )
    yield "λ has no effect: this is the plain group lasso.", replace(case, lam=0.0)
    yield "each set is weighted by √size. Here by 1.", replace(case, set_weights=np.sqrt(sizes))
    yield (
        "γ is multiplied by √K. Here it is not.",
        replace(case, gamma=case.gamma * case.n_classes**0.5),
    )
    yield "the loss is doubled, or the penalties halved. Pass 2γ and 2λ.", _times(case, 0.5)
    yield "the loss is halved, or the penalties doubled. Pass γ/2 and λ/2.", _times(case, 2.0)


def _solver_conventions(case: SolveCase) -> Iterator[tuple[str, SolveCase]]:
    n, K = len(case.y), case.n_classes
    yield "the loss is summed over rows. Here it is averaged: pass nγ and nλ.", _times(case, 1 / n)
    yield "the loss is divided by K as well as n. Pass γ/K and λ/K.", _times(case, K)
    yield from _penalty_conventions(case)
    for ddof, divisor in enumerate(["n", "n − 1"]):
        sd = case.X.std(axis=0, ddof=ddof)
        start = f"X is standardised (sd with {divisor}), and here it is used as it stands"
        if sd.all():
            yield f"{start}. Turn that off.", replace(case, feature_weights=sd)
            yield (
                f"{start}; the coefficients are those of the standardised columns. Turn that off.",
                replace(case, X=(case.X - case.X.mean(axis=0)) / sd),
            )


def _first_match(
    cases: Sequence[Either],
    conventions: Callable[[Either], Iterator[tuple[str, Either]]],
    agrees: Callable[[Either, Either], bool],
) -> str | None:
    """The first convention under which every answer is right, if they are not right as they are."""

    def holds(case: Either, meant: Either | None) -> bool:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return meant is not None and agrees(case, meant)
        except (Mismatch, mrlr_reference.ReferenceFailure):
            return False

    if all(holds(case, case) for case in cases):
        return None
    variants = [dict(conventions(case)) for case in cases]
    for text in variants[0]:
        if all(holds(case, meant.get(text)) for case, meant in zip(cases, variants, strict=True)):
            return text
    return None


def diagnose_prox(answer: Callable[[ProxCase], Any], cases: Sequence[ProxCase]) -> str | None:
    def agrees(case: ProxCase, meant: ProxCase) -> bool:
        actual = require_array("the result", answer(case), case.eta.shape)
        return np.allclose(actual, mrlr_reference.prox(*meant.args, **meant.kwargs), atol=1e-4)

    return _first_match(cases, _penalty_conventions, agrees)


def diagnose_solver(answer: Callable[[SolveCase], Any], cases: Sequence[SolveCase]) -> str | None:
    def agrees(case: SolveCase, meant: SolveCase) -> bool:
        expected = certified_solution(meant)
        return np.allclose(
            probabilities(meant.X, *coefficients(answer(case), case)),
            probabilities(meant.X, expected.beta, expected.intercept),
            atol=2e-4,
        )

    try:
        betas = [np.asarray(field(answer(case), "beta"), dtype=np.float64) for case in cases]
        return (
            _diagnose_layout(cases, betas)
            or _first_match(cases, _solver_conventions, agrees)
            or _diagnose_intercept(answer, cases)
        )
    except (Mismatch, TypeError, ValueError):  # The answers are malformed, as the report says.
        return None


def _diagnose_layout(cases: Sequence[SolveCase], betas: list[Floats]) -> str | None:
    shapes = [(case.X.shape[1], case.n_classes) for case in cases]
    pairs = list(zip(betas, shapes, strict=True))
    if all(beta.shape == (K, p) for beta, (p, K) in pairs) and any(p != K for p, K in shapes):
        return "beta is transposed. Here it is p × K, with a row for each feature."
    for column in (0, -1):
        if all(
            beta.shape == (p, K - 1)
            or (beta.shape == (p, K) and beta.any() and not beta[:, column].any())
            for beta, (p, K) in pairs
        ):
            return (
                "one class is a baseline, with its coefficients left out or zero. Here all K are "
                "penalised alike, so each row of beta sums to zero. If only the output is relative "
                "to a baseline, subtract each row's mean."
            )
    return None


def _diagnose_intercept(
    answer: Callable[[SolveCase], Any], cases: Sequence[SolveCase]
) -> str | None:
    for case in cases:
        fitted = probabilities(case.X, *coefficients(answer(case), case)).mean(axis=0)
        if np.abs(fitted - np.bincount(case.y) / len(case.y)).max() < 1e-3:
            return None
    return (
        "the mean fitted probabilities are not the shares of the classes, so the intercept is "
        "missing, penalised or far from converged."
    )
