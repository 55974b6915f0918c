"""The checks of a prox."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import mrlr_reference
import numpy as np
from mrlr_reference.dual import finite_part, fusion_value, norms, prox_by_duality
from mrlr_reference.own_terms import Term

from mrlr_cvx.arrays import Floats
from mrlr_cvx.verify.cases import ProxCase
from mrlr_cvx.verify.conventions import diagnose_prox, prox_probes
from mrlr_cvx.verify.sampling import (
    Mismatch,
    call,
    keywords_of,
    name_of,
    remembered,
    require_array,
    require_close,
    require_untouched,
    run_checks,
)
from mrlr_cvx.verify.strategies import KINDS, Kind, half_fused, prox_cases
from mrlr_cvx.verify.verdicts import Report

TOL = 1e-5


class ProxChecks:
    def __init__(
        self, answer: Callable[[ProxCase], Any], tol: float = TOL, penalty: Term | None = None
    ) -> None:
        self._answer, self._tol, self._penalty = answer, tol, penalty

    def expected(self, case: ProxCase) -> Floats:
        # An own penalty has a looser proof of accuracy, so ask for no more than is needed.
        tol = 1e-6 if self._penalty is None else max(1e-6, self._tol / 2)
        return mrlr_reference.prox(*case.args, **case.kwargs, penalty=self._penalty, tol=tol)

    def _nu(self, case: ProxCase) -> Floats:
        return require_array("the result", self._answer(case), case.eta.shape)

    def _allowed(self, case: ProxCase) -> float:
        return self._tol * (float(np.abs(case.eta).max()) or 1e-3)

    def closed_form(self, case: ProxCase) -> None:
        actual = self._nu(case)
        expected = self.expected(case)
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
        slope = np.linalg.norm(case.eta) + case.gamma + case.lam * finite_part(w).sum(axis=-1).max()
        problem = "⟨η − ν, ν⟩ differs from the penalty at ν"
        require_close(problem, penalty(nu), (pull * nu).sum(axis=1), slope * self._allowed(case))

    def permutation(self, case: ProxCase) -> None:
        order = np.roll(np.arange(case.eta.shape[-1])[::-1], case.eta.shape[-1] // 3)
        moved = replace(case, eta=case.eta[..., order], **case.relabelled_sets(order))
        problem = f"with the classes in the order {order.tolist()} and the sets reversed, it moves"
        require_close(problem, self._nu(case)[..., order], self._nu(moved), self._allowed(case))

    def scale(self, case: ProxCase) -> None:
        for c in (1e-4, 1e4):
            scaled = case.scaled(c)
            problem = f"with η, γ and λ times {c:g}, the result over {c:g} moves"
            require_close(problem, self._nu(case), self._nu(scaled) / c, self._allowed(case))

    def closed_form_at_other_scales(self, case: ProxCase) -> None:
        """An own penalty need not be homogeneous, so the reference is asked at each scale."""
        for c in (1e-3, 1e3):
            try:
                self.closed_form(case.scaled(c))
            except Mismatch as mismatch:
                problem, *values = mismatch.args
                raise Mismatch(f"with η, γ and λ times {c:g}, {problem}", *values) from None


def check_prox(
    function: Callable[..., Any],
    *,
    penalty: Term | None = None,
    kinds: Collection[Kind] = KINDS,
    rows: bool = False,
    forced_ties: bool = False,
    tol: float = TOL,
    n_cases: int = 200,
    seed: int = 0,
) -> Report:
    """Check `function(eta, sets, gamma, lam)` against the reference, to tol · max|η|.

    Parameters
    ----------
    penalty : a function `penalty(nu, sets, gamma, lam)`, or an object with one as `.expression`
        The cvxpy expression whose prox yours is. Without it, the penalty is the multiresolution
        one, and your function is given `set_weights=` if it takes that keyword.
    kinds : some of "disjoint", "tree" and "crossing"
    rows : whether eta is sometimes an m × K matrix
    forced_ties : whether `set_weights` may hold inf, and have a row for each row of eta
    """
    weights = bool(keywords_of(function, ["set_weights"])) and penalty is None
    if forced_ties and not weights:
        raise ValueError("forced_ties needs a function that takes set_weights, and no penalty=.")
    cases = partial(prox_cases, kinds, weights=weights, rows=rows, forced_ties=forced_ties)
    answer: Callable[[ProxCase], Any] = remembered(lambda c: call(function, c.args, c.kwargs))
    checks = ProxChecks(answer, tol, penalty)
    named: dict[str, Callable[[ProxCase], object]] = {"closed form": checks.closed_form}
    if penalty is None:
        named["Lemma 1"], named["KKT conditions"] = checks.lemma_1, checks.kkt
        named["permutation"], named["scale"] = checks.permutation, checks.scale
    else:  # Another penalty need have none of those properties.
        named["scale"] = checks.closed_form_at_other_scales
    named["input untouched"] = partial(require_untouched, function)
    results = run_checks(half_fused(cases, n_cases), named, seed)
    if results[0].verdict != "fail":
        return Report(name_of(function), results)
    return Report(name_of(function), results, diagnose_prox(answer, checks.expected, prox_probes()))
