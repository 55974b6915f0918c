"""Pieces of errors and warnings."""

import difflib
import inspect
import traceback
import warnings
from collections.abc import Hashable, Iterable
from contextvars import ContextVar
from itertools import takewhile

at_command_line = ContextVar("at_command_line", default=False)


def option(flag: str, in_python: str | None = None) -> str:
    """An option of the commands. A caller in Python is also told its spelling there."""
    if at_command_line.get():
        return flag
    return f"{flag} ({in_python or flag[2:].replace('-', '_') + '='} in Python)"


def listing(names: Iterable[Hashable], most: int = 8) -> str:
    shown = [repr(getattr(name, "item", lambda name=name: name)()) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(wrong: Hashable, options: Iterable[Hashable]) -> str:
    """The nearest option, or if none is near, the options."""
    by_text = {str(option).casefold(): option for option in options}
    nearest = difflib.get_close_matches(str(wrong).casefold(), by_text, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {listing([by_text[nearest[0]]])}?"
    return f"The choices are {listing(by_text.values())}." if by_text else "There are none."


def warn_about_convergence(message: str) -> None:
    """Warn at the first line outside this package."""
    from sklearn.exceptions import ConvergenceWarning  # Slow to import, and rarely needed.

    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda f: f.f_globals.get("__name__", "").startswith("mrlr_cvx."), frames)
    warnings.warn(message, ConvergenceWarning, stacklevel=1 + len(list(inside)))
