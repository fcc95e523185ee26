"""A telemetry table's times: numbers in any unit, or dates."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.io.tables import Grid
from navmatch.io.telemetry.columns import TIME_LIMIT_S
from navmatch.io.telemetry.headers import Label, parse_label
from navmatch.io.telemetry.units import TIME_UNITS, are_spreadsheet_days, is_unix_time, time_unit

DATE_TIME = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)[T ]+(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? *(Z|UTC|([+-])(\d\d):?(\d\d)?)?"
)
CLOCK_TIME = re.compile(r"(\d{1,3}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
DATED_ROWS = 100
SPREADSHEET_DAY_OF_1970 = 25_569


def are_dates(cells: Sequence[str]) -> bool:
    return ":" in cells[0]


def read_times(
    grid: Grid, cells: Sequence[str], values: Mapping[str, Array], label: Label, notes: list[str]
) -> tuple[Array, float | None]:
    """The times in seconds, and Unix time less those. `values` are the table's numbers, with the times if they are."""
    if are_dates(cells):
        times_s, is_utc = _dates_s(grid, cells, label)
    else:
        times_s, is_utc = _times_s(grid, values, label, notes)
    _check_times(grid, times_s)
    return times_s, 0.0 if is_utc else _utc_offset_s(grid, times_s)


def _times_s(grid: Grid, values: Mapping[str, Array], label: Label, notes: list[str]) -> tuple[Array, bool]:
    """The times, and whether they are UTC."""
    times = values["time"]
    if np.isnan(times).any():
        raise grid.error(int(np.isnan(times).argmax()), "the column 'time' is empty")
    if label.scale is None and are_spreadsheet_days(times):
        notes.append("time is a spreadsheet's date, in days.")
        return _spread(((times - SPREADSHEET_DAY_OF_1970) * 86_400).round(3)), label.says_utc
    if label.scale is None and label.name != "osdflytime":
        lon_lat = np.column_stack([values.get(name, np.full(len(times), np.nan)) for name in ("lon", "lat")])
        try:
            unit = time_unit(times, lon_lat)
        except InputError as error:
            raise InputError(f"{grid.path}: {error}") from None
        if unit != "s":
            notes.append(f"time names no unit, and its values show that it is in {unit}.")
        times = times / round(1 / TIME_UNITS[unit])
    if not is_unix_time(times[0]):
        return times, False
    return _spread(times), label.unit != "local"


def _dates_s(grid: Grid, cells: Sequence[str], label: Label) -> tuple[Array, bool]:
    """The times, and whether they are UTC. A date with no zone counts as if it were, which suits a camera's clock."""
    times_s = []
    zoned = set()
    for index, cell in enumerate(cells):
        try:
            time_s, has_zone = _date_s(cell)
        except (ValueError, OverflowError):
            cause = f"time is '{cell[:60]}', which is neither a number nor a date like 2026-05-31 14:05:09.25"
            raise grid.error(index, cause) from None
        zoned.add(has_zone or label.says_utc)
        if len(zoned) > 1:
            raise grid.error(index, "some times name their zone and some do not")
        times_s.append(time_s)
    return _spread(np.array(times_s)), zoned == {True} and is_unix_time(times_s[0])


def _utc_offset_s(grid: Grid, times_s: Array) -> float | None:
    """Flight apps give the date in a column of its own, often cut to the whole second."""
    for index, cell in enumerate(grid.header):
        label = parse_label(cell)
        if label and label.column == "time" and label.says_utc:
            with suppress(ValueError, OverflowError, IndexError):
                dates_s = np.array([_date_s(row[index].strip())[0] for row in grid.rows[:DATED_ROWS]])
                if is_unix_time(dates_s[0]):
                    return float((dates_s - times_s[:DATED_ROWS]).max())
    return None


def _date_s(cell: str) -> tuple[float, bool]:
    """`datetime.fromisoformat` takes few of these forms before Python 3.11."""
    if clock := CLOCK_TIME.fullmatch(cell):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", ".")), False
    match = DATE_TIME.fullmatch(cell)
    if match is None:
        raise ValueError(cell)
    year, month, day, hour, minute = map(int, match.groups()[:5])
    seconds, zone, sign, zone_hours, zone_minutes = match.groups()[5:]
    ahead = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    moment = datetime(year, month, day, hour, minute, tzinfo=timezone(-ahead if sign == "-" else ahead))
    return moment.timestamp() + float((seconds or "0").replace(",", ".")), zone is not None


def _spread(times_s: Array) -> Array:
    """Rows that are stamped to the whole second, several to a second, are spread evenly through it."""
    seconds, firsts, counts = np.unique(times_s, return_index=True, return_counts=True)
    usual = np.median(counts[1:-1]) if len(counts) > 2 else counts.max()
    steps_s = np.diff(times_s)
    if (times_s % 1).any() or (steps_s < 0).any() or usual < 2 or (steps_s > 1).sum() >= (steps_s == 1).sum():
        return times_s
    rates = counts.astype(float)
    rates[[0, -1]] = np.maximum(rates[[0, -1]], usual)
    starts_s = seconds.copy()
    starts_s[0] += 1 - counts[0] / rates[0]  # the table began part of the way through its first second
    places = np.arange(len(times_s)) - np.repeat(firsts, counts)
    return np.repeat(starts_s, counts) + places / np.repeat(rates, counts)


def _check_times(grid: Grid, times_s: Array) -> None:
    if (wild := np.abs(times_s) > TIME_LIMIT_S).any():
        raise grid.error(int(wild.argmax()), f"time is {times_s[wild.argmax()]:g} s; is its unit right?")
    if (backwards := np.diff(times_s) < 0).any():
        row = int(backwards.argmax()) + 1
        raise grid.error(row, f"time runs backwards: {times_s[row]:.3f} s follows {times_s[row - 1]:.3f} s")
    if 4 * len(np.unique(times_s)) < len(times_s):  # a spreadsheet saves dates to the minute, and ticks as 1.78E+12
        row = int((np.diff(times_s) == 0).argmax()) + 1
        raise grid.error(row, "time stands still here and in most rows; was it rounded when the table was saved?")
