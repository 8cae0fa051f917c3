"""Split a text file into cells."""

import collections
import csv
import os
import re
from collections.abc import Iterator

import numpy as np

from morgen.tables.comments import COMMENT
from morgen.tables.grid import CELL, ROW, Grid, packed
from morgen.tables.numbers import is_number

_SEPARATORS = "\t;,| "
_SAMPLE = 100  # lines, from all over the file, that vote for the separator
_LONGEST = 2000  # characters of each that are looked at


def read_text(path: str | os.PathLike[str], encoding: str) -> str:
    try:
        with open(path, encoding=encoding) as file:
            text = file.read()
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not text in {encoding.removesuffix('-sig')} ({error}). Name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16 (encoding=...)"
        ) from None
    return text if text.endswith("\n") else text + "\n"


def likely_separators(text: str) -> list[str]:
    """Those that the text holds, the likeliest first."""
    places = range(len(text) - 1, -1, -(len(text) // _SAMPLE + 1))
    starts = sorted({text.rfind("\n", 0, at) + 1 for at in places})
    lines = [text[at : at + _LONGEST].partition("\n")[0].strip(" ") for at in starts]
    lines = [
        line
        for line in lines
        if not line.startswith(COMMENT) and "= " not in line and ": " not in line
    ]
    rows = [line for line in lines if re.search(r'(^|[\t;,| ])"?[+−.-]*[0-9]', line)] or lines
    votes = collections.Counter[str]()
    for row in rows:
        mark = _separator_of(row)
        votes[mark] += 1 + _digits(row, mark)
    found = [mark for mark in _SEPARATORS if mark in text]
    return sorted(found, key=lambda mark: -votes[mark]) or ["\t"]


def _separator_of(row: str) -> str:
    """The one that leaves the most numbers whole."""
    found = [mark for mark in _SEPARATORS if mark in row]
    # Names and notes have spaces too, so these separate only where nothing else does.
    if found == [",", " "] and all(_is_intact(word) for word in row.split() if "," in word):
        return " "
    marks = [mark for mark in found if mark != " "] or found or ["\t"]
    return max(marks, key=lambda mark: _digits(row, mark))


def _digits(row: str, separator: str) -> int:
    cells = (cell.strip().strip('"') for cell in row.split(separator))
    return sum(len(cell) for cell in cells if _is_intact(cell))


def _is_intact(cell: str) -> bool:
    return is_number(cell) and not cell.startswith(",") and not cell.endswith(",")


def split(text: str, separator: str) -> Grid:
    if len(separator) != 1 or not separator.isascii() or separator in '"\n\r':
        raise ValueError(f"the separator must be one ASCII character, not {separator!r}")
    if separator == " ":
        text = _single_spaced(text)
    marks = bytes.maketrans(f"{separator}\n".encode(), CELL + ROW)
    data = text.encode().translate(marks)
    if '"' not in text:
        return Grid(data, separator)
    codes = np.frombuffer(ROW + data, np.uint8)
    quoted = codes[1:][codes[:-1] == ROW[0]] == ord('"')
    if _quotes_are_idle(data):
        return Grid(data.replace(b'"', b""), separator, quoted)
    start, stop = text.rfind("\n", 0, text.find('"')) + 1, text.find("\n", text.rfind('"'))
    above, below = (part.encode().translate(marks) for part in (text[:start], text[stop + 1 :]))
    middle = packed(_unquoted(text[start:stop].split("\n"), separator))
    return Grid(above + middle + below, separator, quoted)


def _single_spaced(text: str) -> str:
    codes = np.frombuffer(text.replace("\t", " ").encode(), np.uint8)
    kept = codes != ord(" ")
    kept[1:] |= kept[:-1] & (codes[:-1] != ord("\n"))  # the first space after a cell
    return str(codes[kept], "utf-8").replace(" \n", "\n")


def _quotes_are_idle(data: bytes) -> bool:
    """Whether each pair is around one whole cell. R quotes all text, and `csv` is slow."""
    marks = data.translate(None, bytes(set(range(256)) - set(b'"' + CELL + ROW)))
    pairs, ends = marks.count(b'""'), data.replace(ROW, CELL)
    whole = ends.count(CELL + b'"') + data.startswith(b'"') == pairs == ends.count(b'"' + CELL)
    return whole and marks.count(b'"') == 2 * pairs and b'"""' not in marks


def _unquoted(lines: list[str], separator: str) -> Iterator[list[str]]:
    """A row for each line. Where a cell runs over several lines, the later ones are empty."""
    done = 0
    while done < len(lines):
        start, rest = done, (lines[at] + "\n" for at in range(done, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield row
                done += 1
                while done < start + reader.line_num:
                    yield []
                    done += 1
        except csv.Error:  # a stray quote must not swallow the lines below it
            mark = re.escape(separator)
            cells = re.findall(f'( *"[^"]*" *|[^{mark}]*){mark}', lines[done] + separator)
            yield [re.sub(r'^ *"(.*)" *$', r"\1", cell) for cell in cells]
            done += 1
