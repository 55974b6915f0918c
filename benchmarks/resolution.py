"""How true the reported splits are: on the paper's simulation, and on real cells."""

import argparse
import time
import warnings
from itertools import product
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from mrlr_cvx import MultiresolutionClassifierCV, cells, simulate
from mrlr_cvx.hierarchy.resolution import is_fused

PAPER = {"reweight": 0, "rule": "min", "false_split_rate": None}
# The file, its label columns, and its large type that is split at random.
TISSUES = {
    "Zheng": ("pbmc_zheng_sorted", ["lineage", "subpop", "subset", "cell_type"], "CD19+ B"),
    "CBMC": ("cbmc_citeseq", ["lineage", "broad", "cell_type"], "CD14+ Mono"),
    "pancreas": ("pancreas_baron_donor1", ["compartment", "broad", "cell_type"], "beta"),
}
MARKERS = {
    "Zheng": {("CD8B", "T cell")},
    "pancreas": {(gene, "endocrine") for gene in ("INS", "GCG", "SST", "PPY")},
}


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def replicate(design, seed, **sizes):
    rng, (nested, p, model) = np.random.default_rng([seed, *design]), design
    drawn = simulate(model, p, nested=nested, n_test=2000, random_state=rng, **sizes)
    while len(set(drawn.train.y)) < 12:
        drawn = simulate(model, p, nested=nested, n_test=2000, random_state=rng, **sizes)

    def tuned(y=drawn.train.y, **options):
        estimator = MultiresolutionClassifierCV(drawn.sets, verbose=False, **options)
        return timed(estimator.fit, drawn.train.X, y)

    def hellinger(fit):
        roots = np.sqrt(fit.predict_proba(drawn.test.X)) - np.sqrt(drawn.test.probabilities)
        return np.linalg.norm(roots, axis=1).mean() / np.sqrt(2)

    warnings.simplefilter("ignore", UserWarning)
    (ours, seconds), (paper, paper_seconds) = tuned(), tuned(**PAPER)
    is_true = pd.DataFrame(~is_fused(drawn.beta, drawn.sets), columns=list(ours.sets_))
    table = ours.feature_resolution()
    claims = [is_true.loc[j, name] for j, names in table["splits"].items() for name in names]
    return {
        "nested": nested,
        "p": p,
        "model": model,
        "false split rate": 1 - np.mean(claims) if claims else 0.0,
        "power": sum(claims) / is_true.to_numpy().sum(),
        "noise features": np.sum(~drawn.beta[table.index.to_numpy(int)].any(axis=1)),
        "true features": np.sum(drawn.beta[table.index.to_numpy(int)].any(axis=1)),
        "Hellinger": hellinger(ours),
        "the paper's": hellinger(paper),
        "seconds": seconds,
        "the paper's seconds": paper_seconds,
        "shuffled: nothing": tuned(rng.permutation(drawn.train.y))[0].feature_resolution().empty,
    }


def simulation(arguments):
    designs = product((0, 1), (100, 1000), range(2, 7))
    seeds = range(arguments.seed, arguments.seed + arguments.replicates)
    tasks = (delayed(replicate)(*each, n_train=arguments.rows) for each in product(designs, seeds))
    results = pd.DataFrame(Parallel(arguments.jobs)(tasks))
    table = results.groupby(["nested", "p", "model"]).mean()
    table["ratio"] = table["Hellinger"] / table["the paper's"]
    print(table.round(3).to_string(), table.agg(["mean", "min", "max"]).round(3).T, sep="\n")


def fit(data, columns, **options):
    warnings.simplefilter("ignore", UserWarning)
    return cells.fit(data, columns, n_jobs=1, verbose=False, **options)


def claims(model):
    return {(gene, name) for gene, names in model.genes()["splits"].items() for name in names}


def overlap(first, second):
    return len(first & second) / len(first | second)


def spiked(data, columns, large, seed):
    """The large type in two random halves, and the shuffled counts of 200 well-expressed genes."""
    rng, obs, X = np.random.default_rng(seed), data.obs[columns].astype(str), data.X.tocsc()
    is_large = obs["cell_type"] == large
    obs["pair"] = obs["cell_type"].mask(is_large, "pair")
    obs.loc[is_large, "cell_type"] = rng.choice(["one half", "the other"], is_large.sum())
    copied = rng.choice(np.argsort(-np.diff(X.indptr))[:2000], 200, replace=False)
    decoys = sparse.csc_matrix(rng.permuted(X[:, copied].toarray(), axis=0))
    genes = pd.DataFrame(index=[*data.var_names, *(f"decoy{j}" for j in range(200))])
    both = anndata.AnnData(sparse.hstack([X, decoys], format="csr"), obs, genes)
    model = fit(both, [*columns[:-1], "pair", "cell_type"], random_state=seed)
    reported = model.genes().index
    in_pair = sum(name == "pair" for _, name in claims(model))
    return in_pair, int(reported.str.startswith("decoy").sum()), len(reported)


def held_out(data, columns, seed, fold, stratified=False, **options):
    places = np.random.default_rng(seed).permutation(len(data))
    if stratified:  # Then a type of two cells is never all held out.
        places = np.lexsort((places, data.obs["cell_type"].cat.codes)).argsort()
    is_test = places % 4 == fold
    model = fit(data[~is_test].copy(), columns, random_state=seed, **options)
    return model.annotate(data[is_test].copy())["fine_label"].astype(str)


def real_cells(arguments):
    run, seed = Parallel(arguments.jobs, max_nbytes=None), arguments.seed
    for tissue in arguments.tissues:
        file, columns, large = TISSUES[tissue]
        data = anndata.read_h5ad(arguments.data / f"{file}.h5ad")
        data.X = sparse.csr_matrix(data.X)
        seeds = range(seed, seed + arguments.replicates)
        found = np.array(run(delayed(spiked)(data, columns, large, each) for each in seeds))
        print(f"{tissue}: genes that split the random pair {found[:, 0].tolist()}")
        print(f"  decoys {found[:, 1].tolist()}: {found[:, 1].sum() / found[:, 2].sum():.1%}")

        half = np.random.default_rng(seed).permutation(len(data)) % 2 == 0
        parts = [(data, seed), (data, seed + 1), (data[half].copy(), 0), (data[~half].copy(), 0)]
        models = run(delayed(fit)(part, columns, random_state=state) for part, state in parts)
        made = list(map(claims, models))
        print(f"  {len(models[0].genes())} of {len(models[0].selected)} genes are reported")
        print(f"  {len(made[0])} claims; markers lost: {MARKERS.get(tissue, set()) - made[0]}")
        print(f"  Jaccard: seeds {overlap(*made[:2]):.2f}, halves {overlap(*made[2:]):.2f}")

        variants = {"default": {}, "the paper's": PAPER}
        if tissue == "pancreas":
            variants["30 genes"] = {"max_genes": 30}
            variants["30 genes, stratified"] = {"max_genes": 30, "stratified": True}
        for name, options in variants.items():
            tasks = (delayed(timed)(held_out, data, columns, seed, k, **options) for k in range(4))
            folds, seconds = zip(*run(tasks), strict=True)
            labels = pd.concat(folds)
            truth = data.obs["cell_type"].astype(str)[labels.index]
            print(
                f"  {name}: accuracy {np.mean(labels == truth):.4f}, macro-F1 "
                f"{f1_score(truth, labels, average='macro'):.3f}, {np.mean(seconds):.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of .h5ad files; without it, simulate")
    parser.add_argument("--tissues", nargs="+", choices=TISSUES, default=TISSUES)
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--rows", type=int, default=500, help="of a simulated training set")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    threadpool_limits(1)
    (real_cells if arguments.data else simulation)(arguments)
