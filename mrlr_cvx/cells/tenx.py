"""10x Genomics matrices: a folder of three files, or one .h5."""

import re
from pathlib import Path

import anndata
import h5py
import pandas as pd
import scipy.io
from scipy import sparse

from mrlr_cvx.cells.matrix import reading
from mrlr_cvx.cells.names import count_rows
from mrlr_cvx.inputs import check_sparse
from mrlr_cvx.messages import listing, option
from mrlr_cvx.tables import read_lines

_GENE_COLUMNS = ["gene_ids", "gene_symbols", "feature_types"]


def is_matrix(path: Path) -> bool:
    return ".mtx" in map(str.lower, path.suffixes[-2:]) and not path.name.startswith(".")


def files_of(path: Path) -> tuple[Path, Path, Path]:
    """The matrix, barcodes and genes of a folder, or of the matrix that `path` is."""
    matrix = path if path.is_file() else _only_matrix(path)
    # GEO puts a sample's name before each file's.
    prefix = re.sub(r"(matrix|counts?)?\.mtx(\.\w+)?$", "", matrix.name, flags=re.IGNORECASE)

    def beside(role: str) -> Path:
        pattern = re.compile(rf"(?!\.)(.*)({role})\.(tsv|txt|csv)(\.\w+)?", re.IGNORECASE)
        found = [file for file in sorted(matrix.parent.iterdir()) if pattern.fullmatch(file.name)]
        own = [file for file in found if pattern.sub(r"\1", file.name) == prefix]
        if not own and len(found) != 1:
            raise ValueError(
                f"{matrix} needs a file named {prefix}{role.split('|')[0]}.tsv beside it, which "
                "may be compressed."
            )
        return (own or found)[0]

    return matrix, beside("barcodes|cells"), beside("features|genes")


def _only_matrix(folder: Path) -> Path:
    for depth in ("*", "*/*", "*/*/*"):
        if found := sorted(filter(is_matrix, folder.glob(depth))):
            break
    # STARsolo writes further matrices beside its main one, and a copy may have been unpacked.
    main = [file for file in found if "matrix.mtx" in file.name.lower()] or found
    main = [file for file in main if file.with_suffix("") not in main]
    if len(main) != 1:
        names = listing(str(file.relative_to(folder)) for file in main)
        advice = f"{len(main)} matrices: {names}. Give one of them." if main else "no matrix.mtx."
        raise ValueError(f"The folder {folder} has {advice}")
    return main[0]


def _names(path: Path, counts: tuple[int, ...]) -> pd.DataFrame:
    """R and pandas may add quotes, a header, and row numbers."""
    lines = pd.Series([line for line in read_lines(path) if line.strip()], dtype=object)
    if len(lines) not in counts and len(lines) - 1 in counts:
        lines = lines[1:]
    names = lines.str.replace(r'" "|,', "\t", regex=True).str.split("\t", expand=True).fillna("")
    names = names.apply(lambda column: column.str.strip(' "'))
    is_numbered = names.shape[1] > 1 and count_rows(pd.Index(names[0]))
    return names.iloc[:, int(is_numbered) :]


def read_folder(path: Path) -> anndata.AnnData:
    matrix, *lists = files_of(path)
    with reading(matrix):
        X = scipy.io.mmread(matrix)
    barcodes, genes = (_names(file, X.shape) for file in lists)
    if X.shape not in ((len(genes), len(barcodes)), (len(barcodes), len(genes))):
        raise ValueError(
            f"{matrix} is {X.shape[0]:,} × {X.shape[1]:,}, but {lists[1].name} names "
            f"{len(genes):,} genes and {lists[0].name} {len(barcodes):,} cells."
        )
    var = genes.iloc[:, :3].set_axis(_GENE_COLUMNS[: genes.shape[1]], axis=1)
    var = var.set_index(var.columns[:2][-1]).rename_axis(None)
    obs = pd.DataFrame(index=list(barcodes.iloc[:, 0]))
    with reading(matrix):
        X = X.T if X.shape == (len(var), len(obs)) else X
        return anndata.AnnData(sparse.csr_matrix(X), obs, var)


def read_h5(path: Path, genome: str | None) -> anndata.AnnData:
    """Every feature, unless the file is of Cell Ranger 2, which has a matrix for each genome."""
    import scanpy  # Slow to import.

    with reading(path):
        with h5py.File(path) as file:
            genomes = [] if "matrix" in file else list(file)
        if len(genomes) > 1 and genome not in genomes:
            flag = option("--genome", "Source(genome=)")
            raise ValueError(f"it has the genomes {listing(genomes)}. Choose one with {flag}.")
        data = scanpy.read_10x_h5(path, genome=genome if genomes else None, gex_only=False)
        check_sparse(data.X)
    if genomes:
        data.var["genome"] = genome or genomes[0]
    return data
