"""Telemetry in a ROS bag: the standard messages, as MAVROS and DJI's SDK publish them, and PX4's own."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from navmatch.io.bags import Bag
from navmatch.io.telemetry import logs
from navmatch.io.telemetry.logs import Messages, stream
from navmatch.io.telemetry.recording import Telemetry
from navmatch.io.telemetry.series import Series
from navmatch.io.telemetry.ulog import px4_columns

FUSED = re.compile(r"global_position/global$|filtered|fused|ekf")  # positions that are an estimator's
PX4_TOPICS = {
    "SensorGps": "sensor_gps",
    "VehicleAttitude": "vehicle_attitude",
    "VehicleLocalPosition": "vehicle_local_position",
    "HomePosition": "home_position",
}
Fields = dict[str, Any]


def _fix(message: Any) -> Fields:
    east_m2, north_m2 = message.position_covariance[[0, 4]]
    variance_m2 = (east_m2 + north_m2) / 2 if message.position_covariance_type else np.nan
    position = {"lat": message.latitude, "lon": message.longitude, "altitude": message.altitude}
    return position | {"status": message.status.status, "variance_m2": variance_m2}


def _orientation(quaternion: Any, header: Any) -> Fields:
    return {"q": (quaternion.w, quaternion.x, quaternion.y, quaternion.z), "ned": header.frame_id.endswith("_ned")}


def _imu(message: Any) -> Fields:
    return _orientation(message.orientation, message.header) | {"absent": message.orientation_covariance[0] == -1}


def _px4(message: Any) -> Fields:
    return {name: value for name, value in vars(message).items() if name == "q" or isinstance(value, int | float)}


# What is read: the message's type, how its topic's name must end, its part in the telemetry, and its fields.
SOURCES: list[tuple[str, str, str, Callable[[Any], Fields]]] = [
    ("NavSatFix", "", "position", _fix),
    ("TwistStamped", "gps_vel", "velocity", lambda each: {"east": each.twist.linear.x, "north": each.twist.linear.y}),
    ("Imu", "", "attitude", _imu),
    ("QuaternionStamped", "/attitude", "attitude", lambda each: _orientation(each.quaternion, each.header)),
    ("Float64", "rel_alt", "height", lambda each: {"height_m": each.data}),
    ("Float32", "height_above_takeoff", "height", lambda each: {"height_m": each.data}),
    *((kind, "", name, _px4) for kind, name in PX4_TOPICS.items()),
]


def read_bag(path: Path, near_lat_lon: tuple[float, float] | None = None) -> Telemetry:
    warnings: list[str] = []
    parts = _read_parts(path, warnings)
    px4_topics = {name: max(parts[name].values(), key=len, default=Messages()) for name in PX4_TOPICS.values()}
    columns = px4_columns(defaultdict(Messages, px4_topics))
    fused = [topic for topic in parts["position"] if FUSED.search(topic)]
    parts["position"] = {topic: each for topic, each in parts["position"].items() if topic not in fused}
    notes = []
    for part, convert in CONVERTERS.items():
        found = {topic: each for topic, messages in parts[part].items() if (each := convert(messages))}
        if found:
            topic = max(found, key=lambda each: ("mavros" in each, len(parts[part][each])))
            columns |= found[topic]
            notes.append(f"The {part} is from {topic}.")
    if fused and "lat" not in columns:
        warnings.append(f"{fused[0]} is an estimate and no receiver's own position, so it is not used")
    offset_s = logs.own_utc_offset_s(columns)
    return Telemetry(columns, "ROS bag", utc_offset_s=offset_s, notes=tuple(notes), warnings=tuple(warnings))


def _position(fixes: Messages) -> dict[str, Series]:
    fixes = fixes.where(fixes["status"] >= 0)
    sigma_m = np.sqrt(fixes["variance_m2"])
    return stream(fixes.times_s, lat=fixes["lat"], lon=fixes["lon"], altitude=fixes["altitude"], gnss_sigma=sigma_m)


def _attitude(orientations: Messages) -> dict[str, Series]:
    """ROS turns a body that points forward, left and up from east, north and up, unless its frame is named _ned."""
    orientations = orientations.where(orientations["absent"] != 1)
    if not orientations.quaternions[:, 1:].any():  # a driver that measures none leaves it at rest
        return {}
    yaw_deg, pitch_deg, roll_deg = logs.euler_deg(orientations.quaternions)
    is_ned = orientations["ned"] == 1
    heading_deg = np.where(is_ned, yaw_deg, 90 - yaw_deg) % 360
    return stream(
        orientations.times_s, heading=heading_deg, pitch=np.where(is_ned, pitch_deg, -pitch_deg), roll=roll_deg
    )


CONVERTERS: Mapping[str, Callable[[Messages], dict[str, Series]]] = {
    "position": _position,
    "velocity": lambda each: stream(each.times_s, gnss_velocity_east=each["east"], gnss_velocity_north=each["north"]),
    "attitude": _attitude,
    "height": lambda each: stream(each.times_s, above_takeoff=each["height_m"]),
}


def _read_parts(path: Path, warnings: list[str]) -> dict[str, dict[str, Messages]]:
    """The messages of each topic, under its part in the telemetry."""
    with Bag(path) as bag:
        sources = {
            topic: (part, extract)
            for topic, kind in bag.topics.items()
            for wanted, ending, part, extract in SOURCES
            if kind == wanted and topic.endswith(ending)
        }
        times_s = defaultdict(list)
        fields: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for topic, time_s, values in bag.read({topic: extract for topic, (_, extract) in sources.items()}):
            times_s[topic].append(time_s)
            for name, value in values.items():
                fields[topic][name].append(value)
        if bag.damage:
            warnings.append(bag.damage)
    parts: dict[str, dict[str, Messages]] = defaultdict(dict)
    for topic, columns in fields.items():
        arrays = {name: np.array(column) for name, column in columns.items()}
        parts[sources[topic][0]][topic] = Messages(np.array(times_s[topic]), arrays)
    return parts
