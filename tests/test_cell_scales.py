"""A query reaches the reference's scale, or is refused."""

from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from toy_cells import (
    LABELS,
    QUICK,
    accuracy,
    assert_same,
    logged,
    poisson_cells,
    toy_cells,
    with_values,
)

from mrlr_cvx import cells
from mrlr_cvx.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:The query lacks")
RNG = np.random.default_rng(0)
# Rates that span orders of magnitude, as real ones do. One gene is half of each t0 cell.
MEANS = RNG.lognormal(-1, 1.5, 600) * RNG.lognormal(0, 0.35, (3, 600))
MEANS[0, 0] = MEANS[0].sum()


def tissue(n_cells, seed, depth=1.0):
    return poisson_cells(depth * MEANS, np.arange(n_cells) % 3, seed)


def smooth(data):
    """Estimated counts, which have no steps."""
    noise = np.random.default_rng(0).lognormal(0, 0.2, data.shape)
    return with_values(data, sparse.csr_matrix(data.X.multiply(noise)))


@pytest.fixture(scope="module")
def annotator():
    return cells.fit(tissue(150, 0), "type", **QUICK)


def test_after_genes_of_the_other_genes_do_not_matter():
    data = tissue(150, 0)
    model = cells.fit(data, "type", genes_of=data[:, 1:300], **QUICK)
    assert_same(model.annotate(data[:, 1:300]), model.annotate(data))


def test_a_library_is_completed_by_its_own_class(annotator):
    whole = tissue(60, 1)
    found, expected = (annotator.annotate(q, min_coverage=0) for q in (whole[:, 1:], whole))
    assert found["label"].tolist() == expected["label"].tolist()
    plots = [annotator.plot_expression(q, "g5", "type") for q in (whole[:, 1:], whole)]
    means = [[line.get_ydata()[0] for line in ax.lines] for ax in plots]
    assert means[0] == pytest.approx(means[1], rel=0.1)


@pytest.mark.parametrize("base", [np.e, 2, 10])
def test_logs_of_some_genes_and_any_total(model, query, base):
    some = query.var_names[:200].union(model.genes(raw=True).index)
    logs = with_values(query, logged(query, 3000).X / np.log(base))[:, some]
    for stated in ({}, {"values": "log"}, {"log_base": base}):
        assert_same(model.annotate(logs, **stated), model.annotate(query[:, some]))


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_rounded_logs(annotator, decimals):
    query = tissue(60, 1)
    found = annotator.annotate(with_values(query, logged(query).X.toarray().round(decimals)))
    assert found.attrs["values"].startswith("natural logs")
    assert accuracy(found, query) == 1


def test_the_base_of_logs_that_show_none(annotator):
    query = smooth(tissue(60, 1))
    logs = with_values(query, logged(query).X / np.log(2))[:, 1::2].copy()
    expected = annotator.annotate(query[:, 1::2], min_coverage=0)
    assert "base 2 (nearest" in annotator.annotate(logs, min_coverage=0).attrs["values"]
    logs.X, logs.uns["log1p"] = logs.X / np.log2(5), {"base": 5}
    found = annotator.annotate(logs, min_coverage=0)
    assert found.attrs["values"] == "logs to base 5 (as the file says)"
    assert_same(found, expected)


@pytest.mark.parametrize("base", [np.e, 2])
def test_a_reference_of_logs_takes_counts(query, base):
    data = with_values(toy_cells(), logged(toy_cells()).X / np.log(base))
    model = cells.fit(data[:, :100], LABELS, **QUICK)
    assert_same(model.annotate(logged(query, 5000)), model.annotate(query))
    assert accuracy(model.annotate(query), query) > 0.9


def per_gene(data):
    X = logged(data).X.toarray()
    return X / np.maximum(X.std(axis=0), 0.01)


def mixed(rows):
    def values(data):
        X = data.X.toarray()
        X[rows] = logged(data).X.toarray()[rows]
        return X

    return values


WRONG = {
    "logged twice": lambda data: logged(logged(data)).X,
    "log of logs": lambda data: logged(data).X.log1p(),
    "over each gene's sd": per_gene,
    "genes out of order": lambda data: logged(data).X[:, ::-1],
    "a pseudocount inside the log": lambda data: np.log2(100 * (data.X.toarray() + 0.5)),
    "a block of logs": mixed(slice(70, 95)),
    "logs among counts": mixed(slice(None, None, 4)),
    "counts among logs": mixed(slice(25, None)),
}


@pytest.mark.parametrize("values", ["auto", "log", "counts"])
@pytest.mark.parametrize("made", [lambda data: data, smooth], ids=["counts", "estimates"])
@pytest.mark.parametrize("fault", WRONG)
def test_another_scale_is_refused(annotator, fault, made, values):
    data = made(tissue(300, 1))
    with pytest.raises(ValueError, match=r"The values, from .* Give counts or their logs"):
        annotator.annotate(with_values(data, WRONG[fault](data)), values=values)


def test_a_nearly_empty_droplet_is_unassigned(annotator):
    labels = annotator.annotate(tissue(30, 1, depth=0.003))
    assert set(labels["label"]) == {"Unassigned"}


def test_square_roots_are_not_taken_for_logs(annotator):
    data = tissue(60, 1)
    with pytest.raises(ValueError, match="look transformed"):
        annotator.annotate(with_values(data, data.X.sqrt()))


def test_logs_of_millions_of_reads(annotator):
    reads = tissue(60, 1, depth=5000)
    assert_same(annotator.annotate(with_values(reads, reads.X.log1p())), annotator.annotate(reads))


def test_a_wrong_statement_is_refused_unless_the_check_is_off(annotator):
    logs = logged(tissue(60, 1))
    for stated in ({"log_base": 2}, {"values": "counts"}):
        with pytest.raises(ValueError, match=r"do not step .* 100% of the cells, such as 'c0'"):
            annotator.annotate(logs, **stated)
        assert len(annotator.annotate(logs, check_scale=False, **stated)) == 60
    with pytest.raises(ValueError, match="too large for natural logs"):
        annotator.annotate(tissue(60, 1), values="as-is")


def test_a_reference_on_two_scales_is_refused():
    data = tissue(150, 0)
    with pytest.raises(ValueError, match="such as 'c100'"):
        cells.fit(with_values(data, mixed(slice(100, None))(data)), "type")


@pytest.mark.parametrize("depth", [0.05, 1, 300])
@pytest.mark.parametrize("made", [lambda data: data, smooth], ids=["counts", "estimates"])
def test_a_batch_effect_and_a_new_type_pass(annotator, depth, made):
    rng = np.random.default_rng(1)
    means = np.vstack([MEANS, MEANS[1] * rng.lognormal(0, 1, 600)]) * rng.lognormal(0, 0.5, 600)
    query = made(poisson_cells(depth * means, np.arange(120) // 30))
    assert_same(annotator.annotate(logged(query)), annotator.annotate(query))


def test_a_query_is_asked_for_no_more_than_the_reference_shows():
    def detections(seed):
        data = tissue(150, seed)
        data.X.data = np.random.default_rng(seed).uniform(0.9, 1.1, data.X.nnz)
        return data

    model = cells.fit(detections(0), "type", **QUICK)
    assert accuracy(model.annotate(detections(1)), detections(1)) > 0.7


def test_a_small_panel_is_counts_in_a_table_too():
    data = tissue(150, 0)[:, :80]
    shallow = tissue(60, 1, depth=0.3)[:, :80]
    from_table = cells.fit(data.to_df().join(data.obs), "type", **QUICK)
    expected = cells.fit(data, "type", **QUICK).annotate(shallow)
    assert_same(from_table.annotate(shallow.to_df()), expected)


def test_grades_are_not_counts_and_keep_their_level():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    table = pd.DataFrame(rng.binomial(6, 0.4 + 0.1 * y[:, None], (200, 40))).add_prefix("q")
    model = cells.fit(table.assign(type=y), "type", **QUICK)
    assert model.recipe.kind == "as-is"
    with pytest.raises(ValueError, match=r"0\.3 times the reference's"):
        model.annotate(table * 0.3)


def test_the_commands_say_what_the_values_were(tmp_path, monkeypatch, capsys, query):
    monkeypatch.chdir(tmp_path)
    with_values(query, logged(query).X / np.log(2)).write_h5ad("cells.h5ad")
    assert main(["fit", "cells.h5ad", "--labels", "lineage", "--folds", "2", "--out", "m.npz"]) == 0
    assert "logs to base 2 (the cells add up to one total), made linear" in capsys.readouterr().out
    assert main(["annotate", "m.npz", "cells.h5ad", "--log-base", "2", "--out", "l.csv"]) == 0
    assert "Values: logs to base 2 (as stated)" in capsys.readouterr().out


@pytest.fixture
def format_1():
    return cells.load(Path(__file__).parent / "models" / "version1.npz")


def with_totals(data, totals):
    return anndata.AnnData(data.X, data.obs.assign(total_counts=totals), data.var)


def test_format_1_is_right_or_refuses(format_1, query):
    format_1 = replace(format_1, recipe=replace(format_1.recipe, whole_library=True))
    totals, expected = np.ravel(query.X.sum(axis=1)), format_1.annotate(query)
    assert_same(format_1.annotate(with_totals(query, 5 * totals)), expected)
    some = format_1.genes().index
    assert_same(format_1.annotate(with_totals(query, totals)[:, some]), expected)
    assert_same(format_1.annotate(logged(query)[:, some]), expected)
    for cut in (query, with_totals(query, 5 * totals), logged(query, 3000)):
        with pytest.raises(ValueError, match="format 1 cannot work them out"):
            format_1.annotate(cut[:, some])
    with pytest.raises(ValueError, match="look transformed"):
        format_1.annotate(logged(logged(query)))
