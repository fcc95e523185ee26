"""Recorded telemetry, at any moment."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from navmatch.core.geo import WGS84
from navmatch.core.gnss import Gnss
from navmatch.core.priors import Prior, gimbal_prior
from navmatch.core.types import Array
from navmatch.io.telemetry.columns import COLUMNS, GIMBAL
from navmatch.io.telemetry.series import Series

GIMBAL_FLIP_DEG = 10.0
COURSE_OVER_S = 1.0
MOVING_M_S = 1.0


@dataclass(frozen=True, eq=False)
class Telemetry:
    """A `TelemetrySource` from a file. Its times are the file's own, in seconds."""

    columns: Mapping[str, Series]  # by the names of `COLUMNS`; only those that the file has
    format: str = "table"
    row_times_s: Array | None = None  # where the file has rows; a log has a stream for each instrument instead
    utc_offset_s: float | None = None  # Unix time less the telemetry's, where the file ties itself to UTC
    shares_video_clock: bool = False
    notes: tuple[str, ...] = ()  # what was converted or settled in reading
    warnings: tuple[str, ...] = ()  # what could not be used
    path: Path | None = None

    @cached_property
    def times_s(self) -> Array:
        if self.row_times_s is not None:
            return self.row_times_s
        return np.unique(np.concatenate([series.times_s for series in self.columns.values()]))

    @property
    def has_position(self) -> bool:
        return "lat" in self.columns

    @property
    def is_gimballed(self) -> bool:
        return any(name in self.columns for name in GIMBAL)

    def values_at(self, time_s: float) -> dict[str, float]:
        """By column; a value with no sample near is left out."""
        values = {name: self._at(name, time_s) for name in self.columns}
        return {name: value for name, value in values.items() if value is not None}

    def prior_at(self, time_s: float) -> Prior:
        return replace(
            self._attitude_at(time_s),
            height_m=self._at("height", time_s),
            above_takeoff_m=self._at("above_takeoff", time_s),
            gsd_m=self._at("gsd", time_s),
            velocity_en_m_s=self._pair_at("velocity_east", "velocity_north", time_s),
        )

    def gnss_at(self, time_s: float) -> Gnss | None:
        position = self._pair_at("lat", "lon", time_s)
        if position is None:
            return None
        sigma_m = self._at("gnss_sigma", time_s) or Gnss.sigma_m
        return Gnss(*position, sigma_m, self._pair_at("gnss_velocity_east", "gnss_velocity_north", time_s))

    def zoom_at(self, time_s: float) -> float:
        """The digital zoom."""
        return self._at("zoom", time_s) or 1.0

    def focal_35mm_at(self, time_s: float) -> float | None:
        """The 35 mm equivalent focal length, in millimetres, with the digital zoom."""
        focal_mm = self._at("focal_35mm", time_s)
        return None if focal_mm is None else focal_mm * self.zoom_at(time_s)

    def lon_lat_at(self, times_s: Array) -> Array:
        """N x 2, and NaN where the receiver has no position."""
        if not self.has_position:
            return np.full((len(times_s), 2), np.nan)
        return np.column_stack([self.columns[name].at_times(times_s) for name in ("lon", "lat")])

    def view_heading(self) -> Series | None:
        """What turns when the picture turns: the gimbal's yaw, or else the aircraft's heading."""
        yaw = self.columns.get("gimbal_yaw")
        if yaw is None:
            return self.columns.get("heading")
        if "gimbal_roll" not in self.columns:
            return yaw
        # Looking straight down, a roll turns the picture just as a yaw does.
        roll_deg = np.nan_to_num(self.columns["gimbal_roll"].at_times(yaw.times_s))
        return Series(yaw.times_s, (yaw.values + roll_deg) % 360, circular=True)

    def course(self) -> Series | None:
        """The direction of travel over the ground, while the aircraft moves."""
        if not self.has_position:
            return None
        times_s = self.columns["lat"].times_s
        start = self.lon_lat_at(times_s - COURSE_OVER_S / 2)
        end = self.lon_lat_at(times_s + COURSE_OVER_S / 2)
        azimuth_deg, _, distance_m = (np.array(each) for each in WGS84.inv(*start.T.tolist(), *end.T.tolist()))
        moving = distance_m > MOVING_M_S * COURSE_OVER_S
        return Series(times_s[moving], azimuth_deg[moving] % 360, circular=True) if moving.any() else None

    def samples(self) -> Iterator[dict[str, float | None]]:
        """A file's rows as they were read. A log's streams are each interpolated to the times of all."""
        names = [name for name in COLUMNS if name in self.columns]
        table = np.column_stack([self.times_s, *(self._sampled(name) for name in names)]).round(9)
        for row in table:
            cells = [None if value != value else value for value in row.tolist()]
            yield dict(zip(["time", *names], cells, strict=True))

    def _at(self, name: str, time_s: float) -> float | None:
        if name not in self.columns:
            return None
        value = self.columns[name].at(time_s)
        low, high = COLUMNS[name].limits
        return None if value is None else min(max(value, low), high)  # rounding can carry it past a limit

    def _pair_at(self, first: str, second: str, time_s: float) -> tuple[float, float] | None:
        a, b = self._at(first, time_s), self._at(second, time_s)
        return None if a is None or b is None else (a, b)

    def _attitude_at(self, time_s: float) -> Prior:
        heading_deg = self._at("heading", time_s)
        if self.is_gimballed:  # the airframe's tilt then says nothing of the camera
            gimbal_s = self._clear_of_flips(time_s)
            yaw_deg, pitch_deg, roll_deg = (self._at(name, gimbal_s) for name in GIMBAL)
            return gimbal_prior(yaw_deg, pitch_deg, roll_deg, heading_deg)
        roll_deg = self._at("roll", time_s)
        if roll_deg is not None and abs(roll_deg) > 90:  # upside down
            return Prior()
        return Prior(heading_deg=heading_deg, pitch_deg=self._at("pitch", time_s), roll_deg=roll_deg)

    def _clear_of_flips(self, time_s: float) -> float:
        """Looking down, a gimbal trades yaw for roll in one step. Angles between the two samples would be nonsense."""
        roll = self.columns.get("gimbal_roll")
        if roll is None or roll.at(time_s) is None:
            return time_s
        around = np.concatenate(roll.neighbours(np.array([time_s])))
        if np.ptp(roll.unwrapped[around]) < GIMBAL_FLIP_DEG:
            return time_s
        return float(min(roll.times_s[around], key=lambda each_s: abs(each_s - time_s)))

    def _sampled(self, name: str) -> Array:
        series = self.columns[name]
        if self.row_times_s is None:
            values = series.at_times(self.times_s)
        else:
            nearest, _ = series.neighbours(self.times_s)
            values = np.where(series.times_s[nearest] == self.times_s, series.values[nearest], np.nan)
        return values % 360 if name in ("heading", "gimbal_yaw") and self.row_times_s is None else values
