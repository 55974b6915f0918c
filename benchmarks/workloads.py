"""The problems that the benchmarks time. Every solver gets the same matrix."""

from dataclasses import dataclass

import anndata
import numpy as np
import scanpy
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

from mrlr_cvx.models.simulation import simulate
from mrlr_cvx.random_rows import autoregressive_rows

# The blood hierarchy of Molstad and Motwani: 28 types in 11 sets, the last four types in none.
BLOOD_SETS = [
    [0, 1, 2, 3],  # B
    [4, 5],  # monocytes
    [6, 7],  # NK
    [8, 9, 10, 11],  # dendritic
    [10, 11],  # conventional dendritic
    list(range(12, 24)),  # T
    list(range(15, 21)),  # CD4
    [16, 17],  # CD4 naive
    [18, 19, 20],  # CD4 memory
    [21, 22, 23],  # CD8
    [22, 23],  # CD8 memory
]


@dataclass
class Workload:
    X: object
    y: np.ndarray
    sets: list

    @property
    def loss(self):
        return "squares" if self.y.ndim == 2 else "multinomial"

    @property
    def n_outputs(self):
        return self.y.shape[1] if self.y.ndim == 2 else self.y.max() + 1


def simulation(n_features):
    drawn = simulate(4, n_features, n_validation=0, n_test=0, random_state=0)
    return Workload(StandardScaler().fit_transform(drawn.train.X), drawn.train.y, drawn.sets)


def _labels_and_sets(table, columns):
    y, _ = table[columns[-1]].astype(str).factorize(sort=True)
    groups = [table.groupby(column, observed=True).indices for column in columns[:-1]]
    sets = {tuple(np.unique(y[rows]).tolist()) for group in groups for rows in group.values()}
    return y, [list(members) for members in sorted(sets) if len(members) > 1]


def cells(path, columns, n_genes):
    """Log-normalised counts of the genes that vary most, standardised."""
    data = anndata.read_h5ad(path)
    data = data[data.obs[columns[-1]] != "(none)"].copy()
    data.X = data.X.astype(np.float64)
    scanpy.pp.normalize_total(data, target_sum=1e4)
    scanpy.pp.log1p(data)
    variance = StandardScaler(with_mean=False).fit(data.X).var_
    X = data.X[:, np.sort(np.argsort(-variance)[:n_genes])].toarray()
    return Workload(StandardScaler().fit_transform(X), *_labels_and_sets(data.obs, columns))


def newsgroups(path):
    """Sparse tf-idf weights. The two parents of a group cross each other."""
    data = anndata.read_h5ad(path)
    X = sparse.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(data.X))
    return Workload(X, *_labels_and_sets(data.obs, ["top", "subject", "group"]))


def _blood_types(n_genes, rng):
    """Each type's log expression, with markers at every level, and its share of the cells."""
    shares = rng.permutation(np.geomspace(1, 200, 28))
    log_rate = np.tile(rng.normal(0, 1, n_genes), (28, 1))
    for members in [*BLOOD_SETS, *([k] for k in range(28))]:
        markers = rng.choice(n_genes, 25 if len(members) > 1 else 10, replace=False)
        log_rate[np.ix_(members, markers)] += rng.normal(1, 0.7, len(markers))
    return log_rate, shares / shares.sum()


def blood_stand_in(n_cells=20_000, n_genes=500, filled=0.1, n_programmes=10):
    """Synthetic log counts: unbalanced types, markers at every level, and correlated genes."""
    rng = np.random.default_rng(0)
    log_rate, shares = _blood_types(n_genes, rng)
    y = rng.choice(len(shares), n_cells, p=shares)
    loadings = rng.normal(0, 0.15, (n_programmes, n_genes))
    offsets = np.linspace(-8, 0, 400)
    fills = [np.mean(-np.expm1(-np.exp(log_rate[y[:200]] + offset + 0.1))) for offset in offsets]
    log_rate += np.interp(filled, fills, offsets)
    blocks = []
    for types in np.array_split(y, 1 + n_cells // 5000):
        programmes = rng.standard_normal((len(types), n_programmes)) @ loadings
        counts = sparse.csr_array(rng.poisson(np.exp(log_rate[types] + programmes)))
        blocks.append(counts.astype(np.float64).log1p())
    X = sparse.vstack(blocks, format="csr")
    return Workload(StandardScaler(with_mean=False, copy=False).fit_transform(X), y, BLOOD_SETS)


def atlas(n_cells, n_genes=2000, filled=0.05):
    """Like the stand-in, in float32 and without its gene programmes: quick to draw at any size."""
    rng = np.random.default_rng(0)
    log_rate, shares = _blood_types(n_genes, rng)
    chance = np.float32(
        np.minimum(np.exp(log_rate) * filled / (shares @ np.exp(log_rate)).mean(), 1)
    )
    y = rng.choice(len(shares), n_cells, p=shares)
    blocks = [
        sparse.csr_array(rng.random((len(types), n_genes), np.float32) < chance[types])
        for types in np.array_split(y, 1 + n_cells // 2000)
    ]
    X = sparse.vstack(blocks, format="csr")
    X.data = 0.5 + rng.random(X.nnz, np.float32)
    return Workload(X, y, BLOOD_SETS)


def responses(X, n_active, n_responses=10):
    """Y = X beta + noise, where the noise has a third of the signal's variance."""
    rng = np.random.default_rng(0)
    active = rng.choice(X.shape[1], n_active, replace=False)
    signal = X[:, active] @ rng.normal(size=(n_active, n_responses))
    return Workload(X, signal + rng.normal(0, signal.std(axis=0) / np.sqrt(3), signal.shape), [])


def correlated(n_rows, n_features):
    return autoregressive_rows(n_rows, n_features, 0.7, np.random.default_rng(1))


WORKLOADS = {
    "simulation-100": lambda data: simulation(100),
    "simulation-1000": lambda data: simulation(1000),
    "zheng": lambda data: cells(
        data / "pbmc_zheng_sorted.h5ad", ["lineage", "subpop", "subset", "cell_type"], 1000
    ),
    "cbmc": lambda data: cells(data / "cbmc_citeseq.h5ad", ["lineage", "broad", "cell_type"], 500),
    "zeisel": lambda data: cells(data / "brain_zeisel.h5ad", ["level1", "level2"], 1000),
    "newsgroups": lambda data: newsgroups(data / "newsgroups20.h5ad"),
    "stand-in": lambda data: blood_stand_in(),
    "squares-tall": lambda data: responses(correlated(20_000, 300), 50),
    "squares-wide": lambda data: responses(correlated(300, 5000), 30),
    "squares-sparse": lambda data: responses(atlas(10_000, 5000, 0.02).X.astype(np.float64), 200),
}
