"""`mrlr-cvx fit`, `annotate` and `evaluate`."""

import argparse
import math
from pathlib import Path
from typing import Any

from mrlr_cvx.cli.options import add_force, given

_LABELLING = "threshold max_novelty within vote values log_base min_coverage check_scale"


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
    group.add_argument("--orthologues", metavar="FILE", help="for a query of another species")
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
    fit.add_argument("--ontology", metavar="COLUMN", help="take sets from Cell Ontology ids")
    fit.add_argument("--learn-hierarchy", metavar="JSON", help="learn sets, and write them here")
    fit.add_argument("--donor", metavar="COLUMN", help="hold out whole groups of this column")
    fit.add_argument(
        "--folds", type=int, help="default: 5, of which a large reference needs only some"
    )
    fit.add_argument(
        "--rule",
        choices=["fused", "min", "1se"],
        help="1se takes fewer genes (default: fused)",
    )
    fit.add_argument("--max-genes", type=int, metavar="N", help="use at most this many: a panel")
    fit.add_argument("--reweight", type=int, metavar="ROUNDS", help="default: by held-out cells")
    fit.add_argument("--false-split-rate", type=float, metavar="RATE", help="default: 0.1")
    fit.add_argument(
        "--resamples", type=int, metavar="N", help="refits, for each claim's frequency"
    )
    fit.add_argument("--n-genes", type=int, help="genes to choose from (default: 600)")
    fit.add_argument("--screen", choices=["between", "variable"], help="how genes are ranked")
    fit.add_argument(
        "--genes-of",
        action="append",
        metavar="FILE",
        help="use only the genes of this query or list",
    )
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

    labelling = argparse.ArgumentParser(add_help=False, parents=[reading])
    labelling.add_argument("model", metavar="MODEL")
    labelling.add_argument("query", metavar="QUERY", help=formats)
    labelling.add_argument("--threshold", type=float, help="probability for `label` (default: 0.7)")
    labelling.add_argument("--max-novelty", type=float, help="for a known class (default: 1)")
    labelling.add_argument("--within", metavar="COLUMN", help="refine these known coarse labels")
    labelling.add_argument("--vote", metavar="COLUMN", help="of clusters, or the word neighbours")
    labelling.add_argument("--min-coverage", type=float, help="a share of the model's weight")
    labelling.add_argument(
        "--no-scale-check", dest="check_scale", action="store_false",
        help="accept cells that seem to be on another scale than the reference",
    )  # fmt: skip

    summary = "label cells with a model"
    annotate = commands.add_parser(
        "annotate", parents=[labelling], help=summary, description=summary
    )
    annotate.add_argument("--out", required=True, help="a .csv, .tsv or .h5ad file")
    annotate.add_argument("--probabilities", action="store_true", help="add those of every class")
    add_force(annotate)
    annotate.set_defaults(run=_annotate)

    summary = "score a model on cells that have labels"
    evaluate = commands.add_parser(
        "evaluate", parents=[labelling], help=summary, description=summary
    )
    evaluate.add_argument("--labels", required=True, metavar="COLUMN", help="the true labels")
    evaluate.add_argument("--map", metavar="FILE", help="from those to the model's: .json or .csv")
    evaluate.set_defaults(run=_evaluate)


def _source(path: str, arguments: argparse.Namespace, more: str = "") -> Any:
    from mrlr_cvx.cells import Source

    return Source(path, **given(arguments, f"layer raw genes_by_cells genome label_table {more}"))


def _fit(arguments: argparse.Namespace) -> None:
    from mrlr_cvx import cells
    from mrlr_cvx.cells.grouping import is_replaceable, write_sets
    from mrlr_cvx.cells.sources import files_of
    from mrlr_cvx.cells.storage import is_model
    from mrlr_cvx.files import check_destination

    if Path(arguments.out).suffix.lower() != ".npz":
        raise ValueError(f"The model's file name must end in .npz, and {arguments.out} does not.")
    if arguments.folds is not None and arguments.folds < 2:
        raise ValueError("--folds must be at least 2.")
    references = [_source(path, arguments) for path in arguments.references]
    if arguments.orthologues and not arguments.genes_of:
        raise ValueError("--orthologues is for a query. Here it needs --genes-of.")
    queries = [
        cells.Source(path, **given(arguments, "genome orthologues"))
        for path in arguments.genes_of or ()
    ]
    inputs = [path for source in [*references, *queries] for path in files_of(source)]
    inputs += given(arguments, "hierarchy").values()
    check_destination(arguments.out, is_model, inputs, arguments.force)
    if sets_file := arguments.learn_hierarchy:
        if Path(sets_file).suffix.lower() != ".json":
            raise ValueError(f"--learn-hierarchy names a .json file to write, not {sets_file}.")
        check_destination(sets_file, is_replaceable, inputs, arguments.force)
    options = "hierarchy donor rule n_genes screen values log_base unlabelled classes ignore"
    model = cells.fit(
        references,
        arguments.labels,
        genes_of=queries or None,
        learn_hierarchy=bool(sets_file),
        cv=arguments.folds or "auto",
        n_jobs=arguments.jobs,
        random_state=arguments.seed,
        **given(arguments, f"{options} target_sum min_genes max_mito"),
        **given(arguments, "ontology max_genes reweight false_split_rate resamples"),
    )
    cells.save(model, arguments.out, force=arguments.force)
    if sets_file or arguments.ontology:
        print(model.fit.hierarchy)
    print(f"{model}\nWrote {arguments.out}")
    if sets_file:
        write_sets(model.fit.hierarchy, sets_file)
        print(f"Wrote {sets_file}. To use it as you have edited it, fit with --hierarchy.")


def _annotate(arguments: argparse.Namespace) -> None:
    from mrlr_cvx import cells

    query = _source(arguments.query, arguments, "orthologues")
    options = given(arguments, f"{_LABELLING} probabilities force")
    labels = cells.annotate(arguments.model, query, arguments.out, **options)
    print(f"Values: {labels.attrs['values']}")
    if labels.attrs["foreignness"] > 0.5:
        print("The cells differ from the reference's, as another study's do. That is allowed for.")
    if (accuracy := labels.attrs["expected_accuracy"]) is not None:
        print(f"Expected accuracy of fine_label, for cells of known types: {accuracy:.0%}")
    counts = labels["label"].value_counts()
    print(counts[counts > 0].to_string(header=False))
    print(f"Wrote {len(labels):,} cells to {arguments.out}")


def _evaluate(arguments: argparse.Namespace) -> None:
    from mrlr_cvx import cells

    query, options = (
        _source(arguments.query, arguments, "orthologues"),
        given(arguments, _LABELLING),
    )
    print(cells.evaluate(arguments.model, query, arguments.labels, arguments.map, **options))
