"""Annotation of the Zheng set and the pancreas: beside CellTypist, and with coarse labels."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import anndata
import numpy as np
import scanpy
from sklearn.metrics import log_loss
from solvers import HERE, ONE_THREAD
from threadpoolctl import threadpool_limits

from mrlr_cvx import cells

COLUMNS = ["lineage", "subpop", "subset", "cell_type"]


def fit(data, **options):
    columns = COLUMNS if COLUMNS[0] in data.obs else ["compartment", "broad", "cell_type"]
    return cells.fit(data, columns, **{"n_jobs": 1, "verbose": False} | options)


def accuracy(train, test, **options):
    start = time.perf_counter()
    model = fit(train, **options)
    seconds = time.perf_counter() - start
    right = model.annotate(test)["fine_label"].astype(str) == test.obs["cell_type"].astype(str)
    by_cv = model.accuracy["cell_type"]
    print(
        f"mrlr-cvx {options}: accuracy {right.mean():.4f} (by CV {by_cv:.4f}), "
        f"{len(model.selected)} genes, {seconds:.1f} s"
    )
    return model


def celltypist(python, train, test):
    with tempfile.TemporaryDirectory() as folder:
        train.write_h5ad(f"{folder}/train.h5ad")
        test.write_h5ad(f"{folder}/test.h5ad")
        command = [python, HERE / "peers" / "celltypist_fit.py", folder]
        environment = os.environ | ONE_THREAD | {"CELLTYPIST_FOLDER": folder}
        subprocess.run(command, env=environment, check=True, stderr=subprocess.DEVNULL)


def within_one_study(data):
    folds, right = np.random.default_rng(2027).permutation(len(data)) % 4, []
    for fold in range(4):
        model = cells.fit(data[folds != fold].copy(), ["broad", "cell_type"], verbose=False)
        test = data[folds == fold].copy()
        right += list(
            model.annotate(test)["fine_label"].astype(str) == test.obs["cell_type"].astype(str)
        )
    print(f"pbmc3k alone, in four folds: {np.mean(right):.3f}")


def coarse_labels(train, test):
    """Half of the cells lose their fine label, and then also the level above it."""
    hidden = np.random.default_rng(0).random(len(train)) < 0.5
    variants = {"dropped": train[~hidden]}
    for depth in (3, 2):
        variants[f"known to {COLUMNS[depth - 1]}"] = partly = train.copy()
        partly.obs.loc[hidden, COLUMNS[depth:]] = np.nan
    for name, data in variants.items():
        model, logged = fit(data, n_jobs=-1), test.copy()
        scanpy.pp.normalize_total(logged, target_sum=model.recipe.target_sum)
        scanpy.pp.log1p(logged)
        P = model.classifier.predict_proba(logged[:, model.classifier.feature_names_in_].to_df())
        print(f"half the cells {name}: deviance {2 * log_loss(test.obs['cell_type'], P):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of .h5ad files")
    parser.add_argument("--celltypist", help="a Python that has CellTypist")
    arguments = parser.parse_args()
    threadpool_limits(1)
    for name in ("pancreas_baron_donor1", "pbmc_zheng_sorted"):
        data = anndata.read_h5ad(arguments.data / f"{name}.h5ad")
        held_out = np.arange(len(data)) % 4 == 0
        train, test = data[~held_out].copy(), data[held_out].copy()
        fit(train[::2])  # Loads the compiled kernels.
        accuracy(train, test)
        if arguments.celltypist:
            celltypist(arguments.celltypist, train, test)
    accuracy(train, test, screen="variable", reweight=0, rule="min")
    accuracy(train, test, target_sum=1e4, reweight=0, rule="min")
    pbmc3k = anndata.read_h5ad(arguments.data / "pbmc3k.h5ad")
    within_one_study(pbmc3k)
    coarse_labels(train, test)
