"""Default tuning, the large grid, a large reference and a first fit, beside another checkout."""

import argparse
import os
import pickle
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss
from solvers import HERE, ONE_THREAD
from timing import run_python, seconds

import mrlr_cvx
from mrlr_cvx import MultiresolutionClassifierCV

SIZES = [(200, 50), (500, 100), (500, 1000), (3000, 100), (3000, 500), (10_000, 200)]
SEED = 8100


def defaults(n_rows, n_features):
    """The mean time and test loss on Models 2, 4 and 6."""
    results = []
    for number in (2, 2, 4, 6):  # The first loads the compiled kernels.
        drawn = mrlr_cvx.simulate(number, n_features, n_train=n_rows, random_state=SEED + number)
        model = MultiresolutionClassifierCV(drawn.sets, verbose=False)
        taken = seconds(model.fit, drawn.train.X, drawn.train.y)
        results.append([taken, log_loss(drawn.test.y, model.predict_proba(drawn.test.X))])
    return np.mean(results[1:], axis=0)


def grid(path):
    """The time and the lowest held-out deviance."""
    X, y, sets = pickle.loads(Path(path).read_bytes())
    model = MultiresolutionClassifierCV(sets, gammas=[0.004], lams=[0.002], cv=5, verbose=False)
    model.set_params(n_jobs=2).fit(X, y)  # Loads the compiled kernels.
    taken = seconds(model.set_params(gammas=100, lams=5).fit, X, y)
    return taken, model.cv_results_["deviance"].min()


def run(checkout, *arguments, **environment):
    """Python with that checkout's package, in a folder that holds no other."""
    environment["PYTHONPATH"] = f"{checkout}{os.pathsep}{HERE}"
    with tempfile.TemporaryDirectory() as folder:
        return run_python(*arguments, folder=folder, **environment)


def compare(name, checkouts, measure):
    before, after = (np.array(measure(checkout), float, ndmin=1) for checkout in checkouts)
    others = [f"{old:.4f} and {new:.4f}" for old, new in zip(before[1:], after[1:], strict=True)]
    print(
        f"{name}: {before[0]:.3g} s and {after[0]:.3g} s, {before[0] / after[0]:.2f} times", *others
    )


def call(text, **environment):
    code = f"import tuning; print(*tuning.{text})"
    return lambda checkout: run(checkout, "-c", code, **environment).split()


def main():
    import commands  # The other checkout need not be able to import these.
    import workloads

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, required=True, help="the other checkout")
    checkouts = [parser.parse_args().before.resolve(), HERE.parent]
    for size in SIZES:
        compare(size, checkouts, call(f"defaults{size}", **ONE_THREAD))
    with tempfile.TemporaryDirectory() as folder:
        data = workloads.blood_stand_in()
        Path(folder, "grid").write_bytes(pickle.dumps((data.X, data.y, data.sets)))
        compare("100 × 5 grid", checkouts, call(f"grid({str(Path(folder, 'grid'))!r})"))

        fit = ["-m", "mrlr_cvx", "fit", f"{folder}/cells.h5ad", "--labels", "group", "type"]
        fit += ["--jobs", "2", "--out", "model.npz"]
        for n_cells in (12_000, 30_000):  # The first also compiles the kernels.
            commands.write_inputs(Path(folder), n_cells, 10_000, 100, 30)
            compare(f"fit, {n_cells:,}", checkouts, lambda checkout: seconds(run, checkout, *fit))

        for shape in ("(100, 20)", "(100, 500)"):

            def first_fit(checkout, shape=shape):
                code = commands.FIRST_FIT.replace("(100, 20)", shape)
                return seconds(
                    run, checkout, "-c", code, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)
                )

            compare(f"first fit, {shape}", checkouts, first_fit)


if __name__ == "__main__":
    main()
