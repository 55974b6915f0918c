"""Pieces of error messages."""

import difflib
from collections.abc import Hashable, Iterable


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
