import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss
from toy_cells import LABELS, LINEAGES, QUICK, assert_same, logged, renamed, toy_cells, with_values

from mrlr_cvx import Hierarchy, MultiresolutionClassifierCV, cells
from mrlr_cvx.cells.labelling import Labeller


def test_labels_and_genes(model, query):
    labels = model.annotate(query)
    assert list(labels) == ["fine_label", "label", "probability", "lineage", "type", "novelty"]
    assert labels.index.tolist() == query.obs_names.tolist()
    assert (labels["fine_label"].astype(str) == query.obs["type"]).mean() > 0.9
    assert labels["lineage"].tolist() == [LINEAGES[name] for name in labels["fine_label"]]
    assert model.accuracy["lineage"] >= model.accuracy["type"] > 0.9
    assert model.confusion.to_numpy().sum() == 300


def test_it_is_the_classifier_on_scanpys_normalisation(model, query):
    X = logged(query, model.recipe.target_sum)[:, model.classifier.feature_names_in_].to_df()
    labels = model.annotate(query, threshold=0.01)
    assert_allclose(labels["probability"], model.classifier.predict_proba(X).max(axis=1), atol=1e-5)


def test_one_rule_gives_every_label():
    labeller = Labeller(["T1", "T2", "B"], {"T": [0, 1]}, {"lineage": ["T", "T", "B"]})
    P = np.array([[0.31, 0.29, 0.4], [0.1, 0.8, 0.1], [0.25, 0.25, 0.5]])
    assert labeller(P, 0.55).to_numpy().tolist() == [
        ["T1", "T", pytest.approx(0.6), "T"], ["T2", "T2", 0.8, "T"], ["B", "Unassigned", 0.5, "B"],
    ]  # fmt: skip


def with_a_gene_twice(data):
    X = data.X.toarray()
    X = np.column_stack([X, X[:, :30] // 2])
    X[:, :30] -= X[:, -30:]
    return renamed(anndata.AnnData(X, data.obs), [*data.var_names, *data.var_names[:30]])


def with_totals(data, totals):
    return anndata.AnnData(data.X, data.obs.assign(total_counts=totals), data.var)


def per_million(data):
    return with_values(data, logged(data).X.expm1() * 100)


QUERIES = {
    "shuffled": lambda data: data[:, np.random.default_rng(0).permutation(data.n_vars)],
    "Ensembl ids": lambda data: renamed(data, data.var["gene_ids"] + ".12"),
    "a gene twice": with_a_gene_twice,
    "log values": logged,
    "log values of another total": lambda data: logged(data, 1234),
    "logs to base 2": lambda data: with_values(data, logged(data).X / np.log(2)),
    "logs of raw counts": lambda data: with_values(data, data.X.log1p()),
    "stale totals": lambda data: per_million(with_totals(data, 1e7)),
    "a table with totals": lambda data: data.to_df().assign(total_counts=np.ravel(data.X.sum(1))),
    "counts per million": per_million,
    "by columns": lambda data: anndata.AnnData(sparse.csc_array(data.X), data.obs, data.var),
    "a table": lambda data: data.to_df(),
    "genes by cells": lambda data: cells.Source(data.to_df().T, genes_by_cells=True),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("form", QUERIES)
def test_the_form_of_a_query_changes_nothing(model, query, form):
    assert_same(model.annotate(QUERIES[form](query)), model.annotate(query))


def test_mouse_case_names(model, query):
    with pytest.warns(UserWarning, match="case is ignored"):
        labels = model.annotate(renamed(query, query.var_names.str.capitalize()))
    assert_same(labels, model.annotate(query))


def test_low_coverage_is_refused_and_a_refit_mends_it(model, query):
    with pytest.raises(cells.LowCoverageError, match=r"only about \d+% of the model's skill"):
        model.annotate(query[:, 54:])  # No marker is left.
    half = query[:, ::2]
    with pytest.raises(cells.LowCoverageError, match=r"90% is needed.*--genes-of"):
        model.annotate(half, min_coverage=0.9)
    labels = cells.fit(toy_cells(), LABELS, genes_of=half, **QUICK).annotate(half)
    assert (labels["lineage"].astype(str) == query.obs["lineage"]).mean() > 0.95
    with pytest.raises(cells.LowCoverageError, match="names look like 'x0'"):
        model.annotate(renamed(query, (f"x{j}" for j in range(query.n_vars))))
    with pytest.raises(cells.LowCoverageError, match="--genes-by-cells"):
        model.annotate(query.to_df().T)


def test_trained_on_log_values(query):
    model = cells.fit(logged(toy_cells(), 500), LABELS, **QUICK)
    assert_same(model.annotate(query), model.annotate(logged(query, 500)))
    scaled = logged(query, 500)
    scaled.raw = scaled.copy()
    scaled.X = scanpy.pp.scale(scaled.X.toarray())
    with pytest.raises(ValueError, match=r"look scaled.*--raw"):
        model.annotate(scaled)
    assert_same(model.annotate(cells.Source(scaled, raw=True)), model.annotate(query))


def test_no_cell_is_dropped_and_an_empty_one_is_unassigned(model, query):
    query.X = query.X.toarray()
    query.X[3] = 0
    labels = model.annotate(query)
    assert len(labels) == 100
    assert labels["label"].iloc[3] == "Unassigned"
    assert labels.iloc[3].drop("label").isna().all()


def test_refining_known_coarse_labels(model, query):
    query.obs["known"] = ["DC", None] * 50
    labels = model.annotate(query, within="known")
    assert set(labels["lineage"][::2]) == {"DC"}
    assert_same(labels[1::2], model.annotate(query)[1::2])


def test_references_labelled_at_different_depths(query):
    coarse = toy_cells(100, seed=2)[:, ::-1].copy()
    del coarse.obs["type"]
    model = cells.fit([toy_cells(), coarse], LABELS, donor="donor", **QUICK)
    assert (model.counts["used"], model.counts["coarse"]) == (400, 80)
    assert sorted(model.classifier.classes_) == sorted(LINEAGES)
    assert model.classifier.gap_ == np.inf


def test_coarse_labels_beat_dropping_their_cells():
    train, test = (logged(toy_cells(n, seed, 0.8))[:, :80] for n, seed in ((100, 0), (1000, 1)))
    table = train.obs[LABELS].assign(type=train.obs["type"].where(np.arange(100) % 2 == 0))
    hierarchy, y = Hierarchy.from_table(table), Hierarchy.finest_labels(table)
    fits = [(train.X, y), (train.X[::2], y[::2])]
    used, dropped = (
        log_loss(
            test.obs["type"],
            MultiresolutionClassifierCV(hierarchy).fit(*data).predict_proba(test.X),
        )
        for data in fits
    )
    assert used < dropped


def test_scanpys_own_cells():
    data = scanpy.datasets.pbmc68k_reduced()
    sets = {"Myeloid": ["CD14+ Monocyte", "Dendritic"], "APC": ["Dendritic", "CD19+ B"]}
    raw = cells.Source(data, raw=True)
    model = cells.fit(raw, "bulk_labels", hierarchy=sets, screen="variable", n_genes=200, **QUICK)
    labels = model.annotate(raw)
    assert (labels["fine_label"].astype(str) == data.obs["bulk_labels"].astype(str)).mean() > 0.8
    assert {"Myeloid", "APC"} <= set(labels["bulk_labels_level1"])


@pytest.fixture
def table():
    rng, y = np.random.default_rng(0), np.arange(120) % 4
    return (
        pd.DataFrame(np.eye(4)[y] * 3 + rng.normal(size=(120, 4)))
        .add_prefix("x")
        .assign(coarse=y // 2, fine=y)
    )


def test_labels_that_are_numbers(table):
    other = table.assign(fine=table["fine"].mask(table.index < 10, -1).astype(float))
    model = cells.fit([table, other], ["coarse", "fine"], unlabelled=-1, **QUICK)
    assert model.classifier.classes_.tolist() == ["0", "1", "2", "3"]
    assert model.classifier.sets_ == {"coarse 0": [0, 1], "coarse 1": [2, 3]}
    assert model.counts["coarse"] == 10
    with pytest.raises(ValueError, match="No cell has a label from --unlabelled"):
        cells.fit(table, ["coarse", "fine"], unlabelled="unknown")
    with pytest.warns(UserWarning, match="'fine' gives the label away"):
        cells.fit(table, "coarse", **QUICK)


def test_a_column_in_other_units(table):
    other = table.assign(x2=1000 * table["x2"], day=pd.Timestamp("2020-01-01"))
    with pytest.raises(ValueError, match="'x2' lies"):
        cells.fit(table, ["coarse", "fine"], **QUICK).annotate(other)
    with pytest.raises(ValueError, match="'x2' lies"):
        cells.fit([table, other], ["coarse", "fine"])


@pytest.mark.parametrize("indexed", [(True, False), (False, True), (False, False), (True, True)])
def test_row_numbers_never_shift_a_label_table(table, tmp_path, indexed):
    table.filter(like="x").to_csv(tmp_path / "x.csv", index=indexed[0])
    table[["fine"]].to_csv(tmp_path / "y.csv", index=indexed[1])
    source = cells.Source(tmp_path / "x.csv", label_table=tmp_path / "y.csv")
    found = cells.fit(source, "fine", **QUICK).annotate(table)["fine_label"]
    assert (found.astype(int) == table["fine"]).mean() > 0.85
