"""Cell type annotation: from a labelled reference to an annotated query and a table of genes."""

from typing import TYPE_CHECKING, Any

from mrlr_cvx.cells.coverage import LowCoverageError
from mrlr_cvx.cells.evaluation import Evaluation, evaluate
from mrlr_cvx.cells.model import CellModel
from mrlr_cvx.cells.report import explain
from mrlr_cvx.cells.sources import Source
from mrlr_cvx.cells.storage import load, save
from mrlr_cvx.cells.writing import annotate

if TYPE_CHECKING:
    from mrlr_cvx.cells.training import fit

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


def __getattr__(name: str) -> Any:
    """`fit` loads on first use, so that annotating waits for neither scikit-learn nor numba."""
    if name != "fit":
        raise AttributeError(f"module 'mrlr_cvx.cells' has no attribute {name!r}")
    from mrlr_cvx.cells.training import fit

    return fit


def __dir__() -> list[str]:
    return __all__
