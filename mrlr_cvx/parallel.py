"""Running independent tasks through joblib, with a progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from joblib import Parallel, delayed
from tqdm import tqdm

Result = TypeVar("Result")


class Runner(Protocol):
    def __call__(
        self, function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]
    ) -> list[Result]:
        """[function(*task) for task in tasks]"""


@contextmanager
def task_runner(n_jobs: int | None, description: str, verbose: bool) -> Iterator[Runner]:
    """Threads by default, as the kernels release the GIL. `joblib.parallel_config` overrides it."""
    refresh = 0.2 if sys.stderr.isatty() else 5.0  # A log should not fill with redrawn bars.
    with (
        Parallel(n_jobs, prefer="threads", return_as="generator") as parallel,
        tqdm(
            total=0,
            desc=description,
            unit="task",
            disable=not verbose,
            delay=2,
            leave=False,
            mininterval=refresh,
        ) as bar,
    ):

        def run(function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]) -> list[Result]:
            bar.total += len(tasks)
            results = []
            for result in parallel(delayed(function)(*task) for task in tasks):
                results.append(result)
                bar.update()
            return results

        yield run
