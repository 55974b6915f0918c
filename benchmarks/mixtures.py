"""The nested mixture beside flexmix, its memory, its growth, and its fit to two real data sets."""

import argparse
import os
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mixture_accuracy import share_of_true_ari
from scipy.stats import norm
from sklearn.linear_model import LassoCV
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import KFold
from solvers import HERE, ONE_THREAD
from threadpoolctl import threadpool_limits

from mrlr_cvx import NestedMixtureRegression
from mrlr_cvx.mixture import simulate
from mrlr_cvx.mixture.simulation import Design


def fit(drawn, counts=(2, 4)):
    return NestedMixtureRegression(counts, verbose=False).fit(drawn.X, drawn.y)


def beside_flexmix(rscript):
    rows = []
    for seed in range(10):
        drawn, start = simulate(random_state=seed), time.perf_counter()
        model = fit(drawn)
        seconds, labels = time.perf_counter() - start, model.assign(drawn.X, drawn.y)[1]
        rows.append(("mrlr-cvx", seconds, adjusted_rand_score(drawn.labels[1], labels)))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "data.csv"
            pd.DataFrame(drawn.X).add_prefix("x").assign(y=drawn.y).to_csv(path, index=False)
            command = [rscript, HERE / "peers" / "flexmix_start.R", path, str(seed)]
            seconds, *labels = subprocess.check_output(
                command, env=os.environ | ONE_THREAD, text=True
            ).split()
        rows.append(("flexmix", float(seconds), adjusted_rand_score(drawn.labels[1], labels)))
    print(
        pd.DataFrame(rows, columns=["solver", "seconds", "ARI"])
        .groupby("solver")
        .agg(["median", "max"])
    )


def memory():
    for design in ("stated", "wide"):
        drawn = simulate(design, 0)
        tracemalloc.start()
        fit(drawn)
        print(f"{design}: peak memory {tracemalloc.get_traced_memory()[1] / drawn.X.nbytes:.1f} X")
        tracemalloc.stop()


def even_design(n_groups, n_each, n_rows):
    """Equal shares. Neighbouring groups differ by 2 in a strong effect, as in the stated design."""
    parents = np.repeat(range(n_groups), n_each)
    return Design(
        n_rows,
        shares=(1 / len(parents),) * len(parents),
        parents=tuple(parents),
        strong=tuple(range(n_groups - 1, -n_groups, -2)),
        weak=0.5 * (n_each - 1) ** 0.5,
    )


def growth(seeds, n_rows):
    """Four components, then twelve in as many rows and in three times as many."""
    twelves = [(*layout, n) for n in (n_rows, 3 * n_rows) for layout in [(3, 4), (4, 3), (6, 2)]]
    rows = []
    for seed in seeds:
        for n_groups, n_each, n in [(2, 2, n_rows), *twelves]:
            drawn, start = simulate(even_design(n_groups, n_each, n), seed), time.process_time()
            model = fit(drawn, (n_groups, n_groups * n_each))
            seconds = time.process_time() - start
            rows.append((n, f"{n_groups} x {n_each}", seconds, share_of_true_ari(model, drawn)))
    table = pd.DataFrame(rows, columns=["rows", "layout", "CPU seconds", "share of true ARI"])
    table = table.groupby(["rows", "layout"]).mean()
    print(table.assign(ratio=table["CPU seconds"] / table["CPU seconds"].iloc[0]).round(2))


def real_data(folder):
    for name, response, counts in [("tone", "tuned", [(2,)]), ("ccle", "y", [(2,), (2, 4)])]:
        X = pd.read_csv(folder / f"{name}.csv")
        y, scores = X.pop(response), []
        for train, test in KFold(5, shuffle=True, random_state=0).split(X):
            seen, unseen = (X.iloc[train], y[train]), (X.iloc[test], y[test])
            lasso = LassoCV(alphas=30, eps=0.02).fit(*seen)
            noise = np.sqrt(lasso.mse_path_.mean(axis=1).min())
            fits = {k: NestedMixtureRegression(k, verbose=False).fit(*seen) for k in counts}
            scores.append(
                {"lasso": norm.logpdf(unseen[1], lasso.predict(unseen[0]), noise).mean()}
                | {str(k): model.score(*unseen) for k, model in fits.items()}
            )
        print(
            f"{name}: held-out log-likelihood", pd.DataFrame(scores).agg(["mean", "sem"]), sep="\n"
        )
        if name == "tone":
            model = NestedMixtureRegression((2,)).fit(X, y)
            print(model.component_table().assign(slope=model.coef_[0][:, 0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flexmix", help="an Rscript that has flexmix and glmnet")
    parser.add_argument("--data", type=Path, help="the folder of tone.csv and ccle.csv")
    parser.add_argument("--growth", type=int, nargs="+", metavar="SEED", help="4 against 12")
    parser.add_argument("--rows", type=int, default=800, help="for the four components of --growth")
    arguments = parser.parse_args()
    threadpool_limits(1)
    fit(simulate(random_state=99))  # Loads the compiled kernels.
    memory()
    if arguments.growth:
        warnings.filterwarnings("ignore", "The data prefer fewer")
        growth(arguments.growth, arguments.rows)
    if arguments.data:
        real_data(arguments.data)
    if arguments.flexmix:
        beside_flexmix(arguments.flexmix)
