"""A stored model on cells with other genes, from other studies, and of types that it lacks."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from toy_cells import LABELS, QUICK, accuracy, assert_same, renamed, toy_cells, with_values

from mrlr_cvx import cells
from mrlr_cvx.cells import transfer
from mrlr_cvx.cells.moments import Moments
from mrlr_cvx.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:The query lacks")


def another_protocol(data, seed=0):
    """Each gene is captured better or worse, by a factor of about two."""
    rng = np.random.default_rng(seed)
    rates = data.X.toarray() * rng.lognormal(0, 0.7, data.n_vars)
    return with_values(data, rng.poisson(rates).astype(np.float32))


@pytest.fixture(scope="module")
def without_pdc():
    """Its DC lineage has one type left, and the T lineage two."""
    data = toy_cells(500, subtype_effect=2.0)
    return cells.fit(data[data.obs["type"] != "pDC"].copy(), LABELS, **QUICK)


def test_a_missing_gene_gets_its_conditional_mean():
    rng = np.random.default_rng(0)
    means, factors = rng.normal(size=(3, 8)), 0.3 * rng.normal(size=(2, 8))
    variances = np.tile(1 + (factors**2).sum(axis=0), (3, 1))
    moments = Moments(np.arange(8), np.full(3, 50.0), means, variances, factors)
    fit, seen = transfer.Scorer(rng.normal(size=(8, 3)), rng.normal(size=3)), np.arange(5)
    covariance = np.cov(means.T, ddof=0) + factors.T @ factors + np.diag(moments.own)
    X, centre = rng.normal(size=(4, 5)), means.mean(axis=0)
    noisy = covariance[:5, :5] + 0.1 * np.diag(moments.pooled[:5])
    filled = centre[5:] + (X - centre[:5]) @ np.linalg.solve(noisy, covariance[:5, 5:])
    expected = np.hstack([X, filled]) @ fit.weights + fit.intercept
    assert_allclose(transfer.with_conditional_means(moments, fit, seen)(X), expected)


def test_other_markers_stand_in_for_a_panels_genes(query):
    panel = cells.fit(toy_cells(), LABELS, max_genes=8, **QUICK)
    rest = query[:, query.var_names.difference(panel.fit.features)]
    with pytest.warns(UserWarning, match=r"lacks 8 .*100.0% of its weight.*about \d+% right"):
        assert accuracy(panel.annotate(rest), query) > 0.9


@pytest.mark.parametrize("kept", [slice(None, None, 2), np.r_[:24, 54:240]], ids=["half", "coarse"])
def test_the_expected_accuracy_is_about_right(model, kept):
    query = toy_cells(1000, seed=2)[:, kept]
    labels = model.annotate(query)
    assert labels.attrs["expected_accuracy"] == pytest.approx(accuracy(labels, query), abs=0.07)


def test_another_protocol_is_noticed_and_allowed_for(model):
    query = toy_cells(600, seed=3)
    assert model.annotate(query).attrs["foreignness"] == 0
    moved = another_protocol(query)
    labels, found = model.annotate(moved), cells.evaluate(model, moved, "type")
    assert labels.attrs["foreignness"] == 1
    assert found.accuracy["type"] > 0.9
    assert (labels["novelty"] > 1).mean() < 0.1
    assert abs(found.overconfidence) < 0.03


@pytest.mark.parametrize("alone", [False, True])
def test_an_unknown_type_gets_no_class(without_pdc, alone):
    query = toy_cells(500, seed=4, subtype_effect=2.0)
    is_new = (query.obs["type"] == "pDC").to_numpy()
    labels = without_pdc.annotate(query[is_new] if alone else query)
    unknown = labels if alone else labels[is_new]
    assert unknown["label"].isin(without_pdc.fit.classes).mean() < 0.1
    assert not (unknown["label"] == "T").any()
    if not alone:
        assert roc_auc_score(is_new, labels["novelty"]) > 0.98
        assert (labels["novelty"][~is_new] > 1).mean() < 0.05
        unguarded = without_pdc.annotate(query[is_new], max_novelty=np.inf)
        assert unguarded["label"].isin(without_pdc.fit.classes).mean() > 0.9


def test_another_tissue_is_not_taken_for_another_protocol(model):
    other = toy_cells(300, seed=7)
    other = with_values(other, np.roll(other.X.toarray(), 60, axis=1))[:, :230]
    assert model.annotate(other)["label"].isin(model.fit.classes).mean() < 0.05


def test_a_mix_of_two_subtypes_falls_back_to_their_set(without_pdc):
    query = toy_cells(100, seed=5, subtype_effect=2.0)
    X = query.X.toarray()
    X[::5] += X[1::5]
    labels = without_pdc.annotate(with_values(query, X))[::5]
    assert (labels["novelty"] > 1).mean() > 0.7
    assert (labels["label"][labels["novelty"] > 1] == "T").mean() > 0.8


def test_a_novel_cell_keeps_what_is_known_of_it(without_pdc):
    query = toy_cells(50, seed=4, subtype_effect=2.0)
    is_wrong = query.obs["type"].isin(["pDC", "B"])
    query.obs["known"] = np.where(is_wrong, "T", None)
    labels = without_pdc.annotate(query, within="known")
    assert (labels["novelty"][is_wrong] > 1).all()
    assert set(labels["label"][is_wrong]) == {"T"}


def test_a_tiny_panel_does_not_make_known_cells_novel():
    panel = cells.fit(toy_cells(), LABELS, max_genes=2, **QUICK)
    assert (panel.annotate(toy_cells(500, seed=8))["novelty"] > 1).mean() < 0.1


def test_probabilities_in_a_table_in_place_and_in_a_file(model, query, tmp_path):
    P = model.predict_proba(query)
    assert (P.columns.tolist(), P.index.tolist()) == (model.fit.classes, query.obs_names.tolist())
    classes_only = model.annotate(query, threshold=0.01, max_novelty=np.inf)
    assert_allclose(P.max(axis=1), classes_only["probability"])
    for _ in range(2):  # Each is an earlier output the second time.
        for name in ("out.csv", "out.h5ad"):
            cells.annotate(model, query, tmp_path / name, probabilities=True)
    assert_allclose(anndata.read_h5ad(tmp_path / "out.h5ad").obsm["mrlr_proba"], P)
    assert_allclose(pd.read_csv(tmp_path / "out.csv")["p(B)"], P["B"], atol=1e-6)
    assert "mrlr_label" not in query.obs

    labels = cells.annotate(model, query, inplace=True)
    assert query.obs["mrlr_label"].tolist() == labels["label"].tolist()
    query.write_h5ad(tmp_path / "saved.h5ad")
    assert_allclose(anndata.read_h5ad(tmp_path / "saved.h5ad").obsm["mrlr_proba"], P)
    with pytest.raises(ValueError, match="Only an AnnData"):
        model.annotate(tmp_path / "saved.h5ad", inplace=True)


@pytest.mark.parametrize("by", ["cluster", "neighbours"])
def test_a_vote_mends_noisy_labels(model, by, tmp_path):
    query = toy_cells(200, seed=6, subtype_effect=0.5)
    query.obs["cluster"] = np.arange(200) % 5
    with pytest.raises(ValueError, match=r"scanpy\.pp\.neighbors"):
        model.annotate(query, vote="neighbours")
    query.obsp["connectivities"] = sum(np.roll(np.eye(200), 5 * k, 1) for k in range(1, 15))
    query.write_h5ad(tmp_path / "query.h5ad")
    voted = model.annotate(tmp_path / "query.h5ad", vote=by)
    assert accuracy(model.annotate(query), query) < 0.93 < 0.98 < accuracy(voted, query)


@pytest.mark.parametrize("form", ["dict", "no header", "BioMart"])
def test_orthologues(model, query, form, tmp_path):
    theirs = [f"Mouse{j}" for j in range(query.n_vars)]
    table = pd.DataFrame({"ours": query.var_names, "theirs": theirs})
    given = tmp_path / "pairs.tsv"
    if form == "dict":
        given = {a.upper(): [b] for a, b in zip(theirs, query.var_names, strict=True)}
    elif form == "no header":
        table.to_csv(given, sep="\t", index=False, header=False)
    else:
        more = table.assign(id=query.var["gene_ids"].to_numpy(), kind="ortholog_one2one")
        more = pd.concat([more, more[:200]]).assign(transcript=[f"T{i}" for i in range(440)])
        more.to_csv(given, sep="\t", index=False)
    mouse = renamed(query, theirs)
    assert_same(model.annotate(cells.Source(mouse, orthologues=given)), model.annotate(query))
    with pytest.raises(ValueError, match="none of the query's genes"):
        model.annotate(cells.Source(mouse, orthologues={"a": "b", "c": "d"}))


def test_a_gene_with_two_orthologues_is_left_out(model, query):
    [gene, other, *_] = model.genes().index
    pairs = pd.DataFrame({"a": [*query.var_names.str.lower(), gene.lower()]})
    pairs["b"] = [*query.var_names, other]
    mouse = cells.Source(renamed(query, query.var_names.str.lower()), orthologues=pairs)
    assert model.missing_genes(mouse).index.tolist() == [gene]


def test_cellxgene_symbols_and_lists_of_genes(query, tmp_path, monkeypatch):
    data = toy_cells(150)
    symbols = data.var_names.tolist()
    data.var = pd.DataFrame({"feature_name": symbols}, index=data.var["gene_ids"].tolist())
    fitted = cells.fit(data, LABELS, genes_of=[query[:, :100], symbols[10:]], **QUICK)
    assert fitted.recipe.genes[0] == symbols[10:100]
    assert accuracy(fitted.annotate(renamed(query, data.var_names)), query) > 0.9

    monkeypatch.chdir(tmp_path)
    data.write_h5ad("reference.h5ad")
    command = "fit reference.h5ad --labels type --folds 2 --genes-of genes.txt --out m.npz"
    for line in ("{}\n", "{},0.5\n"):
        (tmp_path / "genes.txt").write_text("".join(map(line.format, symbols[10:100])))
        assert main(command.split()) == 0
        assert cells.load("m.npz").recipe.genes[0] == symbols[10:100]


def test_a_reference_of_a_guessed_scale_is_read_alike_as_a_query():
    data = toy_cells(150)
    data.X.data = (0.5 + np.random.default_rng(0).random(data.X.nnz)).astype(np.float32)
    fitted = cells.fit(data, LABELS, **QUICK)
    assert "natural logs" in fitted.recipe.taken_as
    assert "natural logs" in fitted.annotate(data).attrs["values"]
