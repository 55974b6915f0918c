"""Where the next fit of a path starts, and on which rows, from the two fits before it."""

import math

import numpy as np

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.penalties.base import RowPenalty
from mrlr_cvx.solver.certificate import Certificate
from mrlr_cvx.solver.point import Point

# A row is a candidate if its score is within the step in γ of it, but within these shares of γ.
_NARROWEST_BAND, _WIDEST_BAND = 0.02, 0.2
# The trend of its score has to bring it within this part of that band.
_TREND_BAND = 0.25
# The path is continued for at most this many of its last steps.
_FARTHEST_REACH = 1.5
# At most this many rows join a working set at once, and so many more for each that is in it.
_NEWCOMERS = 300, 4.0
# The same where there is no trend to go by, as most rows that are then wanted stay zero.
_GUESSES = 30, 0.25


def joined(features: Indices, wanted: Mask, scores: Floats, is_guess: bool = False) -> Indices:
    """`features` and the wanted rows, or those with the highest scores if there are many.

    `wanted` is overwritten.
    """
    wanted[features] = False
    least, for_each = _GUESSES if is_guess else _NEWCOMERS
    n_spare = np.count_nonzero(wanted) - int(least + for_each * len(features))
    if n_spare > 0:
        candidates = np.flatnonzero(wanted)
        wanted[candidates[scores[candidates].argpartition(n_spare)[:n_spare]]] = False
    wanted[features] = True
    return wanted.nonzero()[0]


def held_rows(certificate: Certificate, penalty: RowPenalty) -> Indices:
    """The rows that every working set has: those that are not zero, or have no penalty."""
    active, free = certificate.point.features, penalty.unpenalised
    return np.union1d(active, free) if len(free) else active


def next_start(earlier: Certificate, last: Certificate, gamma: float, penalty: RowPenalty) -> Point:
    """The path so far, continued in a line against log γ, on the rows that may be active."""
    band = min(max(abs(last.gamma - gamma), _NARROWEST_BAND * gamma), _WIDEST_BAND * gamma)
    # The strong rule: a score seldom rises faster than γ falls.
    wanted, reach = last.scores > gamma - band, 0.0
    if earlier.gamma > last.gamma > gamma > 0:
        steps = math.log(last.gamma / gamma) / math.log(earlier.gamma / last.gamma)
        reach = min(steps, _FARTHEST_REACH)
        # Most scores fall with γ, so take only those whose trend brings them close to it.
        trend = (1.0 + reach) / last.gamma * last.scores - reach / earlier.gamma * earlier.scores
        wanted &= trend > 1.0 - _TREND_BAND * band / gamma
    features = penalty.usable
    if gamma > 0:
        is_guess = not reach and last.gamma > gamma and len(last.point.features) > 0
        features = joined(held_rows(last, penalty), wanted, last.scores, is_guess)
    return (last.point.away_from(earlier.point, reach) if reach else last.point).widened(features)
