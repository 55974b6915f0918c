"""The `mrlr-cvx` command. Each subcommand imports what it needs when it runs."""

import argparse
import atexit
import gc
import io
import signal
import sys
import warnings
from collections.abc import Sequence

from mrlr_cvx import __version__
from mrlr_cvx.cli import cells, check, demo, explain, mixture, study
from mrlr_cvx.messages import at_command_line

_COMMANDS = [demo, cells, explain, mixture, check, study]
_EXTRAS = {
    "anndata",
    "cellxgene_ontology_guide",
    "h5py",
    "hypothesis",
    "matplotlib",
    "scanpy",
    "zarr",
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="mrlr-cvx", description="Multiresolution regression and effects-nested mixtures."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.add_to(commands)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show every name.
        sys.stdout.reconfigure(errors="replace")
    if argv is None:  # The process ends with the command, and half a second sooner this way.
        atexit.register(gc.freeze)
    arguments = parser.parse_args(argv)
    # Stopping as for Ctrl-C lets temporary files be removed.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    outside = at_command_line.set(True)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            return int(arguments.run(arguments) or 0)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        _say("error", f"This needs {error.name}. Install mrlr-cvx with its extra: '.[all]'.")
    except (ValueError, OSError, MemoryError, RuntimeError) as error:
        _say("error", error)
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return 130
    finally:
        at_command_line.reset(outside)
        signal.signal(signal.SIGTERM, before)
    return 2


def _say(kind: str, message: object) -> None:
    print(f"mrlr-cvx: {kind}: {' '.join(str(message).split())}", file=sys.stderr)
