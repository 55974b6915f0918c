"""Some columns of X, in shards of rows whose results are added up."""

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.gradient import Columns, correlate, gradient
from mrlr_cvx.design.team import Team
from mrlr_cvx.kernels.alignment import aligned_zeros
from mrlr_cvx.losses.blocks import Loss, Source


class Selection:
    def __init__(self, shards: list[Columns], team: Team) -> None:
        self.shards, self._team = shards, team
        self.work = sum(shard.matrix.n_stored() * shard.z.shape[1] for shard in shards)

    @cached_property
    def _parts(self) -> Floats:
        return aligned_zeros((len(self.shards), *self.shards[0].sums.shape))

    def gradient(
        self, losses: Sequence[Loss], centring: Floats, point: Floats, out: Floats
    ) -> None:
        outs = [out, *self._parts[1:]]
        self._team.map(gradient, self.shards, losses, repeat(centring), repeat(point), outs)
        for part in outs[1:]:
            out[:, : part.shape[1]] += part

    def correlate(self, sources: Sequence[Source]) -> Floats:
        """[X, 1]ᵀ R, standardised and padded. The next call overwrites it."""
        self._team.map(correlate, self.shards, sources, self._parts)
        total: Floats = self._parts[0]
        for part in self._parts[1:]:
            total += part
        return total
