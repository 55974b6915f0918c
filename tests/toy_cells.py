"""Synthetic counts: five types in two lineages, with markers at both levels."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

LINEAGES = {"CD4+/CD25 T Reg": "T", "=1+1": "T", "B": "B", "<b>cDC</b> $x^$": "DC", "pDC": "DC"}
LABELS = ["lineage", "type"]
N_GENES = 240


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
