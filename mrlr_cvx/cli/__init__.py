"""The `mrlr-cvx` command. Each subcommand imports what it needs when it runs."""

import argparse
import sys
import warnings
from collections.abc import Sequence

from mrlr_cvx import __version__
from mrlr_cvx.cli import demo

_COMMANDS = [demo]
_EXTRAS = {"anndata", "hypothesis", "jinja2", "matplotlib", "scanpy"}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="mrlr-cvx", description="Multiresolution multinomial regression."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.add_to(commands)
    arguments = parser.parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            return int(arguments.run(arguments) or 0)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        _say("error", f"This needs {error.name}. Install mrlr-cvx with its extra: '.[all]'.")
    except (ValueError, OSError) as error:
        _say("error", error)
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return 130
    return 2


def _say(kind: str, message: object) -> None:
    print(f"mrlr-cvx: {kind}: {' '.join(str(message).split())}", file=sys.stderr)
