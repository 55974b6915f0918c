"""Whether an answer has, exactly, the zeros and ties of the minimiser."""

import mrlr_reference
import numpy as np
from mrlr_reference.ties import Leaders, tie_leaders

from mrlr_cvx.arrays import Floats
from mrlr_cvx.verify.cases import SolveCase
from mrlr_cvx.verify.fits import Reference
from mrlr_cvx.verify.sampling import Mismatch

_STEP = 1e-6  # Per standard deviation of the feature, as is the rule for reading zeros.
_LEAST_SLOPE = 1e-3


def exact_ties(beta: Floats, sets: list[list[int]]) -> Leaders:
    is_tied = np.array([np.ptp(beta[:, members], axis=1) == 0 for members in sets], dtype=bool)
    return tie_leaders(sets, is_tied.reshape(len(sets), len(beta)).T, beta.shape[1])


def column_scales(X: Floats) -> Floats:
    return np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)


def require_exact_structure(reference: Reference, case: SolveCase, beta: Floats) -> None:
    """Fail where beta leaves a zero or tie of the minimiser in a direction that F clearly resists.

    A row on its threshold, or in a set of many minimisers, may be on either side. There F has no
    slope along the direction, and the row is excused.
    """
    solution, sd = reference.solution(case), column_scales(case.X)
    best = mrlr_reference.snap(solution.beta, case.sets, scale=sd, atol=_STEP)
    best[np.abs(best) * sd[:, None] <= _STEP] = 0.0
    of_leader = np.take_along_axis(beta, exact_ties(best, case.sets), axis=1)
    departures = np.where(best == 0, beta, beta - of_leader)
    least = reference.value(case, (best, solution.intercept))
    for j in np.flatnonzero(departures.any(axis=1)):
        moved, direction = best.copy(), departures[j] / np.abs(departures[j]).max()
        moved[j] += _STEP / sd[j] * direction / np.linalg.norm(direction)
        if reference.value(case, (moved, solution.intercept)) - least > _LEAST_SLOPE * _STEP:
            kind = "zero" if departures[j][best[j] == 0].any() else "tied"
            size = np.abs(departures[j]).max()
            problem = f"row {j} of beta is off by {size:.2g} where it should be exactly {kind}"
            raise Mismatch(problem, best[j], beta[j])
