"""Run a study's cells in parallel, keeping each result in a file so that a rerun skips it."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mrlr_cvx.files import begins_with, check_destination, write_text
from mrlr_cvx.parallel import task_stream

Cell = dict[str, Any]


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def check_folder(folder: Path, report: Mapping[str, bytes], force: bool) -> None:
    """Make the folder, and refuse to replace files in it that do not start as a report's do."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, start in report.items():
        check_destination(folder / name, begins_with(start), force=force)


def run_cells(
    evaluate: Callable[..., list[Cell]],
    cells: Sequence[Cell],
    folder: Path,
    n_jobs: int | None,
    verbose: bool = True,
) -> pd.DataFrame:
    """A row for each dict that evaluate(**cell) returns, led by the cell's own entries."""
    store = folder / "cells"
    store.mkdir(parents=True, exist_ok=True)
    keys = (json.dumps(cell, sort_keys=True).encode() for cell in cells)
    paths = [store / f"{hashlib.sha256(key).hexdigest()[:20]}.json" for key in keys]
    missing = [(cell, path) for cell, path in zip(cells, paths, strict=True) if not path.exists()]
    with task_stream(n_jobs, "Study", verbose, prefer="processes") as stream:
        # The results are written here, since a worker may be on another machine.
        results = stream(_evaluate, evaluate, [(cell,) for cell, _ in missing])
        for (_, path), rows in zip(missing, results, strict=True):
            write_text(path, json.dumps(rows))
    return pd.DataFrame([row for path in paths for row in json.loads(path.read_bytes())])


def _evaluate(evaluate: Callable[..., list[Cell]], cell: Cell) -> list[Cell]:
    return [cell | row for row in evaluate(**cell)]


def markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
