"""Time a 100-point path beside the peers, one thread each, at equal accuracy."""

import argparse
import math
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import solvers
from matplotlib.figure import Figure
from mrlr_reference.certificate import objective_value
from mrlr_reference.inputs import make_instance
from mrlr_reference.problems import MAX_ENTRIES
from workloads import WORKLOADS

import mrlr_cvx

ACCURACY = 1e-5
# Each solver's ladder of tolerances starts here, and descends by factors of √10.
LOOSEST = {"fista": 1e-2, "adelie": 1e-7, "glmnet": 1e-7, "clarabel": 1e-3, "scs": 1e-3}
MULTITASK = {"scikit-learn": 1e-2, "celer": 1e-2, "skglm": 1e-1}  # These take only squares.
LOOSEST |= MULTITASK | {"before": 1e-2}
OURS = ("fista", "before")


class Judge:
    """The worst relative excess over a path, by the reference's objective."""

    def __init__(self, workload, gammas):
        problem = (workload.X, workload.y, [])
        self._instance = make_instance(*problem, 0.0, 0.0, loss=workload.loss)
        self._gammas = gammas
        path = mrlr_cvx.solve_path(*problem, gammas, 0.0, loss=workload.loss, tol=1e-6, n_jobs=-1)
        self._optimum = self._objectives((fit.beta, fit.intercept) for fit in path)

    def _objectives(self, fits):
        values = np.full(len(self._gammas), np.inf)
        for index, (beta, intercept) in enumerate(fits):
            instance = replace(self._instance, gamma=self._gammas[index])
            values[index] = objective_value(instance, beta, instance.X @ beta + intercept)
        return values

    def __call__(self, fits):
        return (self._objectives(fits) / self._optimum - 1).max()


def median_time(*run):
    """Of up to five runs, as a short one is at the mercy of the machine. None if it is stopped."""
    times = [solvers.run(*run)]
    while None not in times and sum(times) < 3.0 and len(times) < 5:
        times.append(solvers.run(*run))
    return None if None in times else float(np.median(times))


def descend(solver, command, folder, judge, limit, tol):
    """Yield (tolerance, seconds, excess) down to the first rung that is accurate or too slow."""
    while tol > 1e-16:
        seconds = median_time(command, folder, tol, limit)
        if seconds is None:
            yield tol, limit, math.nan
            return
        excess = judge(solvers.read_fits(folder))
        yield tol, seconds, excess
        if excess <= ACCURACY:
            return
        # Skip rungs that would fail even if the excess fell in proportion to the tolerance.
        skips = solver not in OURS and solver not in MULTITASK  # Their excess can fall faster.
        rungs = int(2 * math.log10(min(excess / ACCURACY, 1e3))) if skips else 1
        tol /= math.sqrt(10) ** max(1, rungs)


def time_workload(name, arguments, commands):
    workload = WORKLOADS[name](arguments.data)
    top = mrlr_cvx.gamma_max(workload.X, workload.y, [], 0.0, loss=workload.loss)
    gammas = top * np.geomspace(1, 0.01, 100)
    judge, limit = Judge(workload, gammas), arguments.limit
    is_small = math.prod(workload.X.shape) * workload.n_outputs <= MAX_ENTRIES
    with tempfile.TemporaryDirectory() as folder:
        solvers.write_problem(Path(folder), workload, gammas)
        for solver, command in commands.items():
            if solver in ("clarabel", "scs") and not is_small:
                continue
            if solver in MULTITASK and workload.loss != "squares":
                continue
            # These two reach the accuracy on squares at looser tolerances.
            is_looser = workload.loss == "squares" and solver in ("adelie", "glmnet")
            first = 1e-2 if is_looser else LOOSEST[solver]
            for tol, seconds, excess in descend(solver, command, Path(folder), judge, limit, first):
                yield {
                    "workload": name,
                    "solver": solver,
                    "tol": tol,
                    "seconds": seconds,
                    "excess": excess,
                }
            # Only the faster peer matters, so later ones get just enough time for the plot.
            if solver not in OURS and excess <= ACCURACY:
                limit = min(limit, 3 * seconds)
            elif solver == "fista":
                limit = min(limit, max(30.0, arguments.enough * seconds))


def summarise(runs):
    last = runs.groupby(["workload", "solver"], sort=False).tail(1).set_index("workload")
    ratios = []
    for name, rows in last.groupby("workload", sort=False):
        ours, peers = rows.iloc[0], rows[~rows["solver"].isin(OURS)]
        for seconds in rows["seconds"][rows["solver"] == "before"]:
            print(f"{name}: {seconds / ours['seconds']:.2f} times faster than the earlier release")
        if len(peers):
            best = peers.sort_values(["seconds", "excess"]).iloc[0]
            ratios.append(best["seconds"] / ours["seconds"])
            bound = "" if best["excess"] <= ACCURACY else "over "
            print(f"{name}: {bound}{ratios[-1]:.0f} times faster than {best['solver']}")
    if ratios:
        print(f"geometric mean: {np.exp(np.log(ratios).mean()):.0f}")


def plot(runs, path):
    """Time against accuracy. A run that was stopped is an arrow at the top."""
    workloads = runs.groupby("workload", sort=False)
    figure = Figure(figsize=(12, 3 * math.ceil(len(workloads) / 4)), layout="constrained")
    panels = list(figure.subplots(math.ceil(len(workloads) / 4), 4, sharey=True).flat)
    lines = {}
    for (name, rows), panel in zip(workloads, panels, strict=False):
        panel.set(title=name, xscale="log", yscale="log", xlabel="seconds", ylim=(1e-9, 3e-2))
        panel.axhline(ACCURACY, color="grey", linestyle=":")
        for solver, own in rows.groupby("solver", sort=False):
            index = list(LOOSEST).index(solver)
            style = {"color": f"C{index}", "label": "mrlr-cvx" if solver == "fista" else solver}
            (lines[solver],) = panel.plot(own["seconds"], own["excess"], "o-", **style)
            stopped = own["seconds"][own["excess"].isna()]
            panel.plot(stopped, np.full(len(stopped), 0.04 / 2**index), ">", **style)
    for panel in panels[len(workloads) :]:
        panel.remove()
    figure.supylabel("worst relative excess")
    figure.legend(handles=list(lines.values()), loc="outside right", title="▶ stopped unfinished")
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="the folder of .h5ad files, for the real workloads"
    )
    parser.add_argument("--adelie", help="a Python that has adelie")
    parser.add_argument("--glmnet", help="an Rscript that has glmnet")
    parser.add_argument("--multitask", help="a Python that has scikit-learn, celer and skglm")
    parser.add_argument("--before", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--no-reference", action="store_true", help="leave out Clarabel and SCS")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--limit", type=float, default=600, help="seconds allowed for one path")
    parser.add_argument(
        "--enough", type=float, default=math.inf, help="stop a peer this many times slower"
    )
    parser.add_argument("--out", type=Path, default="paths.csv", help="a plot goes beside it")
    arguments = parser.parse_args()

    peers = solvers.HERE / "peers"
    ours = [sys.executable, peers / "our_path.py"]
    commands = {
        "fista": [*ours, "fista"],
        "before": [arguments.before and "env", f"PYTHONPATH={arguments.before}", *ours, "fista"],
        "adelie": [arguments.adelie, peers / "adelie_path.py"],
        "glmnet": [arguments.glmnet, peers / "glmnet_path.R"],
        **{name: [arguments.multitask, peers / "multitask_path.py", name] for name in MULTITASK},
        **{name: [*ours, name] for name in ("scs", "clarabel") if not arguments.no_reference},
    }
    commands = {solver: command for solver, command in commands.items() if command[0]}
    synthetic = ["simulation-100", "simulation-1000", "stand-in"]
    synthetic += [name for name in WORKLOADS if name.startswith("squares")]
    runs = []
    for name in arguments.workloads or (WORKLOADS if arguments.data else synthetic):
        for run in time_workload(name, arguments, commands):
            print(*(f"{v:.3g}" if isinstance(v, float) else v for v in run.values()), flush=True)
            runs.append(run)
            pd.DataFrame(runs).to_csv(arguments.out, index=False, float_format="%.3g")
    summarise(pd.DataFrame(runs))
    plot(pd.DataFrame(runs), arguments.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
