"""The kernels' rate, the cost of λ and of reading X, two workers, and a million cells."""

import argparse
import cProfile
import pstats
import subprocess
import sys
import tempfile
import tracemalloc

import anndata
import numpy as np
import workloads
from threadpoolctl import threadpool_limits
from timing import seconds

import mrlr_cvx
from mrlr_cvx import MultiresolutionClassifier, MultiresolutionClassifierCV, cells
from mrlr_cvx.design.selection import CalledSmooth
from mrlr_cvx.kernels.alignment import padded
from mrlr_cvx.problems import make_problem

PEAK_MEMORY = """
import sys, mrlr_cvx.cli
mrlr_cvx.cli.main(sys.argv[1:])
print(*(line for line in open("/proc/self/status") if "VmHWM" in line))
"""
READING = ("_read", "part", "problem", "aligned")


def gradient():
    rng = np.random.default_rng(0)
    for dtype in (np.float32, np.float64):
        square = rng.normal(size=(2000, 2000)).astype(dtype)
        peak = 2 * 2000**3 / seconds(np.matmul, square, square, repeats=5)
        for n_classes in (12, 28, 47):
            problem = make_problem(rng.normal(size=(8000, 500)), np.arange(8000) % n_classes, [])
            X = problem.design.select(np.arange(500), dtype)
            point = padded(np.full((501, n_classes), 0.01), np.float32).astype(np.float64)
            smooth = CalledSmooth(problem.loss.smooth(X, point))
            taken = seconds(smooth.gradient, point, point.copy(), repeats=20)
            rate = 4 * 8000 * 500 * n_classes / taken
            print(dtype.__name__, f"K = {n_classes}: {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%}")


def fusion():
    for name, data in [
        ("p = 100", workloads.simulation(100)),
        ("p = 1000", workloads.simulation(1000)),
    ]:
        top = mrlr_cvx.gamma_max(data.X, data.y, [], 0.0)

        def path(sets, lam, data=data, top=top):
            arguments = (data.X, data.y, sets, top * np.geomspace(1, 0.01, 100), lam * top)
            return seconds(mrlr_cvx.solve_path, *arguments, tol=1e-4, repeats=10)

        plain = path([], 0.0)
        for kind, extra in [("tree", [list(range(6))]), ("crossing", [[2, 3, 4], [5, 6, 9]])]:
            print(f"{name}, {kind}: {path(data.sets + extra, 0.02) / plain:.2f} times λ = 0")


def reading():
    """The share of a fit's time that goes on checking the input, and laying out X."""
    drawn = mrlr_cvx.simulate(3, 1000, nested=True, n_train=100_000, n_test=0, random_state=5)
    dense, counts = (drawn.train.X, drawn.train.y, drawn.sets), workloads.atlas(1_000_000)
    for name, (X, y, sets), gamma in [
        ("dense", dense, 0.01),
        ("dense", dense, 0.0005),
        ("sparse", (counts.X, counts.y, counts.sets), 0.003),
    ]:
        model, profile = MultiresolutionClassifier(sets, gamma, gamma / 2), cProfile.Profile()
        model.fit(X, y)  # Loads the compiled kernels.
        taken = seconds(profile.runcall, model.fit, X, y)
        steps = pstats.Stats(profile).get_stats_profile().func_profiles
        share = sum(steps[step].cumtime for step in READING if step in steps) / taken
        print(f"{name}, {model.coef_.any(axis=0).sum()} features: {share:.0%} of {taken:.1f} s")


def grid():
    data = workloads.blood_stand_in()
    one_split = [(np.arange(16_000), np.arange(16_000, 20_000))]
    for n_jobs in (1, 2):  # Loads the compiled kernels.
        MultiresolutionClassifier(data.sets, 0.002, n_jobs=n_jobs).fit(data.X, data.y)
    for name, cv in [("five folds", 5), ("one split", one_split)]:
        model = MultiresolutionClassifierCV(
            data.sets, gammas=100, cv=cv, reweight=0, false_split_rate=None, verbose=False
        )
        compare_workers(f"100 × 5 grid, {name}", model, data)


def compare_workers(name, model, data):
    one, two = (seconds(model.set_params(n_jobs=n).fit, data.X, data.y) for n in (1, 2))
    print(f"{name}: {one:.1f} s, and {two:.1f} s on two workers: {one / two:.2f} times faster")


def atlas():
    model = MultiresolutionClassifier(workloads.BLOOD_SETS, 0.003, 0.002)
    for n_cells in (20_000, 100_000, 1_000_000):  # The first loads the compiled kernels.
        data = workloads.atlas(n_cells)
        tracemalloc.start()
        taken = seconds(model.fit, data.X, data.y)
        extra = tracemalloc.get_traced_memory()[1] / (data.X.data.nbytes + data.X.indices.nbytes)
        tracemalloc.stop()
        print(f"{n_cells:,} cells: {taken:.1f} s, extra memory {extra:.2f} times the input")
    compare_workers("1,000,000 cells", model, data)
    query = anndata.AnnData(data.X, {"type": data.y.astype(str)})
    with tempfile.TemporaryDirectory() as folder:
        cells.save(cells.fit(query[:5000], "type", gammas=10, verbose=False), f"{folder}/model.npz")
        query.write_h5ad(f"{folder}/query.h5ad")
        arguments = ["annotate", "model.npz", "query.h5ad", "--out", "labels.csv"]
        taken = seconds(subprocess.run, [sys.executable, "-c", PEAK_MEMORY, *arguments], cwd=folder)
        print(f"annotating them from a file: {taken:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gradient, fusion, reading, grid, atlas)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    threadpool_limits(1)
    for name in parser.parse_args().only:
        parts[name]()
