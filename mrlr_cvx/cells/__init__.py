"""Cell type annotation: from a labelled reference to an annotated query and a table of genes."""

from mrlr_cvx.cells.coverage import LowCoverageError
from mrlr_cvx.cells.evaluation import Evaluation, evaluate
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.report import explain
from mrlr_cvx.cells.sources import Source
from mrlr_cvx.cells.storage import load, save
from mrlr_cvx.cells.training import fit
from mrlr_cvx.cells.writing import annotate

__all__ = [
    "CellModel",
    "Evaluation",
    "LowCoverageError",
    "Source",
    "annotate",
    "evaluate",
    "explain",
    "fit",
    "load",
    "save",
]
