"""Recognise code that is right under another convention, and say which."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import mrlr_reference
import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.verify.cases import ProxCase, SolveCase
from mrlr_cvx.verify.fits import Reference, coefficients, field, predictions
from mrlr_cvx.verify.generation import as_matrix
from mrlr_cvx.verify.sampling import Mismatch, require_array

_SETS = [[0, 1], [2, 3, 4]]
# A convention explains the answers if it leaves no more than this share of their error.
_UNEXPLAINED = 0.1


def prox_probes() -> list[ProxCase]:
    """Cases on which every convention gives a different answer."""
    eta = np.array([3.0, -1.0, 2.0, -2.5, 0.5, 1.5])
    return [ProxCase(eta, _SETS, 0.7, 0.4), ProxCase(eta[::-1].copy(), _SETS, 0.3, 0.9)]


def solver_probes(as_classes: bool) -> list[SolveCase]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3)) * [0.5, 1.0, 2.5] + 1.0
    y = ((X - 1.0) @ rng.normal(size=(3, 5)) + rng.gumbel(size=(30, 5))).argmax(axis=1)
    y[:5] = range(5)
    y = y if as_classes else as_matrix(y)
    return [SolveCase(X, y, _SETS, 0.02, 0.008), SolveCase(X[:24], y[:24], _SETS, 0.01, 0.03)]


def _times[Either: (ProxCase, SolveCase)](case: Either, factor: float) -> Either:
    return replace(case, gamma=case.gamma * factor, lam=case.lam * factor)


def _or_ones(weights: Floats | None, count: int) -> Floats:
    return np.ones(count) if weights is None else weights


def _penalty_conventions[Either: (ProxCase, SolveCase)](
    case: Either,
) -> Iterator[tuple[str, Either]]:
    by_size = np.sqrt([len(A) for A in case.sets]) * _or_ones(case.set_weights, len(case.sets))
    yield (
        "γ and λ are swapped. Here γ removes a feature, and λ fuses it inside a set.",
        replace(case, gamma=case.lam, lam=case.gamma),
    )
    yield "λ has no effect: this is the plain group lasso.", replace(case, lam=0.0)
    yield "each set is weighted by √size. Here by 1.", replace(case, set_weights=by_size)
    yield (
        "γ is multiplied by √K. Here it is not.",
        replace(case, gamma=case.gamma * case.n_classes**0.5),
    )
    yield "the loss is doubled, or the penalties halved. Pass 2γ and 2λ.", _times(case, 0.5)
    yield "the loss is halved, or the penalties doubled. Pass γ/2 and λ/2.", _times(case, 2.0)


def _solver_conventions(case: SolveCase) -> Iterator[tuple[str, SolveCase]]:
    (n, p), K = case.X.shape, case.n_classes
    w, v = _or_ones(case.sample_weight, n), _or_ones(case.feature_weights, p)
    yield (
        "the loss is summed over rows. Here it is averaged: pass nγ and nλ.",
        _times(case, 1 / w.sum()),
    )
    yield "the loss is divided by K as well as n. Pass γ/K and λ/K.", _times(case, K)
    yield from _penalty_conventions(case)
    yield (
        "the feature weights are rescaled to sum to p, as glmnet's penalty.factor is. Multiply γ "
        "and λ by their mean.",
        _times(case, 1 / v.mean()),
    )
    centred = case.X - np.average(case.X, axis=0, weights=w)
    for ddof, divisor in enumerate(["n", "n − 1"]):
        sd = np.sqrt(np.average(centred**2, axis=0, weights=w) * n / (n - ddof))
        sd = np.where(np.ptp(case.X, axis=0) > 0, sd, 1.0)
        start = f"X is standardised (sd with {divisor}), and here it is used as it stands"
        yield (
            f"{start}. Turn that off: in glmnet, with standardize=FALSE.",
            replace(case, feature_weights=v * sd),
        )
        yield (
            f"{start}; the coefficients are those of the standardised columns. Turn that off.",
            replace(case, X=centred / sd),
        )


def _best_match[Either: (ProxCase, SolveCase)](
    cases: Sequence[Either],
    conventions: Callable[[Either], Iterator[tuple[str, Either]]],
    error: Callable[[Either, Either], float],
) -> str | None:
    """The convention under which the answers are far nearer to right than they are as they stand.

    `error(case, meant)` judges the answer to `case` as an answer to `meant`. Comparing two errors
    also recognises a solver that stops at a loose tolerance.
    """

    def judged(case: Either, meant: Either) -> float:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return error(case, meant)
        except Mismatch, mrlr_reference.ReferenceFailure:
            return np.inf

    left: dict[str, list[float]] = {}
    for case in cases:
        if 1e-5 < (as_stated := judged(case, case)) < np.inf:
            for text, meant in conventions(case):
                left.setdefault(text, []).append(judged(case, meant) / as_stated)
    typical = {
        text: float(np.percentile(shares, 70, method="higher")) for text, shares in left.items()
    }
    best = min(typical, key=typical.__getitem__, default=None)
    return best if best is not None and typical[best] <= _UNEXPLAINED else None


def diagnose_prox(
    answer: Callable[[ProxCase], Any],
    expected: Callable[[ProxCase], Floats],
    cases: Sequence[ProxCase],
) -> str | None:
    def error(case: ProxCase, meant: ProxCase) -> float:
        actual = require_array("the result", answer(case), case.eta.shape)
        # The reference is no more accurate than this, so the first convention wins a draw.
        return max(np.abs(actual - expected(meant)).max() / (np.abs(case.eta).max() or 1.0), 2e-6)

    return _best_match(cases, _penalty_conventions, error)


def diagnose_solver(
    answer: Callable[[SolveCase], Any], reference: Reference, cases: Sequence[SolveCase]
) -> str | None:
    def error(case: SolveCase, meant: SolveCase) -> float:
        return reference.error(meant, coefficients(answer(case), case))

    try:
        betas = [np.asarray(field(answer(case), "beta"), dtype=np.float64) for case in cases]
    except Mismatch, TypeError, ValueError:  # The answers are malformed, as the report says.
        return None
    # An answer of zeros is right under every convention with a larger penalty.
    telling = [(case, beta) for case, beta in zip(cases, betas, strict=True) if beta.any()]
    if not telling:
        return None
    return _diagnose_layout(telling, reference.is_built_in) or _best_match(
        [case for case, _ in telling], _solver_conventions, error
    )


def _diagnose_layout(fits: list[tuple[SolveCase, Floats]], is_built_in: bool) -> str | None:
    pairs = [(beta, (case.X.shape[1], case.n_classes)) for case, beta in fits]
    if all(beta.shape == (K, p) for beta, (p, K) in pairs) and any(p != K for _, (p, K) in pairs):
        return "beta is transposed. Here it is p × K, with a row for each feature."
    if not is_built_in:
        return None
    for column in (0, -1):
        if all(
            beta.shape == (p, K - 1) or (beta.shape == (p, K) and not beta[:, column].any())
            for beta, (p, K) in pairs
        ):
            return (
                "one class is a baseline, with its coefficients left out or zero. Here all K are "
                "penalised alike, so each row of beta sums to zero. If only the output is relative "
                "to a baseline, subtract each row's mean."
            )
    active = [row for beta, shape in pairs if beta.shape == shape for row in beta if row.any()]
    if 2 * sum(not row.all() for row in active) > len(active):
        return (
            "single coefficients are zero, as under a lasso. Here a feature's row is penalised as "
            'a group: in glmnet, with type.multinomial="grouped".'
        )
    return None


def diagnose_intercept(
    answer: Callable[[SolveCase], Any], cases: Sequence[SolveCase]
) -> str | None:
    for case in cases:
        try:
            residuals = predictions(case, coefficients(answer(case), case)) - as_matrix(case.y)
        except Mismatch:
            return None
        if np.abs(np.average(residuals, axis=0, weights=case.sample_weight)).max() < 1e-3:
            return None
    return (
        "the mean of the predictions is not that of y, so the intercept is missing, penalised or "
        "far from converged."
    )
