"""Telemetry in a table: navmatch's own columns, or a flight app's."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.io.tables import TOO_MANY_CELLS, Grid, decimal_marks, parse_number, read_grid
from navmatch.io.telemetry.columns import COLUMNS, TIME_LIMIT_S
from navmatch.io.telemetry.headers import Heading, choose_columns, parse_heading
from navmatch.io.telemetry.recording import Telemetry
from navmatch.io.telemetry.series import measured
from navmatch.io.telemetry.units import TIME_UNITS, are_radians, are_spreadsheet_days, is_unix_time, time_unit

ABSENT = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
DATE_TIME = re.compile(
    r"(\d{4})[-/](\d\d?)[-/](\d\d?)[T ]+(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? *(Z|UTC|([+-])(\d\d):?(\d\d)?)?"
)
CLOCK_TIME = re.compile(r"(\d{1,3}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
SHOWN_UNUSED = 6
DATED_ROWS = 100
SPREADSHEET_DAY_OF_1970 = 25_569


def read_telemetry_table(path: Path, near_lat_lon: tuple[float, float] | None = None) -> Telemetry:
    grid = _with_units_row(read_grid(path, lambda cell: parse_heading(cell) is not None))
    chosen, unused = choose_columns(path, grid.header)
    warnings = [_unused_warning(unused)] if unused else []
    if len(grid.rows) > 1 and not grid.ends_in_newline and _is_cut_short(grid):
        warnings.append(f"line {grid.lines[-1]} is cut short, and was left out")
        grid = replace(grid, rows=grid.rows[:-1], lines=grid.lines[:-1])
    _check_rows(grid)
    headings = {heading.column: heading for heading in chosen.values()}
    cells = {heading.column: grid.column(index) for index, heading in chosen.items()}
    is_dated = ":" in cells["time"][0]
    values = _numbers(grid, {name: column for name, column in cells.items() if name != "time" or not is_dated})
    notes = _convert_stated_units(path, values, headings)
    if is_dated:
        times_s, is_utc = _dates_s(grid, cells["time"], headings["time"])
    else:
        times_s, is_utc = _times_s(grid, values, headings["time"], notes)
    _check_times(grid, times_s)
    values.pop("time", None)
    _convert_radians(path, times_s, values, headings, notes)
    _check_limits(grid, values)
    if "altitude" in values and not {"height", "above_takeoff", "gsd"} & set(values):
        warnings.append(
            "an altitude is not used; if it is above the ground or take-off, name it height or above_takeoff"
        )
    columns = measured(times_s, **values)
    offset_s = 0.0 if is_utc else _utc_offset_s(grid, times_s)
    return Telemetry(columns, "table", times_s, offset_s, notes=tuple(notes), warnings=tuple(warnings))


def _error(grid: Grid, row: int, cause: str) -> InputError:
    return InputError(f"{grid.path}, line {grid.lines[row]}: {cause}")


def _with_units_row(grid: Grid) -> Grid:
    """Some loggers put the units in a second row of the header."""
    if len(grid.rows) < 2 or any(re.match(r"\W*\d", cell) for cell in grid.rows[0]):
        return grid
    header = list(grid.header)
    for index, unit in enumerate(grid.rows[0][: len(header)]):
        named = parse_heading(header[index])
        is_date = named is not None and named.column == "time" and ":" in "".join(grid.rows[1][index : index + 1])
        if unit.strip().lower() not in ABSENT and not is_date and not (named and named.unit):
            header[index] += f" ({unit.strip(' ()[]')})"
    return replace(grid, header=header, rows=grid.rows[1:], lines=grid.lines[1:])


def _unused_warning(cells: Sequence[str]) -> str:
    more = f" and {len(cells) - SHOWN_UNUSED} more" if len(cells) > SHOWN_UNUSED else ""
    return f"these columns are not used: {', '.join(cell[:40] for cell in cells[:SHOWN_UNUSED])}{more}"


def _is_cut_short(grid: Grid) -> bool:
    return len(grid.rows[-1]) < min(len(row) for row in grid.rows[:-1])


def _check_rows(grid: Grid) -> None:
    if not grid.rows:
        raise InputError(f"{grid.path}: has no rows below its header")
    for index, row in enumerate(grid.rows):
        if len(row) > len(grid.header) and grid.overflows(row):
            raise _error(grid, index, TOO_MANY_CELLS)


def _numbers(grid: Grid, cells: Mapping[str, list[str]]) -> dict[str, Array]:
    """NaN for an absent value."""
    with suppress(ValueError):  # a table of plain numbers needs no look at each cell
        values = {name: np.array([cell or "nan" for cell in column], float) for name, column in cells.items()}
        if not any(np.isinf(column).any() for column in values.values()):
            return values
    marks = decimal_marks(cell for column in cells.values() for cell in column)
    return {name: _parsed(grid, name, column, marks) for name, column in cells.items()}


def _parsed(grid: Grid, name: str, cells: list[str], marks: frozenset[str]) -> Array:
    numbers = {}
    for cell in dict.fromkeys(cells):
        try:
            numbers[cell] = math.nan if cell.lower() in ABSENT else parse_number(cell, marks)
        except ValueError as error:
            raise _error(grid, cells.index(cell), f"{name} {error}") from None
    return np.array([numbers[cell] for cell in cells])


def _convert_stated_units(path: Path, values: dict[str, Array], headings: Mapping[str, Heading]) -> list[str]:
    notes = []
    for name in values:
        heading = headings[name]
        if heading.scale not in (None, 1):
            values[name] = values[name] * heading.scale
            notes.append(f"{name} was converted from '{heading.cell}'.")
    for quantity, unit in (("length", "m"), ("speed", "m_s"), ("angle", "deg")):
        alike = [each for each in headings.values() if each.quantity == quantity and each.column != "gsd"]
        foreign = [each for each in alike if each.unit and each.scale not in (None, 1)]
        bare = [each for each in alike if each.scale is None]
        if foreign and bare:
            raise InputError(
                f"{path}: '{bare[0].cell}' names no unit, while '{foreign[0].cell}' does;"
                f" name it {bare[0].column}_{unit} or {bare[0].column}_{foreign[0].unit}"
            )
    return notes


def _times_s(grid: Grid, values: Mapping[str, Array], heading: Heading, notes: list[str]) -> tuple[Array, bool]:
    """The times, and whether they are UTC."""
    times = values["time"]
    if np.isnan(times).any():
        raise _error(grid, int(np.isnan(times).argmax()), "the column 'time' is empty")
    if heading.scale is None and are_spreadsheet_days(times):
        notes.append("time is a spreadsheet's date, in days.")
        return _spread(((times - SPREADSHEET_DAY_OF_1970) * 86_400).round(3)), heading.says_utc
    if heading.scale is None and heading.name != "osdflytime":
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
    return _spread(times), heading.unit != "local"


def _dates_s(grid: Grid, cells: Sequence[str], heading: Heading) -> tuple[Array, bool]:
    """The times, and whether they are UTC. A date with no zone counts as if it were, which suits a camera's clock."""
    times_s = []
    zoned = set()
    for index, cell in enumerate(cells):
        try:
            time_s, has_zone = _date_s(cell)
        except (ValueError, OverflowError):
            cause = f"time is '{cell[:60]}', which is neither a number nor a date like 2026-05-31 14:05:09.25"
            raise _error(grid, index, cause) from None
        zoned.add(has_zone or heading.says_utc)
        if len(zoned) > 1:
            raise _error(grid, index, "some times name their zone and some do not")
        times_s.append(time_s)
    return _spread(np.array(times_s)), zoned == {True} and is_unix_time(times_s[0])


def _utc_offset_s(grid: Grid, times_s: Array) -> float | None:
    """Flight apps give the date in a column of its own, often cut to the whole second."""
    for index, cell in enumerate(grid.header):
        heading = parse_heading(cell)
        if heading and heading.column == "time" and heading.says_utc:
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
        raise _error(grid, int(wild.argmax()), f"time is {times_s[wild.argmax()]:g} s; is its unit right?")
    if (backwards := np.diff(times_s) < 0).any():
        row = int(backwards.argmax()) + 1
        raise _error(grid, row, f"time runs backwards: {times_s[row]:.3f} s follows {times_s[row - 1]:.3f} s")
    if 4 * len(np.unique(times_s)) < len(times_s):  # a spreadsheet saves dates to the minute, and ticks as 1.78E+12
        row = int((np.diff(times_s) == 0).argmax()) + 1
        raise _error(grid, row, "time stands still here and in most rows; was it rounded when the table was saved?")


def _convert_radians(
    path: Path, times_s: Array, values: dict[str, Array], headings: Mapping[str, Heading], notes: list[str]
) -> None:
    angles = {name: column for name, column in values.items() if headings[name].quantity == "angle"}
    if not angles or any(headings[name].scale is not None for name in angles):
        return
    positions = measured(times_s, **{name: values[name] for name in ("lat", "lon") if name in values})
    try:
        if are_radians(angles, times_s, Telemetry(positions).course):
            values |= {name: np.degrees(column) for name, column in angles.items()}
            notes.append("The angles name no unit, and their values show that they are radians.")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _check_limits(grid: Grid, values: Mapping[str, Array]) -> None:
    for name, column in values.items():
        low, high = COLUMNS[name].limits
        if name in ("height", "gnss_sigma"):  # loggers write zero or less for "unknown"
            low = -math.inf
        elif name in ("focal_35mm", "zoom"):
            column[column == 0] = math.nan
        slack = 1e-3 * abs(high) if COLUMNS[name].quantity == "angle" else 0  # radians are rounded
        if (outside := (column < low - slack) | (column > high + slack)).any():
            row = int(outside.argmax())
            cause = f"{name} must be between {COLUMNS[name].limits[0]:g} and {high:g}, not {column[row]:g}"
            raise _error(grid, row, cause + "; if it has another unit, name that in the header")
        if slack:
            np.clip(column, low, high, out=column)
