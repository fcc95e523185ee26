"""The unit of a column whose header gives none. Values settle it, or the table is refused."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.geo import offsets_m
from navmatch.core.types import Array
from navmatch.io.telemetry.columns import UNIX_TIMES_S
from navmatch.io.telemetry.series import Series

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2100
TICK_STEPS_S = (0.002, 15.0)  # between the rows of a table that counts in ticks
SURELY_SECONDS = 10.0  # a shorter step than this is in seconds, unless something shows otherwise
MAX_STEP_S = 60.0
MAX_STEP_WITH_EVIDENCE_S = 900.0
MAX_DURATION_S = 86_400.0
SPEEDS_M_S = (0.3, 300.0)
MOVED_M = 20.0


def time_unit(times: Array, lon_lat: Array) -> str:
    """The one unit in which the rows could be a flight's. `lon_lat` has a row for each time, or NaN."""
    steps = np.diff(np.unique(times))
    dated = [unit for unit, scale in TIME_UNITS.items() if is_unix_time(float(times[0]) * scale)]
    if not len(steps):
        return dated[0] if dated else "s"
    step = float(np.median(steps))
    speed = _metres_per_tick(times, lon_lat)
    flyable = [unit for unit, scale in TIME_UNITS.items() if SPEEDS_M_S[0] < speed / scale < SPEEDS_M_S[1]]
    longest_step_s = MAX_STEP_WITH_EVIDENCE_S if "s" in (*dated, *flyable) else MAX_STEP_S
    low_s, high_s = TICK_STEPS_S
    possible = ["s"] if step <= longest_step_s else []
    possible += [unit for unit, scale in TIME_UNITS.items() if unit != "s" and low_s <= step * scale <= high_s]
    evidence = (
        dated,
        flyable,
        [unit for unit, scale in TIME_UNITS.items() if step * len(steps) * scale < MAX_DURATION_S],
        ["s"] if step < SURELY_SECONDS else [],
    )
    for supported in evidence:
        possible = [unit for unit in possible if unit in supported] or possible
    if len(possible) != 1:
        names = " or ".join(f"time_{unit}" for unit in possible or TIME_UNITS)
        raise InputError(f"time goes up by {step:g} a row, which leaves its unit in doubt; name the column {names}")
    return possible[0]


def is_unix_time(time_s: float) -> bool:
    return UNIX_TIMES_S[0] < time_s < UNIX_TIMES_S[1]


def are_spreadsheet_days(times: Array) -> bool:
    """A date that lost its format. As seconds, these would be over a thousand rows a second."""
    steps = np.diff(np.unique(times))
    return bool(len(steps) and SPREADSHEET_DAYS[0] < times[0] < SPREADSHEET_DAYS[1] and np.median(steps) < 1 / 1440)


def _metres_per_tick(times: Array, lon_lat: Array) -> float:
    """NaN unless the aircraft clearly moved."""
    placed = np.flatnonzero((np.abs(lon_lat) <= (360, 90)).all(axis=1) & lon_lat.any(axis=1))
    placed = placed[:: max(1, len(placed) // 50)]
    if len(placed) < 2 or times[placed[-1]] <= times[placed[0]]:
        return math.nan
    points_m = offsets_m(lon_lat[placed[0]], lon_lat[placed])
    if np.linalg.norm(points_m, axis=1).max() < MOVED_M:
        return math.nan
    return float(np.linalg.norm(np.diff(points_m, axis=0), axis=1).sum()) / float(times[placed[-1]] - times[placed[0]])


def are_radians(angles: Mapping[str, Array], times_s: Array, find_course: Callable[[], Series | None]) -> bool:
    """Whether a table's angles, which are by column and name no unit, are radians rather than degrees."""
    finite = {name: values[np.isfinite(values)] for name, values in angles.items() if np.isfinite(values).any()}
    if not finite or not all(_fits_radians(name, values) for name, values in finite.items()):
        return False
    every = np.concatenate(list(finite.values()))
    if np.abs(every).max() < 0.02 or np.allclose(every, every.round(1)):  # it cannot matter, or nobody writes so
        return False
    bearing = next((name for name in ("heading", "gimbal_yaw") if name in finite), None)
    if bearing and (course := find_course()) is not None:
        course_deg = course.at_times(times_s)
        follows_in_degrees = _follows(angles[bearing], course_deg)
        if follows_in_degrees != _follows(np.degrees(angles[bearing]), course_deg):
            return not follows_in_degrees
    if bearing and (np.abs(np.abs(np.diff(finite[bearing])) - 2 * np.pi) < 0.3).any() and _is_smooth(finite[bearing]):
        return True  # it wraps at a full turn
    if "gimbal_pitch" in finite and abs(np.median(finite["gimbal_pitch"]) + np.pi / 2) < 0.01:
        return True
    name = next(iter(finite))
    raise InputError(f"its angles are so small that they may be radians; name the column {name}_deg or {name}_rad")


def _fits_radians(name: str, values: Array) -> bool:
    low, high = values.min(), values.max()
    if name in ("heading", "gimbal_yaw", "gimbal_roll"):
        return bool((low >= -3.15 and high <= 3.15) or (low >= 0 and high <= 6.29))
    return bool(max(-low, high) <= (2.1 if name == "gimbal_pitch" else 1.58))


def _is_smooth(radians: Array) -> bool:
    return bool(np.abs(np.diff(np.unwrap(radians))).max() < 1)


def _follows(heading_deg: Array, course_deg: Array) -> bool:
    misses_deg = np.abs((heading_deg - course_deg + 180) % 360 - 180)
    misses_deg = misses_deg[np.isfinite(misses_deg)]
    return bool(len(misses_deg) and np.median(misses_deg) < 20)
