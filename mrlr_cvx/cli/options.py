"""Options that several commands share."""

import argparse


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace a file that is not an earlier output"
    )
