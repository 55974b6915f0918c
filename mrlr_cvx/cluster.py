"""Keeping a job's data on every Dask worker, so that its tasks need not carry it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from distributed import Client, WorkerPlugin, get_worker


class _Store(WorkerPlugin):
    """Unlike scattered data, a plugin outlives any worker, and reaches those that join later."""

    def __init__(self, data: Any) -> None:
        self.data = data


class Resident:
    """Stands for the data in a task. Only its name travels."""

    def __init__(self, name: str, store: _Store | None = None) -> None:
        self._name, self._store = name, store

    def __reduce__(self) -> tuple[Any, ...]:
        return Resident, (self._name,)

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        # joblib runs the tasks in the calling process if the cluster has just one thread.
        store: Any = self._store or get_worker().plugins[self._name]
        return function(store.data, *arguments)


@contextmanager
def resident(client: Client, data: Any) -> Iterator[Resident]:
    name, store = f"mrlr-cvx-{uuid4().hex}", _Store(data)
    try:
        client.register_plugin(store, name)
        yield Resident(name, store)
    finally:
        with suppress(OSError, KeyError):  # A worker that is dying or starting must not lose a fit.
            client.unregister_worker_plugin(name)  # type: ignore[no-untyped-call]
