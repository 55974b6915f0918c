"""Some columns of X, in shards of rows whose results are added up."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import repeat
from typing import Protocol

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.blocks import Derivative, Writer
from mrlr_cvx.design.gradient import Columns, Composition, add_squares, correlate, gradient, predict
from mrlr_cvx.design.team import Team
from mrlr_cvx.kernels.alignment import aligned_zeros
from mrlr_cvx.kernels.vectors import TILE


class Smooth(Protocol):
    """The smooth part of an objective, as a function of the coefficients."""

    def gradient(self, point: Floats, out: Floats) -> None: ...


class CalledSmooth:
    """Any smooth function, for Python to call. A `Composition` needs compiling."""

    def __init__(self, f: Smooth) -> None:
        self.gradient = partial(gradient, f) if isinstance(f, Composition) else f.gradient


class Selection:
    def __init__(self, shards: list[Columns], team: Team) -> None:
        self._shards, self._team, self.dtype = shards, team, shards[0].z.dtype
        self.work = sum(shard.matrix.n_stored * shard.sums.shape[1] for shard in shards)

    @cached_property
    def _parts(self) -> Floats:
        return aligned_zeros((len(self._shards), *self._shards[0].sums.shape))

    def composed_with(self, derivatives: Sequence[Derivative], centring: Floats) -> Smooth:
        """The loss with these derivatives, one for each shard, at the predictor of a point."""
        pieces = list(map(Composition, self._shards, derivatives, repeat(centring)))
        return pieces[0] if len(pieces) == 1 else _Sum(pieces, self._team, self._parts[1:])

    def predict(self, centring: Floats, point: Floats, out: Floats) -> None:
        outs = self._team.split(out)
        self._team.map(predict, self._shards, repeat(centring), repeat(point), outs)

    def correlate(self, writers: Sequence[Writer]) -> Floats:
        """[X, 1]ᵀ R, standardised and padded. The next call overwrites it."""
        self._team.map(correlate, self._shards, writers, self._parts)
        total: Floats = self._parts[0]
        for index in range(1, len(self._shards)):
            total += self._parts[index]
        return total

    def second_moments(self, writers: Sequence[Writer], moments: Floats) -> Floats:
        """(X²)ᵀ C for the standardised columns, where `moments` is [X, 1]ᵀ C."""
        first = self._shards[0]
        parts = aligned_zeros(self._parts.shape, self.dtype)
        self._team.map(add_squares, self._shards, writers, parts)
        scale = first.inverse_scale[:, None]
        squares = parts.sum(axis=0)[:-1, : moments.shape[1]] * scale**2
        shift = first.centre[:, None] * scale  # (x − c)² = x² − 2c (x − c) − c²
        return np.asarray(squares - shift * (2.0 * moments[:-1] + shift * moments[-1]))

    def stretch(self, factors: Floats) -> None:
        """Multiply each column by its factor."""
        self._shards = [X._replace(inverse_scale=X.inverse_scale * factors) for X in self._shards]

    @cached_property
    def rounding(self) -> float:
        """`correlate` is off by at most this times Σᵢ |xᵢⱼ Rᵢₖ|, for dense and centred columns.

        Each term is rounded three times on the way in, then down its lane, four times across the
        lanes, and once for each block of a sum.
        """
        n_roundings = 8 + max(X.z.shape[1] // TILE + X.blocks_per_sum for X in self._shards)
        return int(n_roundings) * float(np.finfo(self.dtype).epsneg)


class _Sum:
    def __init__(self, pieces: list[Composition], team: Team, scratch: Floats) -> None:
        self._pieces, self._team, self._scratch = pieces, team, scratch

    def gradient(self, point: Floats, out: Floats) -> None:
        self._team.map(gradient, self._pieces, repeat(point), [out, *self._scratch])
        for part in self._scratch:
            out[:, : part.shape[1]] += part
