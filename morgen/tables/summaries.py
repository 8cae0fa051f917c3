"""Find a row of totals or means, which has the shape of data.

Its label may give it away, or its arithmetic. A true row can equal a sum or a mean too, so that
counts only if the row also stands out, or if chance cannot explain it.
"""

import collections
import decimal
import re

import numpy as np

from morgen.runtime.aliases import Array
from morgen.tables.comments import likeness
from morgen.tables.grid import Cells, Grid
from morgen.tables.numbers import floats, forms, is_missing, is_number, proven_mark

_SUMMARY = re.compile(
    r"(?i)(grand |sub-?)?"
    r"(totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|std?\.? ?dev)\W*"
)
_LONGEST = 8  # rows of a summary
_SAMPLE = 1000  # rows at each end of a long table, which show whether all must be added up
_MARKS = 20  # rows that show a column's decimal mark
_ROUNDING = 0.01  # of a column's range: the most that a summary is taken to be rounded by
_TOWERING = 4  # a sum over the largest term, multiplied over the columns. 1, 2, 3, 6 twice gives 4
_FINE = 0.025  # of the scatter: a last digit that chance hits once in a hundred times
_FEW = 3  # rows of round numbers, whose sum or mean is often the next one, as in 0, 1, 2, 3


def summary(grid: Grid, rows: Array, width: int) -> tuple[int, str] | None:
    """A row that may sum up the others, and why."""
    return _marked(grid, rows) or _calculated(grid, rows, width)


def _marked(grid: Grid, rows: Array) -> tuple[int, str] | None:
    numbered = grid.numeric[grid.firsts[rows]]
    for at in range(1, len(rows))[-_LONGEST:]:
        # Any word will do, where it ends a column of numbers.
        ends = bool(at > 1 and not numbered[at:].any() and numbered[:at].all())
        ends = ends and all(map(is_number, grid.column(rows[:at][-_LONGEST:], 0).texts()))
        for column, cell in enumerate(grid.row(rows[at])):
            any_word = ends and not column and cell[:1].isalpha() and not is_missing(cell)
            marked = any_word or _SUMMARY.fullmatch(cell)
            if marked and grid.column(rows, column).texts().count(cell) == 1:
                return rows[at], f"is marked {cell!r:.40}"
    return None


def _calculated(grid: Grid, rows: Array, width: int) -> tuple[int, str] | None:
    ends = rows if len(rows) <= 2 * _SAMPLE else np.r_[rows[:_SAMPLE], rows[-_SAMPLE:]]
    columns = grid.columns(ends, width)
    values = _values(columns)
    odd = _odd(columns, values, grid.filled[ends[1:] - 1] == 0)
    if len(ends) < len(rows):
        usual = abs(np.nan_to_num(values[1:-_LONGEST])).max(axis=0)
        towers = (abs(values) > 2 * usual).any()
        if not towers and not odd[0] and not odd[-_LONGEST:].any():
            return None
        columns = grid.columns(rows, width)
        values, odd = _values(columns), np.insert(odd, _SAMPLE, [False] * (len(rows) - len(ends)))
    last, terms = len(rows) - 1, np.nan_to_num(values)
    is_subtotal = abs(2 * terms - terms.cumsum(axis=0)) < _ROUNDING * abs(terms)
    subtotals = np.flatnonzero(2 * is_subtotal.sum(axis=1) > np.isfinite(values).sum(axis=1))
    for at in sorted({0, *range(len(rows))[-_LONGEST:], *subtotals[:_LONGEST].tolist()}):
        others = values[:at] if at else values[1:]
        if len(others) < 2 or not (odd[at] or at in (0, last) or at in subtotals):
            continue
        towering, exact, unlikely = _evidence(values[at], others)
        if at in (0, last):
            found = towering or unlikely
        else:  # a subtotal has a label of its own
            found = towering and any(_is_new(each, at) for each in columns)
        if found or (odd[at] and (unlikely or exact and len(others) > _FEW)):
            return rows[at], f"holds the sums or means of the rows {'above' if at else 'below'} it"
    return None


def _values(columns: list[Cells]) -> Array:
    """NaN for what is no number, or so large that its square would overflow."""
    marks = [proven_mark(forms(each[:_MARKS])) or "." for each in columns]
    values = np.column_stack([*map(floats, columns, marks)])
    return np.where(abs(values) < 1e100, values, np.nan)


def _odd(columns: list[Cells], values: Array, gaps: Array) -> Array:
    """The rows beside the only empty line, or with the only label of its kind, or none."""
    odd: Array = np.r_[gaps[:1], gaps] & (gaps.sum() == 1)
    absent = np.isnan(values).sum(axis=0)
    # Among numbers, an empty cell is a missing value, except where a label would stand.
    for at in np.flatnonzero(
        (absent > 0) & (np.arange(len(absent)) == 0) | (2 * absent > len(odd))
    ):
        kinds = [*map(likeness, columns[at].texts())]
        counts = collections.Counter(kinds)
        regular = 2 * sum(n for n in counts.values() if n > 1) > len(kinds)
        odd |= [counts[k] == 1 and (not k or regular and not is_missing(k)) for k in kinds]
    return odd


def _is_new(cells: Cells, at: int) -> bool:
    return likeness(cells.text(at)) not in map(likeness, cells[:at].texts())


def _evidence(row: Array, others: Array) -> tuple[bool, bool, bool]:
    """Whether it has sums far above their terms; is all sums or means; and is so beyond chance."""
    counts = np.isfinite(others).sum(axis=0)
    varied = np.fmax.reduce(others) > np.fmin.reduce(others)
    # A constant equals its mean in any table.
    used = np.isfinite(row) & (counts > 1) & (varied | (row != np.fmax.reduce(others)))
    if not used.any():
        return False, False, False
    row, others, counts = row[used], others[:, used], counts[used]
    digit = np.array([_last_digit(value) for value in row])
    sums = np.nansum(others, axis=0)
    most = _ROUNDING * (np.fmax(np.nanmax(others, 0), row) - np.fmin(np.nanmin(others, 0), row))
    # The terms may have been rounded after they were added.
    is_sum = abs(row - sums) <= np.minimum(digit * np.sqrt(counts) / 2, most)
    is_mean = abs(row - sums / counts) <= np.minimum(0.51 * digit, most)
    heights = abs(row[is_sum]) / np.nanmax(abs(others[:, is_sum]), axis=0)
    towering = np.log(heights.clip(1)).sum() > np.log(_TOWERING + 1e-9)
    # Among small counts in one column, such a sum is common.
    towering &= 2 * is_sum.sum() > len(row) and (len(row) > 1 or abs(row[0]) > 20 * digit[0])
    exact = bool((is_sum | is_mean).all())
    centred = np.nan_to_num(others - sums / counts)
    return bool(towering), exact, exact and len(row) > 1 and _is_unlikely(centred, digit)


def _last_digit(value: float) -> float:
    """Its place value. Twelve digits leave out the noise of floating point."""
    return float(10.0 ** min(int(decimal.Decimal(f"{value:.12g}").as_tuple().exponent), 0))


def _is_unlikely(centred: Array, digit: Array) -> bool:
    """Whether a column scatters about what the others predict by far more than its last digit.

    On an exact line, the point in the middle equals the mean in every digit.
    """
    for at in range(min(centred.shape[1], _LONGEST)):
        rest = np.delete(centred, at, axis=1)
        scatter = np.std(
            centred[:, at] - rest @ np.linalg.lstsq(rest, centred[:, at], rcond=None)[0]
        )
        if digit[at] < _FINE * scatter:
            return True
    return False
