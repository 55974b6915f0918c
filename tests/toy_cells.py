"""Synthetic counts: five types in two lineages, with markers at both levels."""

import anndata
import numpy as np
import pandas as pd
import scanpy
from numpy.testing import assert_allclose
from scipy import sparse

LINEAGES = {"CD4+/CD25 T Reg": "T", "=1+1": "T", "B": "B", "<b>cDC</b> $x^$": "DC", "pDC": "DC"}
LABELS = ["lineage", "type"]
N_GENES = 240
QUICK = {"gammas": 12, "lams": 3, "cv": 3}


def toy_cells(n_cells=300, seed=0, subtype_effect=1.2):
    types = np.array(list(LINEAGES))
    lineage = pd.factorize(np.array(list(LINEAGES.values())))[0]
    log_rate = np.zeros((5, N_GENES))
    for k in range(5):
        log_rate[k, 8 * lineage[k] : 8 * lineage[k] + 8] = 2.0
        log_rate[k, 24 + 6 * k : 30 + 6 * k] = subtype_effect
    rng, y = np.random.default_rng(seed), np.arange(n_cells) % 5
    counts = rng.poisson(np.exp(log_rate[y]) * rng.uniform(0.7, 2.0, (n_cells, 1)))
    obs = pd.DataFrame(
        {"lineage": [LINEAGES[name] for name in types[y]], "type": types[y]},
        index=[f"cell{i}" for i in range(n_cells)],
    ).assign(donor=np.arange(n_cells) % 3)
    var = pd.DataFrame(
        {"gene_ids": [f"ENSG{j:011}" for j in range(N_GENES)]},
        index=["@SUM<i>", *(f"GENE{j}" for j in range(1, N_GENES))],
    )
    return anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs, var)


def poisson_cells(means, types, seed=0):
    """Cells of the types t0, t1 and so on, whose mean counts are the rows of `means`."""
    X = sparse.csr_matrix(np.random.default_rng(seed).poisson(means[types]), dtype=np.float32)
    obs = pd.DataFrame({"type": [f"t{k}" for k in types]}, [f"c{i}" for i in range(len(types))])
    return anndata.AnnData(X, obs, pd.DataFrame(index=[f"g{j}" for j in range(X.shape[1])]))


def logged(data, target_sum=1e4):
    data = data.copy()
    scanpy.pp.normalize_total(data, target_sum=target_sum)
    scanpy.pp.log1p(data)
    return data


def with_values(data, X):
    return anndata.AnnData(X, data.obs, data.var)


def renamed(data, names):
    return anndata.AnnData(data.X, data.obs, pd.DataFrame(index=list(names)))


def assert_same(found, expected):
    assert found["label"].tolist() == expected["label"].tolist()
    assert_allclose(found["probability"], expected["probability"], atol=1e-4)


def accuracy(labels, data):
    return np.mean(labels["fine_label"].to_numpy(str) == data.obs["type"].to_numpy(str))
