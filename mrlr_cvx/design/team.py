"""The threads of one fit. Each works on its own shard of the blocks of rows."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

from mrlr_cvx.arrays import Floats
from mrlr_cvx.kernels.compilation import for_this_processor

# A shard with fewer multiply-adds than this takes about as long as waking a thread.
_LEAST_WORK = 2e7


def useful_threads(n_threads: int, work: float) -> int:
    return max(1, min(n_threads, int(work / _LEAST_WORK)))


@for_this_processor
class Team:
    def __init__(self, n_threads: int, n_blocks: int) -> None:
        size = min(n_threads, n_blocks)
        edges = [n_blocks * member // size for member in range(size + 1)]
        self.shards = [slice(*span) for span in pairwise(edges)]
        # Its threads end when it is collected, so none outlives the fit.
        self._pool = ThreadPoolExecutor(size - 1) if size > 1 else None

    def split(self, stored: Floats) -> list[Floats]:
        """Each thread's part of a matrix that is stored in blocks."""
        return [stored[shard] for shard in self.shards]

    def map[Result](
        self, function: Callable[..., Result], *per_shard: Iterable[Any]
    ) -> list[Result]:
        if self._pool is None:
            return [next(map(function, *per_shard))]
        first, *others = zip(*per_shard, strict=False)
        futures = [self._pool.submit(function, *task) for task in others]
        return [function(*first), *(future.result() for future in futures)]
