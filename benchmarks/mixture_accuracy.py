"""How often the mixture invents or misses components, what nesting gains, and its intervals."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from mrlr_cvx import NestedMixtureRegression
from mrlr_cvx.mixture import DESIGNS, simulate
from mrlr_cvx.mixture.one_regression import KINDS, simulate_one_regression


def fit(drawn, *arguments):
    return NestedMixtureRegression(*arguments, verbose=False).fit(drawn.X, drawn.y)


def no_groups(seeds):
    cases = {kind: (kind,) for kind in KINDS} | {"noise, p > n": ("gaussian", 100, 500, 0)}
    for name, arguments in cases.items():
        several = missed = false = 0
        for seed in seeds:
            drawn = simulate_one_regression(*arguments, random_state=seed)
            model, active = fit(drawn), drawn.coef != 0
            several += model.n_components_[-1] > 1
            missed += np.count_nonzero(active & ~model.support_[-1])
            false += np.count_nonzero(~active & model.support_[-1])
        print(
            f"{name}: several components in {several} of {len(seeds)} runs; "
            f"in all, {missed} true variables missed and {false} false ones selected"
        )


def counts(seeds):
    for design in ("stated", "few-rows", "noisy"):
        chosen, seconds = [], []
        for seed in seeds:
            drawn, start = simulate(design, seed), time.process_time()
            chosen.append(fit(drawn).n_components_)
            seconds.append(time.process_time() - start)
        print(
            f"{design}: {pd.Series(chosen).value_counts().to_dict()}; "
            f"CPU seconds: median {np.median(seconds):.2f}, most {max(seconds):.2f}"
        )


def share_of_true_ari(model, drawn):
    found, possible = model.assign(drawn.X, drawn.y)[-1], drawn.true_responsibilities.argmax(axis=1)
    return adjusted_rand_score(drawn.labels[1], found) / adjusted_rand_score(
        drawn.labels[1], possible
    )


def nesting(seeds):
    for design in ("stated", "few-rows", "noisy"):
        rows = []
        for drawn in (simulate(design, seed) for seed in seeds):
            joint, separate = (share_of_true_ari(fit(drawn, k), drawn) for k in [(2, 4), (4,)])
            rows.append({"joint": joint, "separate": separate, "difference": joint - separate})
        print(design, pd.DataFrame(rows).agg(["mean", "sem"]).round(4), sep="\n")


def coverage(seeds):
    covered, shares = {}, np.array(DESIGNS["stated"].shares)
    for drawn in (simulate(random_state=seed) for seed in seeds):
        model = fit(drawn, (2, 4))
        intervals = model.intervals()
        true_shares = [np.bincount(drawn.parents, shares), shares]
        for level, name in enumerate(["groups", "subgroups"]):
            coef = drawn.coef[level]
            for k, match in enumerate(linear_sum_assignment(cdist(coef, model.coef_[level]))[1]):
                own = intervals.loc[f"{level + 1}.{match + 1}"]
                terms = [("coefficients", j, coef[k, j]) for j in np.flatnonzero(coef[k])]
                for kind, term, value in [
                    *terms,
                    ("shares", "(proportion)", true_shares[level][k]),
                ]:
                    # A variable that was not selected has no interval, and counts as a miss.
                    hit = term in own.index and own["low"][term] <= value <= own["high"][term]
                    covered.setdefault(f"{kind} of {name}", []).append(hit)
    for name, hits in covered.items():
        print(f"95% intervals of the {name}: {np.mean(hits):.3f} of {len(hits)} cover")


def tone(folder, seeds):
    X, found = pd.read_csv(folder / "tone.csv"), []
    y = X.pop("tuned")
    for seed in seeds:
        model = NestedMixtureRegression(verbose=False, random_state=seed).fit(X, y)
        lines = zip(model.intercept_[-1], model.coef_[-1][:, 0], strict=True)
        found.append(", ".join(f"{intercept:.2f} + {slope:.2f} x" for intercept, slope in lines))
    print("tone.csv:", pd.Series(found).value_counts().to_dict())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (no_groups, counts, nesting, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=list(parts), default=list(parts))
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--data", type=Path, help="the folder of tone.csv")
    arguments = parser.parse_args()
    threadpool_limits(1)
    warnings.filterwarnings("ignore", "The data prefer fewer")
    fit(simulate(random_state=99))  # Loads the compiled kernels.
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    for name in arguments.parts:
        parts[name](seeds)
    if arguments.data:
        tone(arguments.data, seeds)
