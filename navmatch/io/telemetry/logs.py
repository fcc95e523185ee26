"""What the readers of logs share: a log is several streams of messages, any of which may be damaged."""

from bisect import bisect_right
from collections.abc import Mapping

import numpy as np

from navmatch.core.types import Array
from navmatch.io.telemetry.columns import TIME_LIMIT_S
from navmatch.io.telemetry.series import Series, measured

FIX_3D = 3  # MAVLink, ArduPilot and PX4 all number a receiver's states so
STRAY_S = 600.0  # a first or last message this far from the next has a damaged time
MAX_RANGE_TILT_DEG = 30.0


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


def stream(times_s: Array, where: Array | None = None, **columns: Array) -> dict[str, Series]:
    """One kind of message as columns. `where` marks the messages to believe."""
    indices = np.arange(len(times_s)) if where is None else np.flatnonzero(where)
    indices = indices[in_order(times_s[indices])]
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


def ranged_height(times_s: Array, range_m: Array, where: Array, attitude: Mapping[str, Series]) -> dict[str, Series]:
    """The height above the ground, from a rangefinder that points down from the airframe."""
    pitch, roll = (np.radians(column_at(attitude, name, times_s)) for name in ("pitch", "roll"))
    upright = np.cos(pitch) * np.cos(roll)
    return stream(times_s, where & (upright > np.cos(np.radians(MAX_RANGE_TILT_DEG))), height=range_m * upright)


def gimbal_status(
    times_s: Array, quaternions: Array, flags: Array, attitude: Mapping[str, Series]
) -> dict[str, Series]:
    """MAVLink's GIMBAL_DEVICE_ATTITUDE_STATUS, whose yaw is from north or from the nose, as its flags say."""
    yaw_lock, in_vehicle_frame, in_earth_frame = ((flags.astype(int) & bit) != 0 for bit in (16, 32, 64))
    from_north = in_earth_frame | (yaw_lock & ~in_vehicle_frame)
    yaw_deg, pitch_deg, roll_deg = euler_deg(quaternions)
    yaw_deg = np.where(from_north, yaw_deg, yaw_deg + column_at(attitude, "heading", times_s)) % 360
    return stream(times_s, gimbal_yaw=yaw_deg, gimbal_pitch=pitch_deg, gimbal_roll=roll_deg)


def typical(values: Array) -> float | None:
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else None
