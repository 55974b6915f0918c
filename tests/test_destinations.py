"""No command replaces an input, or a file that is not its own earlier output."""

import sys
from pathlib import Path

import anndata
import cell_formats
import numpy as np
import pandas as pd
import pytest

from mrlr_cvx import cells
from mrlr_cvx.cli import main
from mrlr_cvx.files import write_text

FIT = "fit cells.h5ad --labels lineage --folds 2 --out"
STUDY = "study multiresolution --quick --replicates 1 --sets nested --methods Group --jobs 1 --out"
COMMANDS = {
    "m.npz": f"{FIT} m.npz",
    "l.csv": "annotate model.npz cells.h5ad --out l.csv",
    "l.tsv.gz": "annotate model.npz cells.h5ad --out l.tsv.gz",
    "l.h5ad": "annotate model.npz cells.h5ad --out l.h5ad",
    "r.html": "explain model.npz --out r.html",
    "g.csv": "explain model.npz --out g.csv",
    "p.json": "check write p.json --count 1 --tasks prox",
    "rows.csv": "mixture lines.csv --response y --components 1 --out .",
    "results.csv": f"{STUDY} .",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, model, query):
    monkeypatch.chdir(tmp_path)
    query.write_h5ad("cells.h5ad")
    cells.save(model, "model.npz")
    pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["x", "y"]).to_csv(
        "lines.csv"
    )
    return tmp_path


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(command, message, capsys):
    before = contents()
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize("name", COMMANDS)
def test_only_an_earlier_output_is_replaced_unless_forced(name, capsys):
    Path(name).write_text("cell,gene,row\nmine,1,2\n")
    assert_refused(COMMANDS[name], "is not an earlier output", capsys)
    assert main([*COMMANDS[name].split(), "--force"]) == 0
    assert b"mine,1,2" not in Path(name).read_bytes()
    assert main(COMMANDS[name].split()) == 0


def test_an_output_of_another_kind_or_that_was_worked_on_is_kept(model, capsys):
    assert_refused("check write model.npz", "--force", capsys)
    cells.annotate(model, "cells.h5ad", "l.csv")
    assert_refused("explain model.npz --out l.csv", "--force", capsys)
    pd.read_csv("l.csv").assign(checked=range(100)).to_csv("l.csv", index=False)
    assert_refused(COMMANDS["l.csv"], "--force", capsys)
    cells.annotate(model, "cells.h5ad", "l.h5ad")
    anndata.read_h5ad("l.h5ad").write_h5ad("l.h5ad")
    assert_refused(COMMANDS["l.h5ad"], "--force", capsys)
    with pytest.raises(ValueError, match="force=True"):
        cells.save(model, "cells.h5ad")


@pytest.mark.filterwarnings("ignore:.*(Writing zarr v2|autosharding)")
@pytest.mark.parametrize(
    "arguments",
    [
        ". --out barcodes.tsv",
        "matrix.mtx --out features.tsv",
        "cells.zarr --out cells.zarr/obs/labels.csv",
        "cells.h5ad --out link.h5ad",
        "cells.h5ad --label-table lines.csv --out ./lines.csv",
    ],
)
def test_not_even_force_replaces_a_part_of_an_input(arguments, query, folder, capsys):
    cell_formats.tenx_folder(query, folder, end="")
    cell_formats.zarr(query, folder)
    Path("link.h5ad").hardlink_to("cells.h5ad")
    assert_refused(f"annotate model.npz {arguments} --force", "is an input", capsys)
    assert main(["annotate", "model.npz", ".", "--out", "labels.csv"]) == 0


def test_a_place_that_cannot_be_written_is_found_before_the_fit(monkeypatch, capsys):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("tempfile.mkdtemp", refuse)  # Modes do not stop root.
    monkeypatch.setattr("mrlr_cvx.cells.fit", None)
    assert_refused(f"{FIT} m.npz", "Cannot write m.npz: Permission denied", capsys)


def test_a_study_asks_for_matplotlib_before_it_runs(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert_refused(f"{STUDY} study", "needs matplotlib", capsys)


def test_line_ends_are_written_as_they_are():
    write_text("t.csv", "a\r\nb\n")
    assert Path("t.csv").read_bytes() == b"a\r\nb\n"
