"""Time this checkout against another, in turns, so that a drifting machine slows both alike."""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from solvers import HERE, ONE_THREAD
from timing import seconds

import mrlr_cvx
from mrlr_cvx import MultiresolutionClassifier, MultiresolutionClassifierCV, mixture, solve_path


def tasks(problems):
    """Only names that release 0.1 has."""
    found = {}
    for name, (X, y, sets) in problems.items():
        gammas = mrlr_cvx.gamma_max(X, y, [], 0.0) * np.geomspace(1, 0.01, 100)
        found[f"path, {name}"] = partial(solve_path, X, y, [], gammas, 0.0, tol=3e-3)
        for kind, more in {"tree": [range(6)], "crossing": [[2, 3, 4], [5, 6, 9]]}.items():
            if name.startswith("simulation"):
                arguments = (X, y, sets + more, gammas, 0.02 * gammas[0])
                found[f"{kind}, {name}"] = partial(solve_path, *arguments, tol=1e-4)
        if name in ("simulation-100", "zheng", "stand-in"):
            found[f"classifier, {name}"] = partial(MultiresolutionClassifier(sets).fit, X, y)
        if name in ("simulation-100", "zheng"):
            tuned = MultiresolutionClassifierCV(sets, verbose=False)
            found[f"tuning, {name}"] = partial(tuned.fit, X[:2000, :500], y[:2000])
    X, y, sets = problems["simulation-100"]
    found["solve"] = partial(mrlr_cvx.solve, X, y, sets, 0.02, 0.01)
    found["prox"] = partial(mrlr_cvx.prox, X[:, :12], sets, 0.1, 0.1)
    drawn = mixture.simulate(random_state=0)
    found["mixture"] = partial(
        mrlr_cvx.NestedMixtureRegression(verbose=False).fit, drawn.X, drawn.y
    )
    return found


def serve(path):
    """Time each task whose name arrives."""
    found = tasks(pickle.loads(Path(path).read_bytes()))
    for line in sys.stdin:
        print(seconds(found[line.strip()]), flush=True)


def ask(worker, name):
    print(name, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare(workers, name, budget):
    turns, start = [], time.monotonic()
    while len(turns) < 6 or time.monotonic() < start + budget:
        order = (0, 1) if len(turns) % 2 else (1, 0)
        taken = {index: ask(workers[index], name) for index in order}
        turns.append([taken[0], taken[1]])
    before, after = np.transpose(turns[1:])  # The first turn loads the kernels.
    print(f"{name}: {np.median(after):.3g} s, {np.median(after / before):.3f} times", flush=True)


def main():
    from workloads import WORKLOADS  # The other checkout need not be able to import this.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, required=True, help="the other checkout")
    parser.add_argument("--data", type=Path, required=True, help="the folder of .h5ad files")
    parser.add_argument("--seconds", type=float, default=10, help="the least for each task")
    arguments = parser.parse_args()
    made = {name: make(arguments.data) for name, make in WORKLOADS.items()}
    problems = {name: (w.X, w.y, w.sets) for name, w in made.items() if w.loss == "multinomial"}
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(problems, file)
        file.flush()
        workers = [
            subprocess.Popen(
                [sys.executable, __file__, "--serve", file.name], text=True,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                env=os.environ | ONE_THREAD | {"PYTHONPATH": str(checkout.resolve())},
            )
            for checkout in (arguments.before, HERE.parent)
        ]  # fmt: skip
        for name in tasks(problems):
            compare(workers, name, arguments.seconds)
        for worker in workers:
            worker.communicate()


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1:2] == ["--serve"] else main()
