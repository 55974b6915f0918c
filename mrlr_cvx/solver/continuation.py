"""Where the next fit of a path starts, and on which rows, from the two fits before it."""

import math

import numpy as np

from mrlr_cvx.penalties.base import RowPenalty
from mrlr_cvx.solver.certificate import Certificate
from mrlr_cvx.solver.point import Point

# A row is a candidate if its score is within the step in γ of it, but within these shares of γ.
_NARROWEST_BAND, _WIDEST_BAND = 0.02, 0.2
# The trend of its score has to bring it within this part of that band.
_TREND_BAND = 0.25
# The path is continued for at most this many of its last steps.
_FARTHEST_REACH = 1.5


def next_start(earlier: Certificate, last: Certificate, gamma: float, penalty: RowPenalty) -> Point:
    """The path so far, continued in a line against log γ, on the rows that may be active."""
    band = min(max(abs(last.gamma - gamma), _NARROWEST_BAND * gamma), _WIDEST_BAND * gamma)
    # The strong rule: a score seldom rises faster than γ falls.
    wanted, reach = last.scores > gamma - band, 0.0
    if earlier.gamma > last.gamma > gamma > 0:
        steps = math.log(last.gamma / gamma) / math.log(earlier.gamma / last.gamma)
        reach = min(steps, _FARTHEST_REACH)
        # Most scores fall with γ, so take only those whose trend brings them close to it.
        now, before = last.scores / last.gamma, earlier.scores / earlier.gamma
        wanted &= now + reach * (now - before) > 1.0 - _TREND_BAND * band / gamma
    wanted[last.point.features] = wanted[penalty.unpenalised] = True
    features = np.flatnonzero(wanted) if gamma > 0 else penalty.usable
    rows = last.point.on(features)
    if reach:
        is_active = rows.any(axis=1, keepdims=True)
        rows += reach * is_active * (rows - earlier.point.on(features))
    return Point(features, rows)
