"""Time each command in a new process, on a small and a large input, and the one-off costs."""

import json
import os
import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import workloads
from timing import print_table, run_python, seconds

from mrlr_cvx import mixture
from mrlr_cvx.mixture.simulation import Design

FIRST_FIT = """
import numpy as np, mrlr_cvx
X = np.random.default_rng(0).normal(size=(100, 20))
mrlr_cvx.MultiresolutionClassifier({"a": [0, 1]}).fit(X, np.arange(100) % 4)
"""
# Cells, genes, the rows and columns of the mixture's table, problems a task, and replicates.
SMALL, LARGE = (1000, 1000, 800, 30, 5, 1), (30_000, 10_000, 5000, 500, 200, 3)


def python(*arguments, **options):
    return seconds(run_python, *arguments, **options)


def write_inputs(folder, n_cells, n_genes, n_rows, n_columns):
    data = workloads.atlas(n_cells, n_genes, filled=max(0.05, 300 / n_genes))
    data.X.data = np.ceil(data.X.data)  # Counts.
    labels = {"group": [f"g{k // 4}" for k in data.y], "type": [f"t{k}" for k in data.y]}
    anndata.AnnData(data.X, labels).write_h5ad(folder / "cells.h5ad")
    drawn = mixture.simulate(Design(n_rows, n_columns), 7)
    table = pd.DataFrame(drawn.X).add_prefix("x").assign(y=drawn.y)
    table.to_csv(folder / "table.csv", index=False)


def time_commands(size):
    *shapes, count, replicates = size
    study = f"--replicates {replicates} --jobs 1 --out"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, *shapes)

        def run(line):
            return python("-m", "mrlr_cvx", *line.split(), folder=folder)

        times = {
            "fit": run("fit cells.h5ad --labels group type --jobs 1 --out model.npz"),
            "annotate": run("annotate model.npz cells.h5ad --out labels.csv"),
            "evaluate": run("evaluate model.npz cells.h5ad --labels type"),
            "explain": run("explain model.npz"),
            "mixture": run("mixture table.csv --response y --out groups"),
            "check write": run(f"check write problems.json --count {count}"),
        }
        problems = json.loads((folder / "problems.json").read_bytes())["problems"]
        answers = [{"id": problem["id"], **problem["answer"]} for problem in problems]
        (folder / "answers.json").write_text(json.dumps(answers), encoding="utf-8")
        return times | {
            "check grade": run("check grade problems.json answers.json"),
            "study multiresolution": run(
                f"study multiresolution --sets nested --models 3 --features 200 {study} a"
            ),
            "study mixture": run(f"study mixture --designs stated {study} b"),
        }


def time_once():
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        fit, demo = ("-c", FIRST_FIT), ("-m", "mrlr_cvx", "demo")
        return {
            "import": python("-c", "from mrlr_cvx import solve"),
            "--help": python("-m", "mrlr_cvx", "--help"),
            "first fit, compiling": python(*fit, NUMBA_CACHE_DIR=first),
            "first fit, cached": python(*fit, NUMBA_CACHE_DIR=first),
            "demo, compiling": python(*demo, NUMBA_CACHE_DIR=second),
            "demo, cached": python(*demo, NUMBA_CACHE_DIR=second),
        }


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    time_commands(SMALL)  # Compiles the kernels.
    print_table(time_commands(SMALL), time_commands(LARGE))
    print_table(time_once())
