"""Running independent tasks through joblib, with a progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Protocol, TypeVar

from joblib import Parallel, delayed
from tqdm import tqdm

Result = TypeVar("Result")


class Stream(Protocol):
    def __call__(
        self, function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """(function(*task) for task in tasks)"""


@contextmanager
def task_stream(
    n_jobs: int | None,
    description: str,
    verbose: bool,
    prefer: Literal["threads", "processes"] = "threads",
) -> Iterator[Stream]:
    """Threads by default, as the kernels release the GIL. `joblib.parallel_config` overrides it."""
    refresh = 0.2 if sys.stderr.isatty() else 10.0  # A log should not fill with redrawn bars.
    bar = tqdm(
        total=0, desc=description, unit="task", disable=not verbose, delay=2, leave=False,
        mininterval=refresh,
    )  # fmt: skip
    with bar, Parallel(n_jobs, prefer=prefer, return_as="generator") as parallel:

        def stream(
            function: Callable[..., Result], tasks: Sequence[tuple[Any, ...]]
        ) -> Iterator[Result]:
            bar.total += len(tasks)
            for result in parallel(delayed(function)(*task) for task in tasks):
                bar.update()
                yield result

        yield stream
