"""The three commands, and the files they read and write."""

import json
from html.parser import HTMLParser
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from toy_cells import LABELS, toy_cells

from mrlr_cvx import cells
from mrlr_cvx.cli import main

STORED = Path(__file__).parent / "models"
MODEL = STORED / "version1.npz"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_cells(40, seed=1).write_h5ad("query.h5ad")
    return tmp_path


def run(command):
    return main(command.replace("MODEL", str(MODEL)).split())


def test_a_version_1_model_opens_whole():
    model, expected = cells.load(MODEL), pd.read_csv(STORED / "version1_labels.csv", index_col=0)
    query = pd.read_csv(STORED / "version1_query.csv.gz", index_col=0)
    labels = model.annotate(query)
    assert labels["label"].tolist() == expected["label"].tolist()
    assert_allclose(labels["probability"], expected["probability"], rtol=1e-9)
    summary = repr(model).splitlines()
    assert "not tested" in summary.pop(3)
    assert summary == (STORED / "version1_summary.txt").read_text(encoding="utf-8").splitlines()
    assert len(model.genes()) == len(model.selected)
    cells.save(model, "again.npz")
    with np.load(MODEL) as before, np.load("again.npz") as after:
        assert all(np.array_equal(before[name], after[name]) for name in before)


def test_fit_annotate_and_explain(capsys):
    toy_cells(150).write_h5ad("reference.h5ad")
    assert run("fit reference.h5ad --labels lineage TYPE --out model.npz") == 0
    assert "Held-out accuracy: lineage" in capsys.readouterr().out
    assert run("annotate model.npz query.h5ad --out labels.csv") == 0
    labels = pd.read_csv("labels.csv", index_col="cell")
    assert labels.index.tolist() == [f"cell{i}" for i in range(40)]
    assert {"'=1+1", "CD4+/CD25 T Reg"} <= set(labels["fine_label"])

    assert run("explain model.npz --out report.html genes.csv --splits splits.csv") == 0
    assert "'@SUM<i>" in pd.read_csv("splits.csv")["gene"].tolist()
    assert "'@SUM<i>" in pd.read_csv("genes.csv")["gene"].tolist()
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := Path("report.html").read_text(encoding="utf-8"))
    assert "@SUM&lt;i&gt;" in page
    assert "&lt;b&gt;cDC" in page
    links = [value for _, given in tags for key, value in given.items() if key in ("src", "href")]
    targets = {f"#{given['id']}" for _, given in tags if "id" in given}
    assert all(link.startswith("data:") or link in targets for link in links)
    assert sum(tag == "img" for tag, _ in tags) == 7
    assert not {"b", "i"} & {tag for tag, _ in tags}


def test_a_panel_from_donors_with_frequencies():
    data = toy_cells(240)
    data.obs["donor"] = np.arange(240) % 8
    data.write_h5ad("reference.h5ad")
    options = "--donor donor --folds 2 --max-genes 12 --resamples 2 --false-split-rate 0.05"
    assert run(f"fit reference.h5ad --labels lineage type {options} --out m.npz") == 0
    assert run("explain m.npz --raw --out all.csv") == 0
    model = cells.load("m.npz")
    assert len(pd.read_csv("all.csv")) == len(model.selected) == 12
    assert model.genes()["p_adjusted"].max() <= 0.05
    assert set(model.genes()["frequency"]) <= {0, 0.5, 1}
    assert model.accuracy["type"] > 0.9


def test_labels_in_an_h5ad_keep_all_else(folder):
    assert run("annotate MODEL query.h5ad --out out.h5ad") == 0
    query, out = anndata.read_h5ad("query.h5ad"), anndata.read_h5ad("out.h5ad")
    assert (out.X != query.X).nnz == 0
    pd.testing.assert_frame_equal(out.obs[query.obs.columns], query.obs)
    assert out.obs["mrlr_label"].tolist() == cells.annotate(MODEL, query)["label"].tolist()
    out.write_zarr(folder / "out.zarr")
    assert "=1+1" in anndata.read_zarr(folder / "out.zarr").obs["mrlr_type"].tolist()


def test_any_table_with_labels_in_another_file():
    data = toy_cells(100)
    (data.to_df().iloc[:, :50] + 0.5).to_csv("table.csv")
    data.obs[LABELS][::-1].to_csv("labels.csv")
    assert run("fit table.csv --label-table labels.csv --labels lineage type --out m.npz") == 0
    assert cells.load("m.npz").recipe.kind == "as-is"
    assert run("annotate m.npz table.csv --out out.h5ad") == 0
    found = anndata.read_h5ad("out.h5ad").obs["mrlr_lineage"].astype(str)
    assert (found == data.obs["lineage"]).mean() > 0.95


def bad_models():
    content = MODEL.read_bytes()
    Path("cut.npz").write_bytes(content[: len(content) // 2])
    Path("flipped.npz").write_bytes(content[:900] + bytes(60) + content[960:])
    np.savez("foreign.npz", weights=np.ones(3))
    with np.load(MODEL) as file:
        description = json.loads(file["description"].tobytes()) | {"version": 3}
    np.savez("newer.npz", description=np.frombuffer(json.dumps(description).encode(), np.uint8))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("explain cut.npz", "is damaged"),
        ("explain flipped.npz", "is damaged"),
        ("explain foreign.npz", "not a mrlr-cvx model"),
        ("explain query.h5ad", "not a mrlr-cvx model"),
        ("explain newer.npz", "version 3.*Upgrade"),
        ("annotate MODEL query.h5ad --out query.h5ad", "is an input"),
        ("annotate MODEL query.h5ad --out nowhere/labels.csv", "no folder"),
        ("annotate MODEL query.h5ad --out labels.xlsx", "must be a .csv"),
        ("annotate MODEL absent.h5ad --out labels.csv", "no file"),
        ("annotate MODEL cut.npz --out labels.csv", "give an .h5ad"),
        ("annotate MODEL query.h5ad --raw --out labels.csv", "no .raw"),
        ("annotate MODEL query.h5ad --threshold 70 --out labels.csv", "between 0 and 1"),
        ("fit query.h5ad --labels lineage typ --out m.npz", "Did you mean 'type'"),
        ("fit query.h5ad --labels type lineage --out m.npz", "coarse to fine"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(command, message, folder, capsys):
    bad_models()
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert run(command) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert pd.Series([line]).str.contains(message).all(), line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_interrupted_write_leaves_the_old_file(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("out.h5ad").write_text("old")
    monkeypatch.setattr(anndata.io, "write_elem", interrupt)
    assert run("annotate MODEL query.h5ad --out out.h5ad --force") == 130
    assert sorted(path.name for path in folder.iterdir()) == ["out.h5ad", "query.h5ad"]
    assert Path("out.h5ad").read_text() == "old"


def test_messages_are_true_and_in_the_commands_terms(capsys):
    data = toy_cells(100)
    data.obs["type"] = data.obs["type"].mask(np.arange(100) % 10 == 3)
    data.obs.loc[["cell4", "cell9"], "type"] = "DC"
    data.obs["name"] = data.obs_names.str.upper()
    data.write_h5ad("reference.h5ad")
    assert run("fit reference.h5ad --labels lineage type --folds 2 --out m.npz") == 0
    assert "warning: 2 cells have the name of a set" in (said := capsys.readouterr().err)
    assert said.rstrip().endswith("list it in --classes.")
    assert run("fit reference.h5ad --labels name --out m.npz") == 2
    assert "No two cells have the same label in 'name'" in capsys.readouterr().err
    with pytest.raises(ValueError, match=r"--unlabelled \(unlabelled= in Python\)"):
        cells.fit(data, "type", unlabelled="?")


def test_a_saved_model_is_the_same_model(model, query):
    cells.save(model, "m.npz")
    loaded = cells.load("m.npz")
    assert repr(loaded) == repr(model)
    pd.testing.assert_frame_equal(loaded.splits(), model.splits())
    some = query[:, model.genes(raw=True).index]
    pd.testing.assert_frame_equal(loaded.annotate(some), model.annotate(some), check_exact=True)
