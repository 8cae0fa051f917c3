"""Tell a row that is commented out from one whose label starts with a comment sign."""

import enum
import re

COMMENT = ("#", "%", "//", "```")
_SIGNS = "".join(COMMENT)
_NUMBER = "0"  # the likeness of all numbers and dates


class Role(enum.IntEnum):
    ROW = 0
    COMMENT = 1
    DOUBTFUL = 2


def likeness(cell: str) -> str:
    """What `S1` and `S12` have in common, or any two numbers."""
    return _NUMBER if re.match(r"[+−.,-]*[0-9]", cell) else re.sub("[0-9]+", "0", cell)


def role(cell: str, others: set[str], like_a_row: bool, most: bool) -> Role:
    """Of a row of several cells, whose first is `cell`.

    `others` are the likenesses of the first cells of the rows around it that have no sign. They
    are empty if it has no numbers. With `most`, the rows with a sign outnumber those.
    """
    spaced = not cell.split()[0].strip(_SIGNS)
    if not others:
        return Role.COMMENT if spaced else Role.ROW
    if most and re.fullmatch("# ?[0-9]+", cell):
        return Role.ROW
    if others == {_NUMBER} or likeness(cell.lstrip(_SIGNS).strip(' "')) in others:
        return Role.COMMENT
    if most and not spaced:
        return Role.ROW
    if not like_a_row or (spaced and not cell.startswith("% ")):  # `% control` is a usual label
        return Role.COMMENT
    return Role.ROW if re.match("#[0-9]", cell) else Role.DOUBTFUL
