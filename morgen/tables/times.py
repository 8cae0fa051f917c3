"""Durations and dates as seconds."""

import contextlib
import datetime
import re
from typing import Any, NamedTuple

import numpy as np

from morgen.runtime.aliases import Array
from morgen.tables.grid import CELL, BadCell, Cells, cells_of
from morgen.tables.numbers import forms, is_missing

_DAY = 86_400
_SECOND = np.timedelta64(1, "s")
_DURATION = re.compile(r"(?:(-?\d+) days?,? )?([+-]?)(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d[-/.]\d\d(?!\d)")
_NUMPY_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_MONTH = re.compile(
    rf"(?i)(?:(\d\d?)\.?[ -])?({'|'.join(_MONTHS)})[a-z]*\.?[ -](?:(\d\d?),? )?(\d{{4}})(.*)"
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?:,? +(\d\d?)(:\S+?) ?([AaPp][Mm])?)?")
_BELOW_MICROSECONDS = re.compile(r"[.,]\d{6}(\d+)")
_DOUBTS = {
    r"\d\d?([-/.])\d\d?\1(\d\d|\d{4})\b(?![-/.]).*": (
        "is an ambiguous spelling of a date, whose day or month could come first. "
        "Write dates as YYYY-MM-DD"
    ),
    r"\d+:\d\d([.,]\d+)?": "is ambiguous: it could be h:mm or mm:ss. Write it as h:mm:ss",
}


class Dates(NamedTuple):
    instants: Array  # in UTC if they are zoned
    zoned: bool = False
    finer: Array | float = 0.0  # the seconds that text has beyond whole microseconds

    def earliest(self) -> datetime.datetime:
        first: datetime.datetime = np.nanmin(self.instants).astype("M8[us]").item()
        return first.replace(tzinfo=datetime.UTC if self.zoned else None)

    def since(self, origin: datetime.datetime) -> Array:
        if self.zoned != (origin.tzinfo is not None):
            raise ValueError(
                "Dates with a time zone cannot be mixed with dates without one. "
                f"The origin is {origin.isoformat()}."
            )
        seconds: Array = (self.instants - np.datetime64(origin.replace(tzinfo=None))) / _SECOND
        return seconds + self.finer


def from_array(array: Array) -> Array | Dates:
    return Dates(array) if array.dtype.kind == "M" else array / _SECOND


def dates_at(seconds: Any, origin: datetime.datetime) -> Any:
    """NumPy's dates, with NaT beyond the calendar. They have no time zone, so Python's for one."""
    start = origin.replace(tzinfo=None)
    low, high = ((end - start).total_seconds() for end in (start.min, start.max))
    ticks = np.where((low < seconds) & (seconds < high), np.rint(seconds * 1e6), np.nan)
    dates = np.datetime64(start, "us") + ticks.astype("m8[us]")
    if origin.tzinfo is None:
        return dates
    zoned = [date and date.replace(tzinfo=origin.tzinfo) for date in np.ravel(dates).tolist()]
    return np.array(zoned, object).reshape(np.shape(dates))[()]


def as_date(label: Any) -> datetime.datetime | None:
    """A date of any type; or text that starts with the year, or has the month's name."""
    if found := _NAMED_MONTH.match(text := str(label)):
        before, month, after, year, clock = found.groups("")
        text = f"{year}-{_MONTHS.index(month.lower()) + 1:02}-{before + after:0>2}{clock}"
    if _YEAR_FIRST.match(text):
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(f"{text[:4]}-{text[5:7]}-{text[8:]}")
    return None


def finer(text: str) -> float:
    """The seconds that `as_date` cuts off."""
    return float(f"0.000000{found[1]}") if (found := _BELOW_MICROSECONDS.search(text)) else 0.0


def from_text(cells: Cells, first: int, whole: Cells) -> Array | Dates | None:
    """The times in `cells`, if the `first` is one. They are a part of the `whole` column."""
    text = cells.text(first)
    if _DURATION.fullmatch(text):
        return _durations(cells.texts())
    if _YEAR_FIRST.match(text) or _NAMED_MONTH.match(text):
        return _dates(cells, first)
    if _YEAR_LAST.fullmatch(text):
        dates = [found for each in whole.texts() if (found := _YEAR_LAST.fullmatch(each))]
        days = [group for group in (1, 3) if any(int(date[group]) > 12 for date in dates)]
        if len(days) == 1:
            return _dates(cells_of(_year_first(each, days[0]) for each in cells.texts()), first)
    for pattern, fault in _DOUBTS.items():
        if re.fullmatch(pattern, text[:100]):
            raise BadCell(first, fault)
    return None


def _year_first(text: str, day: int) -> str:
    """`day` is the group of _YEAR_LAST that holds it, and the other of 1 and 3 holds the month."""
    if not (found := _YEAR_LAST.fullmatch(text)):
        return text
    hour = int(found[5] or 0)
    if found[7] and hour <= 12:
        hour = hour % 12 + 12 * (found[7].lower() == "pm")
    return f"{found[4]}-{found[4 - day]:0>2}-{found[day]:0>2} {hour:02}{found[6] or ':00'}"


def _durations(texts: list[str]) -> Array:
    seconds = np.full(len(texts), np.nan)
    for row, text in enumerate(texts):
        if found := _DURATION.fullmatch(text):
            days, sign, hours, minutes, rest = found.groups()
            clock = 3600 * int(hours) + 60 * int(minutes) + float(rest.replace(",", "."))
            seconds[row] = _DAY * int(days or 0) + (-clock if sign == "-" else clock)
        elif not is_missing(text):
            raise BadCell(row, "is not a duration in h:mm:ss, as the cells above are")
    # A clock that passes midnight looks like a duration that starts again.
    rows = np.flatnonzero(~np.isnan(seconds))
    steps = np.diff(seconds[rows])
    if (steps < 0).any() and seconds[rows].max() < _DAY:
        usual = steps[steps >= 0].max(initial=0)
        if (steps[steps < 0] + _DAY <= min(2 * usual, _DAY / 4)).all():
            fault = "may be a time of day after midnight. Add the dates, or count on from 24:00:00"
            raise BadCell(rows[np.argmax(steps < 0) + 1], fault)
    return seconds


def _dates(cells: Cells, first: int) -> Dates:
    spellings = forms(cells)
    is_fine = any(map(_BELOW_MICROSECONDS.search, spellings))
    rest = np.array([*map(finer, cells.texts())]) if is_fine else 0.0
    if all(map(_NUMPY_DATE.fullmatch, spellings)):
        with contextlib.suppress(ValueError):  # the loop below says where
            parts = [np.array(chunk.split(CELL), "M8[us]") for chunk in cells.chunks()]
            return Dates(np.concatenate(parts), False, rest)
    texts = cells.texts()
    start = as_date(texts[first])
    zone = datetime.UTC if start and start.tzinfo else None
    epoch, tick = datetime.datetime(1970, 1, 1, tzinfo=zone), datetime.timedelta(microseconds=1)
    ticks = np.full(len(texts), np.datetime64("NaT", "us")).view(np.int64)
    for row, text in enumerate(texts):
        if (date := as_date(text)) and bool(date.tzinfo) == bool(zone):
            ticks[row] = (date - epoch) // tick
        elif date:
            raise BadCell(row, "differs from the dates above in whether it has a time zone")
        elif not is_missing(text):
            raise BadCell(row, "is not a date in the form YYYY-MM-DD hh:mm:ss")
    return Dates(ticks.view("M8[us]"), bool(zone), rest)
