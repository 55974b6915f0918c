"""The same problem in the coordinates that suit a conic solver: those with sizes near 1."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mrlr_reference.checks import Array
from mrlr_reference.instance import Instance
from mrlr_reference.losses import Squares


@dataclass(frozen=True)
class Coordinates:
    """`scaled` has the given objective over unit², in θⱼ = βⱼ / factorⱼ for the kept columns."""

    given: Instance
    scaled: Instance
    kept: NDArray[np.intp]
    factor: Array
    mean: Array

    def coefficients(self, theta: Array, shift: Array) -> tuple[Array, Array]:
        """The beta and intercept of the given problem, with its constraints met exactly."""
        given, beta = self.given, np.zeros(self.given.shape)
        beta[self.kept] = self.factor[:, None] * theta
        beta = given.penalty.nearest_allowed(beta)
        if not given.fit_intercept:
            return beta, np.zeros(len(shift))
        return beta, given.null_model[0] + given.unit * shift - self.mean @ beta[self.kept]


def standardised(given: Instance, by_medians: bool = False) -> Coordinates:
    """`by_medians` takes each column's median, and the median distance from it that is not 0."""
    p = given.shape[0]
    if given.objective is not None:  # The user's function must see X as it is.
        return Coordinates(given, given, np.arange(p), np.ones(p), np.zeros(p))
    # The row of a constant column is zero under the built-in penalty. Under another it may not be.
    kept = np.arange(p) if given.has_own_terms else given.can_enter
    mean, sd = (moment[kept] for moment in given.moments)
    X = given.X[:, kept].toarray() if sparse.issparse(given.X) else given.X[:, kept]
    if by_medians:
        mean = np.median(X, axis=0) * given.fit_intercept
        sd = np.nanmedian(np.where(mean != X, np.abs(X - mean), np.nan), axis=0)
    X, sd = np.where(sd > 0, X - mean, 0.0), np.where(sd > 0, sd, 1.0)
    Y, offset, unit = given.Y, given.offset + given.null_model[0], given.unit
    if isinstance(given.loss, Squares):  # It depends only on y − z.
        Y, offset = (Y - offset) / unit, np.zeros(Y.shape)
    penalty = given.penalty.rescaled(kept, unit / sd, unit)
    scaled = replace(given, X=X / sd, Y=Y, offset=offset, penalty=penalty)
    return Coordinates(given, scaled, kept, unit / sd, mean)
