"""PX4's onboard log, `.ulg`. Its times are seconds since the autopilot started."""

import io
from collections import defaultdict
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError, MissingExtraError
from navmatch.io.telemetry import logs
from navmatch.io.telemetry.logs import Messages, stream
from navmatch.io.telemetry.recording import Telemetry
from navmatch.io.telemetry.series import Series
from navmatch.io.text import check_file

RECEIVER_TOPICS = ("vehicle_gps_position", "sensor_gps")
TOPICS = (
    *RECEIVER_TOPICS,
    "vehicle_attitude",
    "vehicle_local_position",
    "home_position",
    "distance_sensor",
    "gimbal_device_attitude_status",
)


def read_ulog(path: Path, near_lat_lon: tuple[float, float] | None = None) -> Telemetry:
    warnings: list[str] = []
    topics = _read_topics(path, warnings)
    fixes = _fixes(topics)
    offset_s = logs.utc_offset_s(fixes["time_utc_usec"] / 1e6, fixes.times_s)
    return Telemetry(px4_columns(topics), "PX4 log", utc_offset_s=offset_s, warnings=tuple(warnings))


def px4_columns(topics: Mapping[str, Messages]) -> dict[str, Series]:
    """`topics` has an entry, perhaps empty, for each of `TOPICS`. PX4 gives ROS 2 the same ones."""
    attitude = topics["vehicle_attitude"]
    yaw_deg, pitch_deg, roll_deg = logs.euler_deg(attitude.quaternions)
    columns = stream(attitude.times_s, heading=yaw_deg, pitch=pitch_deg, roll=roll_deg)
    gimbal = topics["gimbal_device_attitude_status"]
    columns |= logs.gimbal_status(gimbal, gimbal["device_flags"], columns)
    ranges = topics["distance_sensor"].where(topics["distance_sensor"]["orientation"] == logs.DOWNWARD)
    ranges = logs.within_range(ranges)
    columns |= logs.ranged_height(ranges.times_s, ranges["current_distance"], columns)
    return (
        columns | _above_takeoff(topics["vehicle_local_position"], topics["home_position"]) | _receiver(_fixes(topics))
    )


def _fixes(topics: Mapping[str, Messages]) -> Messages:
    return max((topics[name].where(logs.has_fix(topics[name]["fix_type"])) for name in RECEIVER_TOPICS), key=len)


def _receiver(fixes: Messages) -> dict[str, Series]:
    if "latitude_deg" in fixes.fields:
        lat, lon, altitude_m = fixes["latitude_deg"], fixes["longitude_deg"], fixes["altitude_msl_m"]
    else:
        lat, lon, altitude_m = fixes["lat"] / 1e7, fixes["lon"] / 1e7, fixes["alt"] / 1000
    has_velocity = fixes["vel_ned_valid"] == 1
    return stream(
        fixes.times_s,
        lat=lat,
        lon=lon,
        altitude=altitude_m,
        gnss_sigma=fixes["eph"],
        gnss_velocity_east=np.where(has_velocity, fixes["vel_e_m_s"], np.nan),
        gnss_velocity_north=np.where(has_velocity, fixes["vel_n_m_s"], np.nan),
    )


def _above_takeoff(local: Messages, home: Messages) -> dict[str, Series]:
    """PX4's z points down from where its estimator started, which stands in for a home that was never set."""
    home = home.where(np.isfinite(home["z"]))
    home_z_m = np.zeros(len(local))
    if home:
        home_z_m = home["z"][np.maximum(np.searchsorted(home.times_s, local.times_s, side="right") - 1, 0)]
    return stream(local.times_s, above_takeoff=np.where(local["z_valid"] == 0, np.nan, home_z_m - local["z"]))


def _read_topics(path: Path, warnings: list[str]) -> dict[str, Messages]:
    try:
        from pyulog import ULog
    except ModuleNotFoundError as error:
        raise MissingExtraError("Reading PX4's logs", "logs") from error
    check_file(path)
    try:
        with path.open("rb") as file, redirect_stdout(io.StringIO()):  # pyulog prints its complaints among our results
            log = ULog(file, list(TOPICS))
    except Exception as error:  # damage raises errors of every kind
        raise InputError(f"{path}: not a PX4 log, or its first part is damaged") from error
    if log.file_corruption:
        warnings.append("parts of it are damaged, and were passed over")
    topics = defaultdict[str, Messages](Messages)
    for topic in log.data_list:
        if "timestamp" in topic.data:
            messages = Messages(topic.data["timestamp"] / 1e6, topic.data)
            topics[topic.name] = max(topics[topic.name], messages, key=_usable_count)
    return topics


def _usable_count(messages: Messages) -> int:
    """Decides between several instruments on one topic."""
    if "fix_type" in messages.fields:
        return int(logs.has_fix(messages["fix_type"]).sum())
    if "orientation" in messages.fields:
        return int((messages["orientation"] == logs.DOWNWARD).sum())
    return len(messages)
