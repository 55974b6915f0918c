"""`mrlr-cvx fit`, `annotate` and `explain`."""

import argparse
import math
from pathlib import Path
from typing import Any

from mrlr_cvx.cli.options import add_force


def _base(text: str) -> float:
    try:
        return math.e if text.lower() == "e" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither e nor a number such as 2") from None


def add_to(commands: Any) -> None:
    reading = argparse.ArgumentParser(add_help=False)
    group = reading.add_argument_group("reading")
    group.add_argument("--layer", help="take values from this layer")
    group.add_argument("--raw", action="store_true", help="take values from .raw")
    group.add_argument("--genes-by-cells", action="store_true", help="a table has a row a gene")
    group.add_argument("--genome", help="for 10x data with several")
    group.add_argument("--label-table", metavar="FILE", help="take label columns from this table")
    kinds = ["auto", "counts", "log", "as-is"]
    group.add_argument("--values", choices=kinds, default="auto", help="what the values are")
    group.add_argument("--log-base", type=_base, metavar="BASE", help="of log values: e, 2 or 10")
    formats = ".h5ad, zarr, 10x folder or .h5, .csv or .tsv"

    summary = "fit a model to labelled cells, or to any table"
    fit = commands.add_parser("fit", parents=[reading], help=summary, description=summary)
    fit.add_argument("references", nargs="+", metavar="REFERENCE", help=formats)
    fit.add_argument("--labels", nargs="+", required=True, metavar="COLUMN", help="coarse to fine")
    fit.add_argument("--out", required=True, metavar="MODEL", help="the .npz file to write")
    fit.add_argument("--hierarchy", metavar="JSON", help='more sets, like {"T": ["CD4", "CD8"]}')
    fit.add_argument("--donor", metavar="COLUMN", help="hold out whole groups of this column")
    fit.add_argument("--folds", type=int, default=5, help="default: 5")
    fit.add_argument(
        "--rule",
        choices=["fused", "min", "1se"],
        help="1se takes fewer genes (default: fused, or with --genes-of 1se)",
    )
    fit.add_argument("--max-genes", type=int, metavar="N", help="use at most this many: a panel")
    fit.add_argument("--reweight", type=int, metavar="ROUNDS", help="default: by held-out cells")
    fit.add_argument("--false-split-rate", type=float, metavar="RATE", help="default: 0.1")
    fit.add_argument(
        "--resamples", type=int, metavar="N", help="refits, for each claim's frequency"
    )
    fit.add_argument("--n-genes", type=int, help="genes to choose from (default: 600)")
    fit.add_argument("--screen", choices=["between", "variable"], help="how genes are ranked")
    fit.add_argument("--genes-of", metavar="QUERY", help="use only the genes of this file")
    fit.add_argument("--unlabelled", nargs="+", metavar="LABEL", help="labels that mean unknown")
    fit.add_argument("--classes", nargs="+", metavar="LABEL", help="types named like their set")
    fit.add_argument("--ignore", nargs="+", metavar="COLUMN", help="numbers that are no features")
    fit.add_argument("--target-sum", type=float, help="default: set from the median library")
    fit.add_argument("--min-genes", type=int, help="quality filter (default: 200)")
    fit.add_argument("--max-mito", type=float, help="quality filter, in percent (default: 5)")
    fit.add_argument("--jobs", type=int, default=-1, help="threads (default: all cores)")
    fit.add_argument("--seed", type=int, default=0, help="of the folds")
    add_force(fit)
    fit.set_defaults(run=_fit)

    summary = "label cells with a model"
    annotate = commands.add_parser("annotate", parents=[reading], help=summary, description=summary)
    annotate.add_argument("model", metavar="MODEL")
    annotate.add_argument("query", metavar="QUERY", help=formats)
    annotate.add_argument("--out", required=True, help="a .csv, .tsv or .h5ad file")
    annotate.add_argument("--threshold", type=float, help="probability for `label` (default: 0.7)")
    annotate.add_argument("--within", metavar="COLUMN", help="refine these known coarse labels")
    annotate.add_argument("--min-coverage", type=float, help="of the model's weight (default: 0.9)")
    annotate.add_argument(
        "--no-scale-check", dest="check_scale", action="store_false",
        help="accept cells that seem to be on another scale than the reference",
    )  # fmt: skip
    add_force(annotate)
    annotate.set_defaults(run=_annotate)

    summary = "show a model's genes by resolution, and write its report"
    explain = commands.add_parser("explain", help=summary, description=summary)
    explain.add_argument("model", metavar="MODEL")
    explain.add_argument(
        "--out", nargs="+", help=".html or .csv files (default: MODEL.report.html)"
    )
    explain.add_argument("--top", type=int, default=25, help="genes to print (default: 25)")
    explain.add_argument("--splits", metavar="FILE", help="a .csv with a row for each gene and set")
    explain.add_argument(
        "--raw", action="store_true", help="list every gene and split of the fit, untested"
    )
    add_force(explain)
    explain.set_defaults(run=_explain)


def _given(arguments: argparse.Namespace, names: str) -> dict[str, Any]:
    """The options that were given, so that the others keep their defaults from Python."""
    values = {name: getattr(arguments, name) for name in names.split()}
    return {name: value for name, value in values.items() if value is not None}


def _source(path: str, arguments: argparse.Namespace) -> Any:
    from mrlr_cvx.cells import Source

    return Source(path, **_given(arguments, "layer raw genes_by_cells genome label_table"))


def _fit(arguments: argparse.Namespace) -> None:
    from mrlr_cvx import cells
    from mrlr_cvx.cells.sources import files_of
    from mrlr_cvx.cells.storage import is_model
    from mrlr_cvx.files import check_destination

    if Path(arguments.out).suffix.lower() != ".npz":
        raise ValueError(f"The model's file name must end in .npz, and {arguments.out} does not.")
    if arguments.folds < 2:
        raise ValueError("--folds must be at least 2.")
    references = [_source(path, arguments) for path in arguments.references]
    query = arguments.genes_of and cells.Source(arguments.genes_of, genome=arguments.genome)
    inputs = [path for source in [*references, query] if source for path in files_of(source)]
    inputs += _given(arguments, "hierarchy").values()
    check_destination(arguments.out, is_model, inputs, arguments.force)
    options = "hierarchy donor rule n_genes screen values log_base unlabelled classes ignore"
    model = cells.fit(
        references,
        arguments.labels,
        genes_of=query,
        cv=arguments.folds,
        n_jobs=arguments.jobs,
        random_state=arguments.seed,
        **_given(arguments, f"{options} target_sum min_genes max_mito"),
        **_given(arguments, "max_genes reweight false_split_rate resamples"),
    )
    cells.save(model, arguments.out, force=arguments.force)
    print(f"{model}\nWrote {arguments.out}")


def _annotate(arguments: argparse.Namespace) -> None:
    from mrlr_cvx import cells

    options = _given(arguments, "threshold within values log_base min_coverage check_scale force")
    labels = cells.annotate(
        arguments.model, _source(arguments.query, arguments), arguments.out, **options
    )
    print(f"Values: {labels.attrs['values']}")
    counts = labels["label"].value_counts()
    print(counts[counts > 0].to_string(header=False))
    print(f"Wrote {len(labels):,} cells to {arguments.out}")


def _explain(arguments: argparse.Namespace) -> None:
    from mrlr_cvx import cells
    from mrlr_cvx.tables import readable

    out = arguments.out or [Path(arguments.model).with_suffix(".report.html")]
    genes = readable(cells.explain(arguments.model, *out, **_given(arguments, "splits raw force")))
    out = [*out, *_given(arguments, "splits").values()]
    shown = genes.head(arguments.top)[["strength", "resolution", "highest_in", "splits"]]
    print(shown.reset_index().to_string(index=False, float_format="%.2f", max_colwidth=40))
    print(f"{len(shown)} of {len(genes)} genes. Wrote {', '.join(map(str, out))}")
