"""Telemetry in a table: navmatch's own columns, or a flight app's."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.io.tables import TOO_MANY_CELLS, Grid, decimal_marks, parse_number, read_grid
from navmatch.io.telemetry.columns import COLUMNS
from navmatch.io.telemetry.headers import Label, choose_columns, parse_label
from navmatch.io.telemetry.recording import Telemetry
from navmatch.io.telemetry.series import measured
from navmatch.io.telemetry.table_times import are_dates, read_times
from navmatch.io.telemetry.units import are_radians

ABSENT = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
SHOWN_UNUSED = 6


def read_telemetry_table(path: Path, near_lat_lon: tuple[float, float] | None = None) -> Telemetry:
    grid = _with_units_row(read_grid(path, lambda cell: parse_label(cell) is not None))
    chosen, unused = choose_columns(path, grid.header)
    warnings = [_unused_warning(unused)] if unused else []
    if len(grid.rows) > 1 and not grid.ends_in_newline and _is_cut_short(grid):
        warnings.append(f"line {grid.lines[-1]} is cut short, and was left out")
        grid = replace(grid, rows=grid.rows[:-1], lines=grid.lines[:-1])
    _check_rows(grid)
    labels = {label.column: label for label in chosen.values()}
    cells = {label.column: grid.column(index) for index, label in chosen.items()}
    time_cells = cells["time"]
    if are_dates(time_cells):
        del cells["time"]
    values = _numbers(grid, cells)
    notes = _convert_stated_units(path, values, labels)
    times_s, offset_s = read_times(grid, time_cells, values, labels["time"], notes)
    values.pop("time", None)
    _convert_radians(path, times_s, values, labels, notes)
    _check_limits(grid, values)
    if "altitude" in values and not {"height", "above_takeoff", "gsd"} & set(values):
        warnings.append(
            "an altitude is not used; if it is above the ground or take-off, name it height or above_takeoff"
        )
    columns = measured(times_s, **values)
    return Telemetry(columns, "table", times_s, offset_s, notes=tuple(notes), warnings=tuple(warnings))


def _with_units_row(grid: Grid) -> Grid:
    """Some loggers put the units in a second row of the header."""
    if len(grid.rows) < 2 or any(re.match(r"\W*\d", cell) for cell in grid.rows[0]):
        return grid
    header = list(grid.header)
    for index, unit in enumerate(grid.rows[0][: len(header)]):
        named = parse_label(header[index])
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
            raise grid.error(index, TOO_MANY_CELLS)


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
            raise grid.error(cells.index(cell), f"{name} {error}") from None
    return np.array([numbers[cell] for cell in cells])


def _convert_stated_units(path: Path, values: dict[str, Array], labels: Mapping[str, Label]) -> list[str]:
    notes = []
    for name in values:
        label = labels[name]
        if label.scale not in (None, 1):
            values[name] = values[name] * label.scale
            notes.append(f"{name} was converted from '{label.cell}'.")
    for quantity, unit in (("length", "m"), ("speed", "m_s"), ("angle", "deg")):
        alike = [each for each in labels.values() if each.quantity == quantity and each.column != "gsd"]
        foreign = [each for each in alike if each.unit and each.scale not in (None, 1)]
        bare = [each for each in alike if each.scale is None]
        if foreign and bare:
            raise InputError(
                f"{path}: '{bare[0].cell}' names no unit, while '{foreign[0].cell}' does;"
                f" name it {bare[0].column}_{unit} or {bare[0].column}_{foreign[0].unit}"
            )
    return notes


def _convert_radians(
    path: Path, times_s: Array, values: dict[str, Array], labels: Mapping[str, Label], notes: list[str]
) -> None:
    angles = {name: column for name, column in values.items() if labels[name].quantity == "angle"}
    if not angles or any(labels[name].scale is not None for name in angles):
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
            raise grid.error(row, cause + "; if it has another unit, name that in the header")
        if slack:
            np.clip(column, low, high, out=column)
