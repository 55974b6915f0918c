"""The report, its figures, and what `explain` says about expression."""

import html
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from toy_cells import LABELS, LINEAGES, logged, toy_cells

from mrlr_cvx import Hierarchy, cells
from mrlr_cvx.cells import branches, figures
from mrlr_cvx.cli import main
from mrlr_cvx.evidence.claims import Evidence

FORMAT_1 = Path(__file__).parent / "models" / "version1.npz"
CHEAP = {"gammas": 5, "lams": 1, "cv": 2, "n_jobs": 1}
REG, SUM, B, CDC, PDC = LINEAGES


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("mrlr_cvx.cells.sections.render", lambda *_: (b"", 1.0))


def sections(model):
    """The HTML under each heading."""
    cells.explain(model, "report.html")
    parts = re.split(r"<h[23][^>]*>(.*?)</h[23]>", Path("report.html").read_text(encoding="utf-8"))
    assert len(set(parts[1::2])) == len(parts[1::2])
    return dict(zip(map(html.unescape, parts[1::2]), parts[2::2], strict=True))


def table_in(section):
    header, *rows = (
        [html.unescape(cell) for cell in re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row)]
        for row in section.split("<tr>")[1:]
    )
    return pd.DataFrame(rows, columns=header).set_index(header[0])


def with_fit(model, **changes):
    return replace(model, fit=replace(model.fit, **changes))


def with_sets(model, sets):
    """The same coefficients, and every claim about these sets supported."""
    p = np.zeros((len(model.selected), len(sets)))
    evidence = Evidence(np.zeros(len(p)), p, p)
    return with_fit(model, hierarchy=Hierarchy(sets, classes=model.fit.classes), evidence=evidence)


def test_each_branch_gets_supported_markers_with_their_expression(model, undrawn):
    found, data = sections(model), logged(toy_cells(), model.recipe.target_sum)
    assert set(table_in(found["Top split"])["branch"]) == {"T", "B", "DC"}
    table, tests = table_in(found["T"]), model.splits().query("set == 'T'").set_index("gene")
    assert set(table["branch"]) == {REG, SUM}
    assert tests.loc[table.index, "supported"].all()
    for gene, row in table.iterrows():
        assert row["evidence"] == tests.at[gene, "evidence"]
        [rest] = {REG, SUM} - {row["branch"]}
        for where, name in (("branch", row["branch"]), ("rest", rest)):
            values = data[data.obs["type"] == name, gene].X.toarray()
            assert float(row[f"mean in {where}"]) == pytest.approx(values.mean(), abs=0.006)
            assert row[f"share in {where}"] == f"{(values > 0).mean():.0%}"
    scores = table_in(found["Accuracy of each class"])["F1"].astype(float)
    assert scores.to_dict() == pytest.approx(model.class_scores()["F1"].to_dict(), abs=6e-4)


def test_expression_is_read_from_the_means_and_not_the_coefficients(model, capsys):
    cells.save(with_fit(model, coef=-model.fit.coef), "m.npz")
    assert main(["explain", "m.npz", "--out", "genes.csv"]) == 0
    heading = capsys.readouterr().out.splitlines()[0].split()
    assert heading[3:5] == ["most_expressed_in", "largest_coefficient_in"]
    genes = pd.read_csv("genes.csv", index_col=0).map(lambda cell: str(cell).lstrip("'"))
    assert list(genes)[:-2] == list(model.genes())
    data = logged(toy_cells(), model.recipe.target_sum)
    most = data.to_df().groupby(data.obs["type"]).mean().idxmax()[genes.index.str.lstrip("'")]
    assert genes["most_expressed_in"].str.split("; ").str[0].tolist() == most.tolist()
    assert genes["largest_coefficient_in"].iloc[0] != genes["most_expressed_in"].iloc[0]


def test_without_evidence_nothing_is_claimed(model, undrawn):
    evidence = Evidence(*(np.ones_like(p) for p in list(vars(model.fit.evidence).values())[:3]))
    found = sections(with_fit(model, evidence=evidence))
    for name in ("Top split", "T", "DC", "Coefficients", "All genes"):
        assert "no evidence" in found[name]
        assert not re.search("<table|<img|the same", found[name])


def test_a_format_1_model_is_untested_and_has_no_expression(folder, undrawn):
    found = sections(FORMAT_1)
    assert "splits are untested" in found["Markers of each split"]
    table = table_in(found["Top split"])
    assert list(table) == ["branch", "effect", "coefficients favour", "evidence"]
    assert set(table["evidence"]) == {"untested"}
    with pytest.raises(ValueError, match="not tested"):
        cells.explain(FORMAT_1, "other.html", splits="splits.csv")
    assert [path.name for path in folder.iterdir()] == ["report.html"]


@pytest.mark.parametrize(
    ("sets", "titles"),
    [
        ({}, ["Top split"]),
        ({"all": list(LINEAGES)}, ["all"]),
        ({"T": [REG, SUM], "again": [REG, SUM], "one": [B]}, ["Top split", "T", "again"]),
        (
            {"x": [REG, SUM, B], "y": [REG, SUM, PDC], "T": [REG, SUM]},
            ["Top split", "x", "T", "y"],
        ),
    ],
)
def test_each_split_has_one_section_in_tree_order(model, sets, titles, undrawn):
    found = list(sections(with_sets(model, sets)))
    assert found[found.index("Markers of each split") + 1 : -4] == titles


def test_other_features_are_not_called_expression():
    data = toy_cells(100)
    table = (data.to_df().iloc[:, :50] - 0.5).join(data.obs[LABELS])
    found = sections(cells.fit(table, LABELS, **CHEAP))
    assert "largest mean in" in table_in(found["Top split"])
    assert "expressed in" not in "".join(found.values())


def test_a_weak_branch_gets_its_marker_and_a_shared_one_comes_first(model):
    classes, coef = model.fit.classes, np.zeros_like(model.fit.coef)
    coef[classes.index(REG), 2:] = 50.0
    coef[[classes.index(REG), classes.index(SUM)], 0] = 1.0
    coef[classes.index(B), 1] = 0.01
    changed = replace(with_fit(model, coef=coef, false_split_rate=None), memory=None)
    top = branches.splits_of(changed)[0][0]
    firsts = top.markers.groupby("branch")["position"].first()
    assert {top.node.branches[b].name: j for b, j in firsts.items()} == {"T": 0, "B": 1}
    assert top.unmarked == ["DC"]


def test_hundreds_of_classes_stay_within_bounds(model, undrawn):
    classes, n_genes = [f"c{k}" for k in range(400)], len(model.selected)
    rng, memory = np.random.default_rng(0), model.memory
    means = rng.random((400, n_genes))
    moments = replace(memory.moments, sizes=np.ones(400), means=means)
    large = replace(
        with_fit(model, classes=classes, coef=means - 0.5),
        memory=replace(memory, moments=moments, detected=means),
        confusion=pd.DataFrame(np.eye(400, dtype=int), classes, classes),
    )
    large = with_sets(large, {f"s{k}": classes[2 * k : 2 * k + 2] for k in range(200)})
    page = "".join(sections(large).values())
    assert page.count("<img") == figures.MOST_DOT_PLOTS + 1
    assert f"{201 - branches.MOST_SPLITS} more sets are left out" in page
    top = figures.drawings(large, branches.splits_of(large)[0][:1])["split-00-top"]()
    assert len(top.get_yticks()) <= branches.MOST_MARKERS
    figures.plt.close("all")


def test_svg_figures_keep_their_text(model, folder):
    model = with_sets(model, {"../<T>\x01": [REG, SUM]})
    cells.explain(model, figures=folder)
    names = "coefficients confusion cross-validation hierarchy split-00-top split-01-t"
    assert sorted(path.stem for path in folder.iterdir()) == names.split()
    assert {CDC, "../<T> ", "Mean expression"} <= set(
        ElementTree.parse("split-00-top.svg").getroot().itertext()
    )


@pytest.mark.parametrize("kind", ["svg", "pdf"])
def test_only_our_own_figures_are_replaced(kind, folder, monkeypatch, capsys):
    monkeypatch.setattr(figures, "MOST_CLASSES", 0)  # One figure is enough.
    command = [
        "explain",
        str(FORMAT_1),
        "--out",
        "g.csv",
        "--figures",
        ".",
        "--figure-format",
        kind,
    ]
    path = Path(f"cross-validation.{kind}")
    figures.plt.Figure().savefig(path)
    theirs = path.read_bytes()
    assert main(command) == 2
    assert "--force" in capsys.readouterr().err
    assert [file.read_bytes() for file in folder.iterdir()] == [theirs]
    assert main([*command, "--force"]) == main(command) == 0
    assert (b"<text" if kind == "svg" else b"/FontFile2") in path.read_bytes()
