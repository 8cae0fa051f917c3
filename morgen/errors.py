"""The error for a bad declaration, and the limits on a declaration's size."""

import difflib
from collections.abc import Iterable

MAX_TEXT = 200_000  # characters in one formula argument
MAX_NESTING = 60  # brackets, calls and powers inside each other
MAX_DEPTH = 130  # operations inside each other, within one formula
MAX_OUTPUTS = 200  # declared one by one; the Jacobian has a part for each, by each parameter
MAX_NODES = 20_000  # operations in the declared graph
MAX_FACTORS = 64  # factors in one product, whose gradient grows with their square
MAX_RANK = 8  # indices on one value
MAX_ELEMENTS = 100_000_000  # elements that `sizes` may ask of one array


class DeclarationError(ValueError):
    """A declaration that morgen cannot turn into a module."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
