"""Recognise an answer that has converged, but to the minimiser of some other problem.

While its zeros and ties are kept, the objective is smooth, and an active row of a minimiser has

    −gⱼ = vⱼ (γ βⱼ / ‖βⱼ‖ + Σₗ λₗ wⱼₗ Cₗβⱼ / ‖Cₗβⱼ‖) + ridge βⱼ,

once both sides are averaged over each group of tied classes. Cₗ centres on set l. An answer that is
merely unfinished fits this for no γ, λₗ and ridge at all.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mrlr_reference.dual import centred, finite_part, norms
from mrlr_reference.ties import tie

from mrlr_cvx.arrays import Floats
from mrlr_cvx.verify.cases import SolveCase
from mrlr_cvx.verify.fits import Point, Reference, coefficients, predictions
from mrlr_cvx.verify.generation import as_matrix
from mrlr_cvx.verify.sampling import Mismatch
from mrlr_cvx.verify.structure import column_scales, exact_ties

_FAR_SMALLER = 0.02
_RESTRICTED = (
    "it is optimal among coefficients with its own zeros and ties, but some of those should not be "
    "there. If you screen features, check the KKT conditions of those left out, and fit again."
)
_REWEIGHTED = (
    "it has converged, but for other strengths of the penalty. Check γ, λ, the weight of each set, "
    "and any ridge."
)


def diagnose_stationarity(
    answer: Callable[[SolveCase], Any], reference: Reference, cases: Sequence[SolveCase]
) -> str | None:
    """What most of the wrong answers have in common, of those with enough entries to tell."""
    findings: list[str | None] = []
    for case in cases:
        try:
            point = coefficients(answer(case), case)
        except Mismatch:
            continue
        if (error := reference.error(case, point)) > 1e-5:
            findings += _finding(case, point, _FAR_SMALLER * error)
    found = Counter(filter(None, findings))
    return found.most_common(1)[0][0] if 2 * found.total() > len(findings) else None


def _finding(case: SolveCase, point: Point, negligible: float) -> list[str | None]:
    """Nothing, if there are too few equations for a fit to mean anything."""
    slope, terms, in_intercept = _equations(case, point)
    strengths = np.array([case.ridge or 0.0, case.gamma] + [case.lam] * len(case.sets))
    active = point[0][point[0].any(axis=1)]
    n_equations = sum(len(set(row)) - 1 for row in active.tolist())
    if n_equations < np.count_nonzero(terms.any(axis=0)) + 2:
        return []
    if in_intercept > negligible:
        return [None]
    if np.abs(slope + terms @ strengths).max() <= negligible:
        return [_RESTRICTED]
    fitted = np.linalg.lstsq(terms, -slope)[0]
    return [_REWEIGHTED if np.abs(slope + terms @ fitted).max() <= negligible else None]


def _equations(case: SolveCase, point: Point) -> tuple[Floats, Floats, float]:
    """gⱼ, the terms that the ridge, γ and each λₗ multiply, and the slope in the intercept."""
    (n, p), active = case.X.shape, point[0].any(axis=1)
    w = np.ones(n) if case.sample_weight is None else case.sample_weight
    R = (predictions(case, point) - as_matrix(case.y)) * w[:, None] / w.sum()
    has_intercept = case.fit_intercept is not False
    X, beta = (case.X - has_intercept * case.X.mean(axis=0))[:, active], point[0][active]
    v = np.ones(p) if case.feature_weights is None else case.feature_weights
    set_weights = np.ones(len(case.sets)) if case.set_weights is None else case.set_weights
    by_set = np.broadcast_to(finite_part(set_weights), (p, len(case.sets)))[active].T

    terms = [_directions(beta)]
    for members, weights in zip(case.sets, by_set, strict=True):
        terms.append(np.zeros(beta.shape))
        spread = centred(beta[:, members] - beta[:, members[:1]])  # Exactly zero for a tie.
        terms[-1][:, members] = weights[:, None] * _directions(spread)
    leaders, sd = exact_ties(beta, case.sets), column_scales(X)[:, None]
    columns = [X.T @ R, beta, *(v[active, None] * term for term in terms)]
    slope, *rest = ((tie(column, leaders) / sd).ravel() for column in columns)
    return slope, np.column_stack(rest), has_intercept * float(np.abs(R.sum(axis=0)).max())


def _directions(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(norms(rows), 1e-300)[:, None])
