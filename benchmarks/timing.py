"""How the benchmarks time a call."""

import os
import subprocess
import sys
import time


def seconds(function, *args, repeats=1, **kwargs):
    """The least time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*args, **kwargs)
        times.append(time.perf_counter() - start)
    return min(times)


def run_python(*arguments, folder=None, **environment):
    """What a new Python process prints."""
    options = {"env": os.environ | environment, "check": True, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, *arguments], cwd=folder, **options).stdout


def print_table(*columns):
    """Markdown rows, from a dict of seconds for each column."""
    for name in columns[0]:
        print(f"| {name} |", *(f"{column[name]:.3g} |" for column in columns), flush=True)
