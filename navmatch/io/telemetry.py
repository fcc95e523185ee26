"""Recorded telemetry, from a table or a DJI subtitle file, at any moment."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from navmatch.core.camera import gimbal_attitude
from navmatch.core.errors import InputError, check_range
from navmatch.core.priors import RANGES
from navmatch.core.types import Array
from navmatch.io.tables import Row, read_table
from navmatch.io.tags import MAX_TILT_DEG
from navmatch.io.text import read_text

Sample = tuple[float, dict[str, float]]  # a time, and priors by name
COLUMNS = {
    "heading": "heading_deg", "roll": "roll_deg", "pitch": "pitch_deg", "height": "height_m", "gsd": "gsd_m",
    "above_takeoff": "above_takeoff_m", "lat": "lat", "lon": "lon",
}  # fmt: skip
GIMBAL = ("gimbal_yaw", "gimbal_pitch", "gimbal_roll")
ALIASES = {name: column for column, name in COLUMNS.items()} | {
    "time_s": "time", "t": "time", "timestamp": "time", "yaw": "heading", "yaw_deg": "heading", "latitude": "lat",
    "longitude": "lon", "relative_alt": "above_takeoff", "rel_alt": "above_takeoff",
}  # fmt: skip
SRT_FIELDS = {
    "lat": "latitude", "lon": "longt?itude", "above_takeoff": r"rel_alt|BAROMETER|\bH",
    "gimbal_yaw": "gb_yaw", "gimbal_pitch": "gb_pitch", "gimbal_roll": "gb_roll",
}  # fmt: skip
CIRCULAR = ("heading_deg", "lon")
MAX_GAP_S = 2.5  # between two samples, for a value between them to hold
MAX_STALE_S = 0.25


class Telemetry:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.times_s = [time_s for time_s, _ in samples]
        self._series: dict[str, Array] = {}
        for name in {name for _, values in samples for name in values}:
            series = np.array([(time_s, values[name]) for time_s, values in samples if name in values]).T.copy()
            series[1] = np.unwrap(series[1], period=360) if name in CIRCULAR else series[1]
            self._series[name] = series

    def at(self, time_s: float) -> dict[str, float]:
        """Each value between its neighbours; absent where there are none near."""
        found = {}
        for name, (times_s, values) in self._series.items():
            after = int(np.searchsorted(times_s, time_s))
            near = slice(max(0, after - 1), after + 1)
            between = 0 < after < len(times_s) and np.ptp(times_s[near]) <= MAX_GAP_S
            if between or np.abs(times_s[near] - time_s).min() <= MAX_STALE_S:
                value = float(np.interp(time_s, times_s[near], values[near]))
                found[name] = (value + 180) % 360 - 180 if name in CIRCULAR else value
        return (
            found
            if ("lat" in found) == ("lon" in found)
            else {k: v for k, v in found.items() if k not in ("lat", "lon")}
        )

    @property
    def has_position(self) -> bool:
        return "lat" in self._series and "lon" in self._series

    def check_covers(self, path: Path, first_s: float, last_s: float) -> None:
        if first_s < self.times_s[0] - MAX_GAP_S or last_s > self.times_s[-1] + MAX_GAP_S:
            raise InputError(
                f"{path}: does not cover the frames: it runs from {self.times_s[0]:.1f} to {self.times_s[-1]:.1f} s,"
                f" and they from {first_s:.1f} to {last_s:.1f} s; is --clock-offset right?"
            )


def read_telemetry(path: Path) -> Telemetry:
    if path.suffix.lower() == ".srt":
        lines = _subtitles(path)
    else:
        rows = read_table(path, ("time",), (*COLUMNS, *GIMBAL), ALIASES)
        lines = [
            (row.line, _time_s(row), {column: row.number(column) for column in (*COLUMNS, *GIMBAL)}) for row in rows
        ]
    samples: list[Sample] = []
    for line, time_s, cells in lines:
        try:
            if samples and time_s < samples[-1][0]:
                raise InputError(f"time runs backwards: {time_s:.3f} s follows {samples[-1][0]:.3f} s")
            samples.append((check_range("time", time_s, -1e12, 1e12), _priors(cells)))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    if not any(values for _, values in samples):
        raise InputError(f"{path}: holds no heading, attitude, height or position")
    return Telemetry(samples)


def _time_s(row: Row) -> float:
    if not re.match(r"\d{4}-\d\d-\d\d", text := row.text("time")):
        return row.number("time") or 0.0
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    except (ValueError, OverflowError):
        raise row.error(f"time is '{text}', which is neither seconds nor an ISO date and time") from None


def _priors(cells: Mapping[str, float | None]) -> dict[str, float]:
    values = {name: value for column, name in COLUMNS.items() if (value := cells.get(column)) is not None}
    yaw, pitch, roll = (cells.get(column) for column in GIMBAL)
    if yaw is not None and pitch is not None and abs(pitch + 90) < MAX_TILT_DEG:
        values |= dict(
            zip(("heading_deg", "pitch_deg", "roll_deg"), gimbal_attitude(yaw, pitch, roll or 0), strict=True)
        )
    # On the ground, and before the receiver has a position, loggers write zeros.
    unknown = {"height_m"} if values.get("height_m", 1) < 0.1 else set()
    unknown |= set() if values.get("lat") or values.get("lon") else {"lat", "lon"}
    return {name: check_range(name, value, *RANGES[name]) for name, value in values.items() if name not in unknown}


def _subtitles(path: Path) -> list[tuple[int, float, dict[str, float | None]]]:
    text = "\n".join(read_text(path).splitlines())
    stamps = list(re.finditer(r"^(\d{1,3}):(\d\d):(\d\d)[,.](\d{3}) *-->", text, re.MULTILINE))
    if not stamps:
        raise InputError(f"{path}: not a subtitle file: it has no line like 00:00:01,000 --> 00:00:02,000")
    entries, line, counted = [], 1, 0
    for stamp, following in zip(stamps, [*stamps[1:], None], strict=True):
        body = text[stamp.end() : following.start() if following else None]
        line, counted = line + text.count("\n", counted, stamp.start()), stamp.start()
        found = {
            column: re.search(rf"(?:{name})\s*[: (]\s*([+-]?\d{{1,9}}(?:\.\d+)?)", body)
            for column, name in SRT_FIELDS.items()
        }
        time_s = float(np.dot([int(part) for part in stamp.groups()], [3600, 60, 1, 1e-3]))
        entries.append((line, time_s, {column: match and float(match[1]) for column, match in found.items()}))
    return entries
