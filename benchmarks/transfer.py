"""One stored model on other studies, beside CellTypist, and on types that it has not seen."""

import argparse
import time
import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from annotation import celltypist
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from mrlr_cvx import cells

PANCREAS = "pancreas_baron_donor1", ["compartment", "broad", "cell_type"]
BLOOD = "pbmc_zheng_sorted", ["lineage", "subpop", "subset", "cell_type"]
PBMC3K = {"B": "B cell", "T": "T cell", "NK": "NK cell", "Mono": "CD14+"}
QUERIES = {PANCREAS[0]: ["pancreas_four_studies", "pancreas_xin"], BLOOD[0]: ["pbmc3k"]}
# The column that names each well-separated type, and those types.
SEPARATE = {
    PANCREAS[0]: (
        "broad",
        [
            "alpha",
            "beta",
            "delta",
            "gamma",
            "acinar",
            "ductal",
            "endothelial",
            "stellate",
            "macrophage",
        ],
    ),
    BLOOD[0]: ("subpop", list({*PBMC3K.values(), "CD34+"} - {"T cell"})),
}


def fit(data, columns, seed, **options):
    warnings.simplefilter("ignore", UserWarning)
    options |= {"n_jobs": 1, "verbose": False, "random_state": seed, "false_split_rate": None}
    return cells.fit(data, columns, **options)


def report(title, model, query):
    start = time.process_time()
    labels = model.annotate(query)
    seconds = time.process_time() - start
    if (
        "broad" in query.obs
    ):  # pbmc3k's subtypes are not the reference's, so it is scored by lineage.
        truth = query.obs["broad"].astype(str).map(PBMC3K)
        shares = (labels["subpop"].astype(str) == truth).groupby(truth).mean()
        score = ", ".join(f"{name} {share:.3f}" for name, share in shares.items())
        truth = truth.replace(
            {"B cell": "CD19+ B", "NK cell": "CD56+ NK", "CD14+": "CD14+ Monocyte"}
        )
    else:
        truth = query.obs["cell_type"].astype(str)
        score = f"{np.mean(labels['fine_label'].astype(str) == truth):.3f}"
    found = cells.evaluate(model, query, truth)
    print(
        f"{title}: {score} (expected {labels.attrs['expected_accuracy']:.2f}); "
        f"{np.mean(labels['novelty'][truth.notna()] > 1):.1%} novel, "
        f"{found.assigned:.1%} assigned, probability off by {found.overconfidence:+.3f}; "
        f"{seconds:.1f} s",
        flush=True,
    )


def other_studies(read, name, columns, arguments):
    reference = read(name)
    model = fit(reference, columns, arguments.seed)
    for query_name in QUERIES[name]:
        query = read(query_name)
        report(f"{query_name}, no refit", model, query)
        report("  refit", fit(reference, columns, arguments.seed, genes_of=query), query)
        if arguments.celltypist and name == PANCREAS[0]:
            shared = reference.var_names.intersection(query.var_names)
            if query_name == "pancreas_xin":
                query.X = (query.X * np.log(2)).expm1()
            celltypist(arguments.celltypist, reference[:, shared].copy(), query[:, shared].copy())


def left_out(data, columns, column, unseen, seed):
    is_new = (data.obs[column] == unseen).to_numpy()
    is_test = is_new | (np.random.default_rng(seed).random(len(data)) < 0.25)
    model = fit(data[~is_test].copy(), columns, seed)
    labels, is_new = model.annotate(data[is_test].copy()), is_new[is_test]
    alone = model.annotate(data[is_test][is_new].copy())
    return {
        "type": unseen,
        "given a class": labels["label"][is_new].isin(model.fit.classes).mean(),
        "the same, alone": alone["label"].isin(model.fit.classes).mean(),
        "Unassigned": (labels["label"][is_new] == "Unassigned").mean(),
        "AUROC": roc_auc_score(is_new, labels["novelty"]),
        "known, but novel": (labels["novelty"][~is_new] > 1).mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of .h5ad files")
    parser.add_argument("--celltypist", help="a Python that has CellTypist")
    parser.add_argument("--parts", nargs="+", default=["studies", "unseen"])
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    threadpool_limits(1)

    def read(name):
        return anndata.read_h5ad(arguments.data / f"{name}.h5ad")

    tasks = []
    for name, columns in (PANCREAS, BLOOD):
        if "studies" in arguments.parts:
            other_studies(read, name, columns, arguments)
        column, types = SEPARATE[name]
        task, data = delayed(left_out), read(name)
        tasks += [task(data, columns, column, each, arguments.seed) for each in sorted(types)]
    if "unseen" in arguments.parts:
        table = pd.DataFrame(Parallel(arguments.jobs)(tasks)).set_index("type")
        print(pd.concat([table, table.agg(["mean"])]).round(3).to_string())
