"""Options that several commands share."""

import argparse
from typing import Any


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace a file that is not an earlier output"
    )


def given(arguments: argparse.Namespace, names: str) -> dict[str, Any]:
    """The options that were given, so that the others keep their defaults from Python."""
    values = {name: getattr(arguments, name) for name in names.split()}
    return {name: value for name, value in values.items() if value is not None}
