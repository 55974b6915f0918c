"""Cells and genes are joined by name, and what describes one of them is not a value."""

import anndata
import numpy as np
import pandas as pd
import pytest
from toy_cells import LABELS, QUICK, assert_same, logged, poisson_cells, toy_cells

from mrlr_cvx import cells
from mrlr_cvx.cells.sources import open_cells
from mrlr_cvx.cli import main

TYPES = list("abcdabcdabcd")
BARCODES = [f"{i * 5 % 12}AAC-1" for i in range(12)]
IN_R = [f"X{name[:-2]}.1" for name in BARCODES]
IDS = [5000 + 37 * (i * 5 % 12) for i in range(12)]


def joined(tmp_path, obs, sheet, **options):
    sheet.to_csv(tmp_path / "sheet.csv", **options)
    data = anndata.AnnData(np.ones((len(obs), 2)), obs.rename(index=str))
    with open_cells(cells.Source(data, label_table=tmp_path / "sheet.csv"), ["type"]) as found:
        return found.obs["type"].tolist()


@pytest.mark.parametrize("first_row", [None, 0, 1])
@pytest.mark.parametrize("in_obs_index", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(BARCODES, BARCODES), (IN_R, BARCODES), (BARCODES, IN_R), (IDS, IDS)]
)
def test_a_sheet_is_joined_wherever_the_names_are(tmp_path, ours, theirs, in_obs_index, first_row):
    obs = pd.DataFrame(index=ours) if in_obs_index else pd.DataFrame({"barcode": ours})
    sheet = pd.DataFrame({"type": TYPES, "depth": range(12), "cell_id": theirs})
    sheet = sheet.sort_values("cell_id").set_axis(np.arange(12) + (first_row or 0))
    assert joined(tmp_path, obs, sheet, index=first_row is not None) == TYPES


def test_a_sheet_may_list_some_cells_and_repeat_itself(tmp_path):
    sheet = pd.DataFrame({"type": TYPES}, BARCODES).iloc[[*range(11, 2, -1), 5]]
    found = joined(tmp_path, pd.DataFrame(index=BARCODES), sheet)
    assert pd.isna(found[:3]).all()
    assert found[3:] == TYPES[3:]


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (BARCODES, [name[:-2] for name in BARCODES], "such as '0AAC', do not match.*'0AAC-1'"),
        (IDS, sorted(np.add(IDS, 1)), "do not match"),
        (BARCODES, [*BARCODES[1:], BARCODES[1]], "different labels for the name '5AAC-1'"),
        ([*BARCODES[1:], BARCODES[1]], BARCODES, "Two cells have the name '5AAC-1'"),
    ],
)
@pytest.mark.filterwarnings("ignore:Observation names are not unique")
@pytest.mark.parametrize("in_index", [True, False])
def test_names_that_do_not_match_never_fall_back_to_order(
    tmp_path, ours, theirs, message, in_index
):
    obs = pd.DataFrame(index=ours) if in_index else pd.DataFrame({"cell_id": ours})
    sheet = pd.DataFrame({"barcode": theirs, "type": TYPES})
    with pytest.raises(ValueError, match=message):
        joined(tmp_path, obs, sheet)


@pytest.mark.parametrize("header", ["spot", "cell_ID"])
def test_a_sorted_sheet_is_never_joined_by_order(tmp_path, header):
    sheet = pd.DataFrame({header: range(1, 13), "type": TYPES}).sort_values("type")
    with pytest.raises(ValueError, match=r"sheet\.csv.* do not match"):
        joined(tmp_path, pd.DataFrame(index=BARCODES), sheet, index=False)
    sheet[header] = np.take(IDS, sheet.index)
    assert joined(tmp_path, pd.DataFrame(index=IDS), sheet, index=False) == TYPES
    with pytest.warns(UserWarning, match="joined by order"):
        joined(tmp_path, pd.DataFrame(index=BARCODES), sheet[["type"]], index=False)
    with pytest.warns(UserWarning, match="joined by order"):  # Both have only the same row numbers.
        joined(
            tmp_path, pd.DataFrame(index=list(map(str, range(1, 13)))), sheet[["type"]], index=False
        )


def test_row_numbers_do_not_name_genes(query):
    def numbered(data):
        var = pd.DataFrame({"which": data.var_names}).rename(index=str)
        return anndata.AnnData(data.X, data.obs, var)

    model = cells.fit(numbered(toy_cells()), LABELS, **QUICK)
    assert model.genes().index.isin(query.var_names).all()
    assert_same(model.annotate(numbered(query[:, ::-1])), model.annotate(query))


@pytest.fixture
def sparse_cells():
    means = np.random.default_rng(0).gamma(0.5, 1.0, (2, 300))
    return poisson_cells(means, np.arange(40) % 2).to_df().astype(int)


def opened(path, **options):
    with open_cells(cells.Source(path, **options)) as found:
        return pd.DataFrame(found.rows(slice(None)).toarray(), found.obs.index, found.var.index)


@pytest.mark.parametrize(
    "about",
    [
        {"Length": 1500},
        {"Chr": "1", "Start": 5, "End": 9, "Strand": "+"},
        {"symbol": [f"s{j}" for j in range(300)], "exon_kb": 1.5},
        {"entrez": np.arange(300) * 3 + 7},
    ],
)
def test_columns_that_describe_genes_are_no_cells(tmp_path, sparse_cells, about):
    table = sparse_cells.T
    table = pd.concat([pd.DataFrame(about, table.index), table], axis=1)
    table.assign(Summe=sparse_cells.sum()).to_csv(tmp_path / "t.csv")
    found = opened(tmp_path / "t.csv", genes_by_cells=True)
    pd.testing.assert_frame_equal(found, sparse_cells, check_dtype=False, check_names=False)


def test_a_cell_with_a_typo_is_not_taken_for_a_description(tmp_path, sparse_cells):
    table = sparse_cells.T.astype(object)
    table.iloc[3, 0] = "#DIV/0!"
    table.to_csv(tmp_path / "t.csv")
    with pytest.raises(ValueError, match="Row c0 has '#DIV/0!'"):
        opened(tmp_path / "t.csv", genes_by_cells=True)


@pytest.mark.parametrize("name", ["Total", "Gesamt", ""])
def test_a_row_of_totals_is_no_cell(tmp_path, sparse_cells, name):
    pd.concat([sparse_cells, sparse_cells.sum().to_frame(name).T]).to_csv(tmp_path / "t.csv")
    assert opened(tmp_path / "t.csv").index.tolist() == sparse_cells.index.tolist()


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("header", ["cell_id", "CellID", "Barcode"])
def test_numeric_ids_name_the_cells(tmp_path, sparse_cells, header, numbered):
    ids = [str(900 + 3 * i) for i in range(40)]
    sparse_cells.set_axis(ids).reset_index(names=header).to_csv(tmp_path / "t.csv", index=numbered)
    found = opened(tmp_path / "t.csv")
    assert (found.index.tolist(), found.columns.tolist()) == (ids, sparse_cells.columns.tolist())


@pytest.mark.parametrize("made", [lambda data: data, logged], ids=["counts", "logs"])
def test_columns_that_describe_cells_are_no_genes(made):
    data = made(toy_cells(100))
    table = data.to_df().rename(columns={"GENE7": "IDS"}).join(data.obs[LABELS])
    about = {
        "nCount_RNA": 500,
        "percent.mt": 0.3,
        "donor_id": 7,
        "x": -1.5,
        "pANN": 0.1,
        "reads": 9000,
    }
    with pytest.warns(UserWarning, match="'x', 'pANN', 'reads' are unlike the genes'"):
        model = cells.fit(table.assign(**about), LABELS, **QUICK)
    assert model.recipe.genes == [table.columns[:-2].tolist()]
    assert_same(
        model.annotate(table.assign(**about)), cells.fit(table, LABELS, **QUICK).annotate(table)
    )


@pytest.mark.parametrize("query_by_genes", [False, True])
def test_genes_of_a_table_either_way_round(tmp_path, monkeypatch, query, query_by_genes):
    monkeypatch.chdir(tmp_path)
    query.to_df().T.to_csv("reference.csv")
    query.obs.to_csv("sheet.csv")
    half = query[:, ::2].to_df()
    (half.T if query_by_genes else half).to_csv("query.csv")
    options = "--genes-by-cells --label-table sheet.csv --labels lineage --folds 2 --out m.npz"
    assert main(f"fit reference.csv --genes-of query.csv {options}".split()) == 0
    assert cells.load("m.npz").recipe.genes[0] == half.columns.tolist()
