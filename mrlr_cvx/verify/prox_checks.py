"""The checks of a prox."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import mrlr_reference
import numpy as np
from mrlr_reference.dual import fusion_value, norms, prox_by_duality

from mrlr_cvx.engine.arrays import Floats
from mrlr_cvx.verify.cases import ProxCase
from mrlr_cvx.verify.conventions import diagnose_prox, prox_probes
from mrlr_cvx.verify.report import Report
from mrlr_cvx.verify.search import (
    call,
    keywords_of,
    name_of,
    remembered,
    require_array,
    require_close,
    require_untouched,
    run_checks,
)
from mrlr_cvx.verify.strategies import KINDS, Kind, prox_cases

TOL = 1e-5


class ProxChecks:
    def __init__(self, answer: Callable[[ProxCase], Any], tol: float = TOL) -> None:
        self._answer, self._tol = answer, tol

    def _nu(self, case: ProxCase) -> Floats:
        return require_array("the result", self._answer(case), case.eta.shape)

    def _allowed(self, case: ProxCase) -> float:
        return self._tol * max(float(np.abs(case.eta).max()), 1e-3)

    def closed_form(self, case: ProxCase) -> None:
        actual = self._nu(case)
        expected = mrlr_reference.prox(*case.args, **case.kwargs)
        require_close("it differs from the reference", expected, actual, self._allowed(case))

    def lemma_1(self, case: ProxCase) -> None:
        fused = self._nu(replace(case, gamma=0.0))
        length = np.maximum(np.linalg.norm(fused, axis=-1, keepdims=True), 1e-300)
        expected = np.maximum(0.0, 1.0 - case.gamma / length) * fused
        problem = "it differs from (1 − γ/‖ν‖)₊ ν, for its own ν at γ = 0,"
        require_close(problem, expected, self._nu(case), self._allowed(case))

    def kkt(self, case: ProxCase) -> None:
        """η − ν is a subgradient at ν: it lies in the dual ball, and attains the penalty."""
        nu = np.atleast_2d(self._nu(case))
        pull, each = case.eta - nu, np.ones(len(nu))
        w = np.ones(len(case.sets)) if case.set_weights is None else case.set_weights

        def penalty(rows: Floats) -> Floats:
            return case.gamma * norms(rows) + case.lam * fusion_value(rows, case.sets, w)

        # For a unit d, ⟨η − ν, d⟩ − penalty(d) is at most the distance, however roughly d is found.
        d = prox_by_duality(pull, case.sets, w, case.gamma * each, case.lam * each)
        outside = np.maximum((pull * d).sum(axis=1) - penalty(d), 0) / np.maximum(norms(d), 1e-300)
        require_close("η − ν is outside the dual ball", 0.0, outside, self._allowed(case))
        slope = np.linalg.norm(case.eta) + case.gamma + case.lam * w.sum()
        problem = "⟨η − ν, ν⟩ differs from the penalty at ν"
        require_close(problem, penalty(nu), (pull * nu).sum(axis=1), slope * self._allowed(case))

    def permutation(self, case: ProxCase) -> None:
        order = np.roll(np.arange(case.eta.shape[-1])[::-1], case.eta.shape[-1] // 3)
        moved = replace(case, eta=case.eta[..., order], **case.relabelled_sets(order))
        problem = f"with the classes in the order {order.tolist()} and the sets reversed, it moves"
        require_close(problem, self._nu(case)[..., order], self._nu(moved), self._allowed(case))

    def scale(self, case: ProxCase) -> None:
        for c in (1e-4, 1e4):
            scaled = replace(case, eta=c * case.eta, gamma=c * case.gamma, lam=c * case.lam)
            problem = f"with η, γ and λ times {c:g}, the result over {c:g} moves"
            require_close(problem, self._nu(case), self._nu(scaled) / c, self._allowed(case))


def check_prox(
    function: Callable[..., Any],
    *,
    kinds: Collection[Kind] = KINDS,
    rows: bool = False,
    tol: float = TOL,
    n_cases: int = 200,
    seed: int = 0,
) -> Report:
    """Check `function(eta, sets, gamma, lam)` against the reference.

    It is given `set_weights=` if it takes that keyword. `kinds` limits the sets to some of
    "disjoint", "tree" and "crossing". With `rows`, eta is sometimes an m × K matrix.
    Results may be off by tol · max|η|.
    """
    cases = prox_cases(kinds, weights=bool(keywords_of(function, ["set_weights"])), rows=rows)
    answer: Callable[[ProxCase], Any] = remembered(lambda c: call(function, c.args, c.kwargs))
    checks = ProxChecks(answer, tol)
    named: dict[str, Callable[[ProxCase], object]] = {
        "closed form": checks.closed_form,
        "Lemma 1": checks.lemma_1,
        "KKT conditions": checks.kkt,
        "permutation": checks.permutation,
        "scale": checks.scale,
        "input untouched": partial(require_untouched, function),
    }
    results = run_checks(cases, named, n_cases, seed)
    diagnosis = diagnose_prox(answer, prox_probes()) if results[0].verdict == "fail" else None
    return Report(name_of(function), results, diagnosis)
