"""What the readers of logs share: a log is several streams of messages, any of which may be damaged."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from navmatch.core.types import Array
from navmatch.io.telemetry.columns import TIME_LIMIT_S, UNIX_TIMES_S
from navmatch.io.telemetry.series import Series, measured

DOWNWARD = 25  # MAVLink's ROTATION_PITCH_270, which ArduPilot and PX4 use too
MAVLINK_RECEIVER = 14  # ArduPilot's GPS type for positions that a computer sends, such as navmatch's own
RECEIVER_TYPES = {"GPS_TYPE": 0, "GPS1_TYPE": 0, "GPS_TYPE2": 1, "GPS2_TYPE": 1}  # its parameters, and whose they are
STRAY_S = 600.0  # a first or last message this far from the next has a damaged time
MAX_RANGE_TILT_DEG = 30.0


@dataclass(frozen=True)
class Messages:
    """Those of one kind, with an array for each field. A field that this firmware lacks reads as NaN."""

    times_s: Array = field(default_factory=lambda: np.empty(0))
    fields: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.times_s)

    def __getitem__(self, name: str) -> Array:
        return self.fields[name].astype(float) if name in self.fields else np.full(len(self), np.nan)

    def where(self, kept: Array) -> "Messages":
        return Messages(self.times_s[kept], {name: values[kept] for name, values in self.fields.items()})

    def first_instance(self, name: str) -> "Messages":
        """Of several instruments that the field `name` tells apart, the one with the lowest number."""
        return self.where(self[name] == self[name].min()) if name in self.fields and len(self) else self

    @property
    def quaternions(self) -> Array:
        """N x 4: w, x, y, z. A ULog has a field for each."""
        if "q" in self.fields:
            return self["q"]
        return np.column_stack([self[f"q[{index}]"] for index in range(4)])


def has_fix(state: Array) -> Array:
    """MAVLink, ArduPilot and PX4 number a receiver's states alike: 3 is a 3D fix and 6 the best of RTK."""
    return (state >= 3) & (state <= 6)


def best_receiver(fixes: Mapping[int, Messages], parameters: Mapping[str, float], warnings: list[str]) -> int:
    """The number of the ArduPilot receiver with the most fixes, where a real one comes before one fed over MAVLink."""
    fed = {number for name, number in RECEIVER_TYPES.items() if parameters.get(name) == MAVLINK_RECEIVER}
    best = max(fixes, key=lambda number: (len(fixes[number]) > 0 and number not in fed, len(fixes[number])))
    if best in fed and len(fixes[best]):
        warnings.append("its only positions were sent to the autopilot over MAVLink, so they may be no receiver's")
    return best


def in_order(times_s: Array) -> Array:
    """The indices of the most samples whose times never run backwards."""
    indices = np.flatnonzero(np.abs(times_s) < TIME_LIMIT_S)
    if (np.diff(times_s[indices]) < 0).any():
        indices = indices[_longest_rise(times_s[indices].tolist())]
    return indices


def _longest_rise(values: list[float]) -> list[int]:
    """The longest non-decreasing subsequence, by patience sorting."""
    ends: list[float] = []
    end_indices: list[int] = []
    previous = []
    for index, value in enumerate(values):
        length = bisect_right(ends, value)
        previous.append(end_indices[length - 1] if length else -1)
        ends[length : length + 1] = [value]
        end_indices[length : length + 1] = [index]
    chain = [end_indices[-1]]
    while previous[chain[-1]] >= 0:
        chain.append(previous[chain[-1]])
    return chain[::-1]


def stream(times_s: Array, **columns: Array) -> dict[str, Series]:
    """One kind of message as columns, without the messages whose times are damaged."""
    indices = in_order(times_s)
    if len(indices) > 2 and times_s[indices[-1]] - times_s[indices[-2]] > STRAY_S:
        indices = indices[:-1]
    if len(indices) > 2 and times_s[indices[1]] - times_s[indices[0]] > STRAY_S:
        indices = indices[1:]
    return measured(times_s[indices], **{name: values[indices] for name, values in columns.items()})


def euler_deg(quaternions: Array) -> tuple[Array, Array, Array]:
    """Z-Y-X yaw, pitch and roll of N x 4 quaternions (w, x, y, z); NaN for any that is not of unit length."""
    lengths = np.linalg.norm(quaternions.astype(float), axis=1, keepdims=True)
    w, x, y, z = (quaternions / np.where(np.abs(lengths - 1) < 0.05, lengths, np.nan)).T
    pitch = np.arcsin(np.clip(2 * (w * y - x * z), -1, 1))
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    # Straight up or down, those two are 0/0, and the whole turn is called yaw.
    locked = np.abs(pitch) > np.radians(89.9)
    yaw = np.where(locked, np.arctan2(2 * (w * z - x * y), 1 - 2 * (x * x + z * z)), yaw)
    return np.degrees(yaw) % 360, np.degrees(pitch), np.where(locked, 0, np.degrees(roll))


def receiver_velocity(speed_m_s: Array, course_deg: Array) -> dict[str, Array]:
    course = np.radians(course_deg)
    return {"gnss_velocity_east": speed_m_s * np.sin(course), "gnss_velocity_north": speed_m_s * np.cos(course)}


def column_at(columns: Mapping[str, Series], name: str, times_s: Array) -> Array:
    return columns[name].at_times(times_s) if name in columns else np.full(len(times_s), np.nan)


def ranged_height(times_s: Array, range_m: Array, attitude: Mapping[str, Series]) -> dict[str, Series]:
    """The height above the ground, from a rangefinder that points down from the airframe."""
    pitch, roll = (np.radians(column_at(attitude, name, times_s)) for name in ("pitch", "roll"))
    upright = np.cos(pitch) * np.cos(roll)
    return stream(times_s, height=np.where(upright > np.cos(np.radians(MAX_RANGE_TILT_DEG)), range_m * upright, np.nan))


def within_range(ranges: Messages) -> Messages:
    """Of MAVLink's or PX4's rangefinder messages, those with an echo. One with none gives a limit of its range."""
    distance = ranges["current_distance"]
    return ranges.where((distance > ranges["min_distance"]) & (distance < ranges["max_distance"]))


def gimbal_status(status: Messages, flags: Array, attitude: Mapping[str, Series]) -> dict[str, Series]:
    """MAVLink's GIMBAL_DEVICE_ATTITUDE_STATUS, whose yaw is from north or from the nose, as its flags say."""
    yaw_lock, in_vehicle_frame, in_earth_frame = ((flags.astype(int) & bit) != 0 for bit in (16, 32, 64))
    from_north = in_earth_frame | (yaw_lock & ~in_vehicle_frame)
    yaw_deg, pitch_deg, roll_deg = euler_deg(status.quaternions)
    yaw_deg = np.where(from_north, yaw_deg, yaw_deg + column_at(attitude, "heading", status.times_s))
    return stream(status.times_s, gimbal_yaw=yaw_deg % 360, gimbal_pitch=pitch_deg, gimbal_roll=roll_deg)


def utc_offset_s(unix_times_s: Array, times_s: Array) -> float | None:
    """Unix time less a log's, from the messages that carry a date."""
    dated = (unix_times_s > UNIX_TIMES_S[0]) & (unix_times_s < UNIX_TIMES_S[1]) & np.isfinite(times_s)
    return float(np.median((unix_times_s - times_s)[dated])) if dated.any() else None


def own_utc_offset_s(columns: Mapping[str, Series]) -> float | None:
    """Zero for a log whose own times are Unix time."""
    firsts_s = np.array([series.times_s[0] for series in columns.values()])
    return utc_offset_s(firsts_s, firsts_s)
