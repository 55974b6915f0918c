"""How the benchmarks time a call."""

import time


def seconds(function, *args, repeats=1, **kwargs):
    """The least time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*args, **kwargs)
        times.append(time.perf_counter() - start)
    return min(times)
