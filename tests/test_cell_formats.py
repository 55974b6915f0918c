"""The same cells give the same labels, however they are written, and what a file says is heeded."""

import re

import anndata
import cell_formats
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from toy_cells import LABELS, N_GENES, QUICK, assert_same, renamed, toy_cells, with_values

from mrlr_cvx import cells

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(case is ignored|names are not unique|Writing zarr v2|autosharding)"
)

SYMBOLS = [["HLA-{}", "{}SK", "a_b{}", "GENE{}"][j % 4].format(j) for j in range(N_GENES)]
NAMINGS = {
    "symbols": SYMBOLS,
    "Ensembl": [f"ENSG{j:011}.{j % 7}" for j in range(N_GENES)],
    "Entrez": [str(1000 + 7 * j) for j in range(N_GENES)],
    "R": [re.sub(r"^(?=\d)", "X", name).replace("-", ".") for name in SYMBOLS],
    "Seurat": [name.replace("_", "-") for name in SYMBOLS],
    "mouse": [name.capitalize() for name in SYMBOLS],
}
FORMATS = [*cell_formats.WRITERS, *((name, by) for name in cell_formats.TABLES for by in (0, 1))]


@pytest.fixture(scope="module")
def named_model():
    data = toy_cells()
    data.var = data.var.assign(entrez_id=np.array(NAMINGS["Entrez"], int)).set_axis(SYMBOLS)
    return cells.fit(data, LABELS, **QUICK)


def on_scale(X, total, base):
    X = sparse.csr_matrix(X if total is None else X.multiply(total / X.sum(axis=1)), dtype=float)
    return X if base is None else X.log1p() / np.log(base)


@pytest.mark.parametrize("form", FORMATS, ids=str)
@settings(max_examples=settings().max_examples // 20)
@given(
    naming=st.sampled_from([*NAMINGS]),
    total=st.sampled_from([None, 1.0, 437.0, 1e4, 1e6]),
    base=st.sampled_from([None, np.e, 2.0, 10.0]),
    n_extra=st.sampled_from([0, 60]),
    seed=st.integers(0, 2**16),
)
def test_every_form_gives_the_same_labels(
    named_model, tmp_path_factory, form, naming, total, base, n_extra, seed
):
    plain, rng = renamed(toy_cells(15, seed=1), SYMBOLS), np.random.default_rng(seed)
    X = sparse.hstack([plain.X, sparse.csr_matrix(rng.poisson(3.0, (15, n_extra)))], format="csr")
    names = np.array([*NAMINGS[naming], *(str(10**6 + j) for j in range(n_extra))])
    order = rng.permutation(len(names))
    data = anndata.AnnData(
        on_scale(X[:, order], total, base), plain.obs[[]], pd.DataFrame(index=names[order].tolist())
    )
    folder = tmp_path_factory.mktemp("cells")
    if form in cell_formats.WRITERS:
        source = cell_formats.WRITERS[form](data, folder)
    else:
        source = cell_formats.table(data, folder, form[0], bool(form[1]))
    found = cells.annotate(named_model, source, folder / "labelled.h5ad")
    assert found.index.tolist() == plain.obs_names.tolist()
    assert_same(found, named_model.annotate(plain))
    with h5py.File(folder / "labelled.h5ad") as file:
        assert list(anndata.io.read_elem(file["obs"])["mrlr_label"]) == found["label"].tolist()


def test_chunks_change_nothing(model, query, tmp_path, monkeypatch):
    expected = model.annotate(query)
    monkeypatch.setattr("mrlr_cvx.cells.matrix._CHUNK_ROWS", 7)
    pd.testing.assert_frame_equal(model.annotate(cell_formats.h5ad(query, tmp_path)), expected)


def with_features(data, names, **columns):
    """The cells, and loud features of these names. A column has one value for each of the two."""
    loud = sparse.csr_matrix(np.random.default_rng(0).poisson(300, (len(data), len(names))))
    var = pd.DataFrame(index=[*data.var_names, *names])
    for name, pair in columns.items():
        var[name] = np.repeat(pair, [data.n_vars, len(names)])
    return anndata.AnnData(sparse.hstack([data.X, loud], "csr", "f4"), data.obs[[]], var)


@pytest.mark.parametrize("form", ["AnnData", "h5ad", "10x h5", "Cell Ranger 3"])
def test_antibodies_are_no_genes_but_stay_in_a_copy(model, query, tmp_path, form):
    kinds = ["Gene Expression", "Antibody Capture"]
    data = with_features(query, model.genes().index[:8], feature_types=kinds)
    found = cells.annotate(model, cell_formats.WRITERS[form](data, tmp_path), tmp_path / "o.h5ad")
    assert_same(found, model.annotate(query))
    assert anndata.read_h5ad(tmp_path / "o.h5ad").shape == data.shape


@pytest.mark.parametrize("form", ["h5ad", "10x h5", "Cell Ranger 3"])
def test_one_genome_of_two(model, query, tmp_path, form):
    human = renamed(query, "GRCh38_" + query.var_names)
    data = with_features(human, "mm10___" + query.var_names, genome=["GRCh38", "mm10"])
    path = cell_formats.WRITERS[form](data, tmp_path)
    assert_same(model.annotate(cells.Source(path, genome="GRCh38")), model.annotate(query))
    with pytest.raises(ValueError, match="Did you mean 'GRCh38'"):
        model.annotate(cells.Source(path, genome="grch37"))


def test_genes_that_cellxgene_filtered_are_missing_from_x_alone(model, query):
    is_filtered = query.var_names.isin(model.genes().index[:3])
    query.var["feature_is_filtered"] = is_filtered
    data = with_values(query, sparse.csr_matrix(query.X.multiply(~is_filtered)))
    data.raw = query
    assert set(model.missing_genes(data).index) == set(query.var_names[is_filtered])
    assert model.missing_genes(cells.Source(data, raw=True)).empty


@pytest.mark.parametrize("as_table", [False, True])
def test_nan_is_a_gene_that_the_cell_lacks(model, query, as_table):
    used = model.genes(raw=True).index
    lacking = [used[-1], *query.var_names[150:].difference(used)]
    table = with_values(query, query.X.toarray()).to_df()
    joined = pd.concat([table[:40].drop(columns=lacking), table[40:]])
    given = joined if as_table else anndata.AnnData(joined)
    with pytest.warns(UserWarning, match="lacks 1 of the model's genes .* in some cells"):
        found = model.annotate(given)
    with pytest.warns(UserWarning, match="lacks 1 of"):
        assert_same(found[:40], model.annotate(query[:40, query.var_names.drop(lacking)]))
    assert_same(found[40:], model.annotate(query[40:]))
    assert model.missing_genes(given).index.tolist() == lacking[:1]

    joined.loc["cell7", model.genes().index[:20]] = np.nan
    with pytest.raises(cells.LowCoverageError, match="'cell7' has NaN or blanks"):
        model.annotate(joined)


def test_nan_in_a_reference_drops_those_genes():
    data = toy_cells(100)
    table = with_values(data, data.X.toarray()).to_df().assign(type=data.obs["type"])
    table.iloc[:30, 200:240] = np.nan
    with pytest.warns(UserWarning, match="40 of 240 genes have no value"):
        assert len(cells.fit(table, "type", **QUICK).recipe.genes[0]) == 200
    with pytest.raises(ValueError, match="If that means zero, write 0"):
        cells.fit(table.replace(0, np.nan), "type")


def test_nullable_strings_can_be_written(model, query, tmp_path):
    query.obs["note"] = pd.array(["a", None] * 50, dtype="string")
    query.obs_names = query.obs_names.astype("string")
    cells.annotate(model, query, tmp_path / "out.h5ad")
    assert anndata.read_h5ad(tmp_path / "out.h5ad").obs["note"].isna().sum() == 50


def test_a_folder_of_several_samples(model, query, tmp_path):
    cell_formats.tenx_folder(query[:30], tmp_path, prefix="GSM1_")
    cell_formats.tenx_folder(query[30:], tmp_path, prefix="GSM2_")
    with pytest.raises(ValueError, match=r"2 matrices: 'GSM1_matrix\.mtx\.gz', 'GSM2_"):
        model.annotate(tmp_path)
    assert_same(model.annotate(tmp_path / "GSM2_matrix.mtx.gz"), model.annotate(query[30:]))
    (tmp_path / "GSM1_barcodes.tsv.gz").replace(tmp_path / "GSM2_barcodes.tsv.gz")
    with pytest.raises(ValueError, match=r"240 × 70, but .* 30 cells"):
        model.annotate(tmp_path / "GSM2_matrix.mtx.gz")


@pytest.mark.parametrize("form", ["h5ad", "h5ad by columns", "10x h5"])
@pytest.mark.parametrize(("part", "value"), [("indices", 2e9), ("indices", -1), ("indptr", 2e9)])
def test_a_damaged_sparse_matrix_is_named(model, query, tmp_path, form, part, value):
    path = cell_formats.WRITERS[form](query, tmp_path)
    with h5py.File(path, "r+") as file:
        file["matrix" if form == "10x h5" else "X"][part][5] = value
    with pytest.raises(ValueError, match="damaged"):
        model.annotate(path)
