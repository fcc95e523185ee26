"""A ground station's record of MAVLink messages, `.tlog`. Its times are Unix time, by the ground station's clock."""

import mmap
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from navmatch.core.errors import InputError, MissingExtraError
from navmatch.core.types import Array
from navmatch.io.telemetry import logs
from navmatch.io.telemetry.logs import Messages, stream
from navmatch.io.telemetry.recording import Telemetry
from navmatch.io.telemetry.series import Series
from navmatch.io.text import check_file

RECEIVER = ("fix_type", "lat", "lon", "alt", "vel", "cog", "h_acc")
WANTED = {
    "ATTITUDE": ("time_boot_ms", "yaw", "pitch", "roll"),
    "GLOBAL_POSITION_INT": ("time_boot_ms", "relative_alt"),
    "GPS_RAW_INT": RECEIVER,
    "GPS2_RAW": RECEIVER,
    "DISTANCE_SENSOR": ("orientation", "current_distance", "min_distance", "max_distance"),
    "GIMBAL_DEVICE_ATTITUDE_STATUS": ("flags", "q"),
    "MOUNT_ORIENTATION": ("yaw", "pitch", "roll"),
    "MOUNT_STATUS": ("pointing_a", "pointing_b"),
    "PARAM_VALUE": ("param_id", "param_value"),
}
STAMP_BYTES = 8  # before each message: microseconds, with the high byte first
UNKNOWN = 65535
STEADY_FOR_S = 10.0  # the link's least delay is taken as constant for this long
MAX_JITTER_S = 0.5

Sender = tuple[int, int]  # system and component


def read_tlog(path: Path, near_lat_lon: tuple[float, float] | None = None) -> Telemetry:
    warnings: list[str] = []
    messages = _read_messages(path, warnings)
    attitude, fused = messages["ATTITUDE"], messages["GLOBAL_POSITION_INT"]
    yaw_deg, pitch_deg, roll_deg = (np.degrees(attitude[name]) for name in ("yaw", "pitch", "roll"))
    columns = stream(_without_jitter(attitude), heading=yaw_deg % 360, pitch=pitch_deg, roll=roll_deg)
    columns |= _gimbal(messages, columns)
    ranges = messages["DISTANCE_SENSOR"].where(messages["DISTANCE_SENSOR"]["orientation"] == logs.DOWNWARD)
    ranges = logs.within_range(ranges)
    columns |= logs.ranged_height(ranges.times_s, ranges["current_distance"] / 100, columns)
    columns |= stream(_without_jitter(fused), above_takeoff=fused["relative_alt"] / 1000)
    columns |= _receiver(messages, warnings)
    offset_s = logs.own_utc_offset_s(columns)
    return Telemetry(columns, "MAVLink telemetry log", utc_offset_s=offset_s, warnings=tuple(warnings))


def _receiver(messages: Mapping[str, Messages], warnings: list[str]) -> dict[str, Series]:
    reports = messages["GPS_RAW_INT"], messages["GPS2_RAW"]
    by_number = {number: each.where(logs.has_fix(each["fix_type"])) for number, each in enumerate(reports)}
    names = messages["PARAM_VALUE"].fields.get("param_id", ())
    parameters = dict(zip(names, messages["PARAM_VALUE"]["param_value"], strict=True))
    fixes = by_number[logs.best_receiver(by_number, parameters, warnings)]
    speed_m_s = np.where((fixes["vel"] == UNKNOWN) | (fixes["cog"] == UNKNOWN), np.nan, fixes["vel"] / 100)
    return stream(
        fixes.times_s,
        lat=fixes["lat"] / 1e7,
        lon=fixes["lon"] / 1e7,
        altitude=fixes["alt"] / 1000,
        gnss_sigma=fixes["h_acc"] / 1000,
        **logs.receiver_velocity(speed_m_s, fixes["cog"] / 100),
    )


def _gimbal(messages: Mapping[str, Messages], attitude: Mapping[str, Series]) -> dict[str, Series]:
    """From the newest of the three messages that gimbals have used."""
    if status := messages["GIMBAL_DEVICE_ATTITUDE_STATUS"]:
        return logs.gimbal_status(status, status["flags"], attitude)
    if mount := messages["MOUNT_ORIENTATION"]:
        yaw_deg = mount["yaw"] + logs.column_at(attitude, "heading", mount.times_s)
        return stream(mount.times_s, gimbal_yaw=yaw_deg % 360, gimbal_pitch=mount["pitch"], gimbal_roll=mount["roll"])
    mount = messages["MOUNT_STATUS"]  # which does not say what its yaw is from
    return stream(mount.times_s, gimbal_pitch=mount["pointing_a"] / 100, gimbal_roll=mount["pointing_b"] / 100)


def _without_jitter(messages: Messages) -> Array:
    """A radio delivers messages in bursts. The autopilot's own stamps show how much later than usual each one came."""
    if not messages:
        return messages.times_s
    delays_s = messages.times_s - messages["time_boot_ms"] / 1000
    _, spells = np.unique(messages.times_s // STEADY_FOR_S, return_inverse=True)
    least_s = np.full(spells.max() + 1, np.inf)
    np.minimum.at(least_s, spells, delays_s)
    late_s = delays_s - least_s[spells]
    if np.median(late_s) > MAX_JITTER_S / 2:  # a simulator, whose clock runs at a pace of its own
        return messages.times_s
    return messages.times_s - np.where(late_s < MAX_JITTER_S, late_s, 0)


def _read_messages(path: Path, warnings: list[str]) -> dict[str, Messages]:
    """Those of the aircraft that sent the most, each kind from one of its components."""
    rows: dict[tuple[Sender, str], list[tuple[Any, ...]]] = defaultdict(list)
    for time_s, message in _decode(path, warnings):
        kind = message.get_type()
        sender = message.get_srcSystem(), message.get_srcComponent()
        rows[sender, kind].append((time_s, *(getattr(message, name) for name in WANTED[kind])))
    if not rows:
        raise InputError(f"{path}: not a MAVLink telemetry log, or one with no attitude or position in it")
    counts = Counter[int]()
    for ((system, _), kind), each in rows.items():
        counts[system] += len(each) if kind != "PARAM_VALUE" else 0
    aircraft = max(counts, key=counts.__getitem__)
    if len({system for (system, _), kind in rows if kind == "ATTITUDE"}) > 1:
        warnings.append(f"holds several aircraft; system {aircraft}, which sent the most, was read")
    messages = defaultdict[str, Messages](Messages)
    for ((system, _), kind), each in rows.items():
        if system == aircraft and len(each) > len(messages[kind]):
            times_s, *values = (np.array(column) for column in zip(*each, strict=True))
            messages[kind] = Messages(times_s, dict(zip(WANTED[kind], values, strict=True)))
    return messages


def _decode(path: Path, warnings: list[str]) -> Iterator[tuple[float, Any]]:
    """The wanted messages are found by their headers and proved by their checksums, so damage costs only itself."""
    try:
        from pymavlink.dialects.v20 import ardupilotmega as mavlink
    except ModuleNotFoundError as error:
        raise MissingExtraError("Reading MAVLink logs", "logs") from error
    check_file(path)
    codec = mavlink.MAVLink(None)
    damaged = 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for start, end in _frames(content, [getattr(mavlink, f"MAVLINK_MSG_ID_{kind}") for kind in WANTED]):
            try:
                message = codec.decode(bytearray(content[start:end]))
            except mavlink.MAVError:
                damaged += 1
                continue
            yield int.from_bytes(content[start - STAMP_BYTES : start], "big") / 1e6, message
    if damaged:
        warnings.append(f"{damaged} of its messages are damaged, and were passed over")


def _frames(content: mmap.mmap, ids: list[int]) -> list[tuple[int, int]]:
    """Where messages with these numbers start and end, in either version of MAVLink."""
    short_ids = b"|".join(re.escape(bytes([each])) for each in ids if each < 256)
    long_ids = b"|".join(re.escape(each.to_bytes(3, "little")) for each in ids)
    after_stamp = rb"(?<=\x00[\x00-\x0f].{7})"  # of a date before the year 2112
    frames = []
    for match in re.finditer(rb"\xfe%s(?=(.)...(?:%s))" % (after_stamp, short_ids), content, re.DOTALL):
        frames.append((match.start(), match.start() + 8 + match[1][0]))
    for match in re.finditer(rb"\xfd%s(?=(.)([\0\1])....(?:%s))" % (after_stamp, long_ids), content, re.DOTALL):
        signature_bytes = 13 if match[2][0] else 0
        frames.append((match.start(), match.start() + 12 + match[1][0] + signature_bytes))
    return sorted(frames)
