"""Running independent tasks through joblib, with a progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import starmap
from typing import Any, Literal, Protocol

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import threadpool_limits
from tqdm import tqdm


class Stream(Protocol):
    def __call__[Result](
        self, function: Callable[..., Result], data: Any, tasks: Sequence[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """(function(data, *task) for task in tasks). A Dask worker is sent the same data once."""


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
    if n_jobs is None:  # joblib forgets the configured number once threads are preferred.
        n_jobs = get_active_backend(prefer=None)[1]
    backend = get_active_backend(prefer)[0]
    client = getattr(backend, "client", None)  # Only Dask's backend has one.
    return_as = "generator" if backend.supports_return_generator else "list"
    sent: dict[int, Any] = {}
    with bar, ExitStack() as stack, Parallel(n_jobs, prefer=prefer, return_as=return_as) as run:
        if effective_n_jobs(n_jobs) > 1:  # Idle BLAS threads spin, and would take a worker's core.
            stack.enter_context(threadpool_limits(1, "blas"))

        def bind(function: Callable[..., Any], data: Any) -> Callable[..., Any]:
            if client is None:
                return partial(delayed(function), data)
            from mrlr_cvx.cluster import resident  # Dask is optional.

            if id(data) not in sent:
                sent[id(data)] = stack.enter_context(resident(client, data))
            return partial(delayed(sent[id(data)].apply), function)

        def stream[Result](
            function: Callable[..., Result], data: Any, tasks: Sequence[tuple[Any, ...]]
        ) -> Iterator[Result]:
            bar.total += len(tasks)
            for result in run(starmap(bind(function, data), tasks)):
                bar.update()
                yield result

        yield stream
