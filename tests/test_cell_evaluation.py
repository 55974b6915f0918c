"""Scoring a model on labelled cells, and making a hierarchy for flat labels."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from toy_cells import LINEAGES, QUICK, poisson_cells, toy_cells

from mrlr_cvx import MultiresolutionClassifierCV, cells
from mrlr_cvx.cli import main
from mrlr_cvx.hierarchy.ontology import ontology_sets

TERMS = dict(
    zip(
        LINEAGES,
        ["CL:0000815", "CL:0000625", "CL:0000236", "CL:0000990", "CL:0000784"],
        strict=True,
    )
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_scores_are_those_of_the_labels(model):
    query = toy_cells(300, seed=1, subtype_effect=0.6)
    labels, found = model.annotate(query), cells.evaluate(model, query, "type")
    truth, guess = query.obs["type"], labels["fine_label"].astype(str)
    assert found.accuracy["type"] == pytest.approx(np.mean(guess == truth))
    assert found.accuracy["lineage"] > found.accuracy["type"]
    expected = f1_score(truth, guess, labels=found.classes.index, average=None)
    assert found.classes["F1"].tolist() == pytest.approx(expected)
    assert found.confusion.loc["pDC", "pDC"] == ((truth == "pDC") & (guess == "pDC")).sum()
    sure = labels["label"] != "Unassigned"
    right = (labels["label"].astype(str) == truth) | (
        labels["label"] == query.obs["lineage"].values.astype(object)
    )
    assert found.assigned == pytest.approx(sure.mean())
    excess = labels["probability"][sure].mean() - right[sure].mean()
    assert found.overconfidence == pytest.approx(excess)


@pytest.mark.parametrize("file", ["map.json", "map.csv", "headed.csv"])
def test_a_map_pairs_another_studys_labels(model, query, file, folder, capsys):
    theirs = {"CD4+/CD25 T Reg": "T cells", "=1+1": "T cells", "B": "b", "pDC": "mast"}
    query.obs["theirs"] = query.obs["type"].map(theirs).fillna("cDC")
    query.write_h5ad("query.h5ad")
    pairs = {"T cells": "T", "CDC": "<b>cDC</b> $x^$"}
    (folder / "map.json").write_text(json.dumps(pairs))
    pd.Series(pairs).to_csv("map.csv", header=False)
    pd.Series(pairs, name="ours").rename_axis("theirs").to_csv("headed.csv")
    found = cells.evaluate(model, "query.h5ad", "theirs", file)
    assert found.classes["cells"].to_dict() == {"<b>cDC</b> $x^$": 20, "B": 20}
    assert found.confusion.loc["T"].sum() == 40
    assert found.unknown["cells"].to_dict() == {"mast": 20}
    cells.save(model, "m.npz")
    assert main(f"evaluate m.npz query.h5ad --labels theirs --map {file}".split()) == 0
    assert f"lineage {found.accuracy['lineage']:.3f}" in capsys.readouterr().out


def test_coarse_true_labels_do_not_make_a_model_look_overconfident(model):
    query = toy_cells(500, seed=1)
    query.obs["coarse"] = np.where(np.arange(500) % 50 == 2, "T", query.obs["lineage"])
    query = query[query.obs["coarse"] == "T"].copy()
    found = cells.evaluate(model, query, "coarse", threshold=0.999)
    assert found.calibration["cells"].sum() > 5
    assert abs(found.overconfidence) < 0.05


def test_labels_that_match_nothing(model, query):
    with pytest.raises(ValueError, match=r"none of the model's.*--map"):
        cells.evaluate(model, query, "donor")
    with pytest.raises(ValueError, match="Did you mean 'pDC'"):
        cells.evaluate(model, query, "type", {"B": "pDCs"})
    with pytest.raises(ValueError, match="one of the model's labels for each"):
        cells.evaluate(model, query, "type", {"B": ["pDC", "B"]})
    shuffled = query.obs["type"].sample(frac=1, random_state=0)
    assert cells.evaluate(model, query, shuffled).accuracy["type"] > 0.9


def test_sets_from_the_ontology_are_a_tree():
    sets = {name: set(members) for name, members in ontology_sets(TERMS).items()}
    lineages = [{k for k, lineage in LINEAGES.items() if lineage == each} for each in ("T", "DC")]
    assert all(lineage in sets.values() for lineage in lineages)
    assert sets["lymphocyte"] == lineages[0] | {"B"}
    assert all(not a & b or a <= b or b <= a for a in sets.values() for b in sets.values())
    with pytest.raises(ValueError, match="'CL:9', 'T': no such id"):
        ontology_sets({"a": "T", "b": "CL:9", "c": "cl_0000236"})


def test_flat_labels_point_to_both_ways_and_each_works(capsys):
    data = toy_cells(200)
    data.obs["term"] = data.obs["type"].map(TERMS)
    data.write_h5ad("reference.h5ad")

    def fit(options):
        code = main(f"fit reference.h5ad --labels type --folds 2 --out m.npz {options}".split())
        return code, capsys.readouterr().out, cells.load("m.npz").fit.hierarchy.sets

    _, printed, sets = fit("")
    assert not sets
    assert "--ontology" in printed
    assert "--learn-hierarchy" in printed
    assert "lymphocyte" in fit("--ontology term")[2]
    _, printed, learned = fit("--learn-hierarchy sets.json")
    assert sorted(map(sorted, learned.values())) == [
        ["<b>cDC</b> $x^$", "pDC"],
        ["=1+1", "CD4+/CD25 T Reg"],
    ]
    assert all(name in printed for name in learned)
    assert fit("--hierarchy sets.json")[2] == learned
    assert fit("--learn-hierarchy sets.json")[0] == 2  # It may have been edited.


def test_cells_that_a_hierarchy_was_learned_from_are_not_tested(monkeypatch):
    rates = np.exp(np.random.default_rng(0).normal(size=(2, 300)))[[0, 0, 1]]
    seen, weigh = [], MultiresolutionClassifierCV._weigh
    monkeypatch.setattr(
        MultiresolutionClassifierCV,
        "_weigh",
        lambda self, X, training, rows: seen.append(rows) or weigh(self, X, training, rows),
    )
    data = poisson_cells(rates, np.arange(300) % 3)
    fitted = cells.fit(data, "type", learn_hierarchy=True, **QUICK)
    assert list(fitted.fit.hierarchy.sets.values()) == [("t0", "t1")]
    assert np.bincount(seen[0].classes).tolist() == [80, 80, 80]
    assert not fitted.splits()["supported"].any()


def test_types_that_differ_only_in_depth_have_no_splits():
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(size=(1, 300)) + 0.5 * rng.normal(size=(2, 300)))[[0, 0, 1]]
    types = np.arange(600) % 3
    depths = rng.lognormal(0, 0.3, 600) * np.where(types == 1, 2.5, 1)
    data = poisson_cells(rates[types] * depths[:, None], np.arange(600))
    data.obs["type"] = [f"t{k}" for k in types]
    options = QUICK | {"hierarchy": {"A": ["t0", "t1"]}, "reweight": 0}
    splits = cells.fit(data, "type", **options).splits()
    assert (splits["effect"] > 0).sum() > 30
    assert splits["supported"].sum() <= 1
