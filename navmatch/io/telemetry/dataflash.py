"""ArduPilot's onboard log, `.bin`. Its times are seconds since the autopilot started.

pymavlink knows the types of the fields. Its reader is not used, because it gives up at the first damaged record and
prints a line for each damaged byte.
"""

import struct
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError, MissingExtraError
from navmatch.core.types import Array
from navmatch.io.telemetry import logs
from navmatch.io.telemetry.logs import Messages, stream
from navmatch.io.telemetry.recording import Telemetry
from navmatch.io.telemetry.series import Series
from navmatch.io.text import check_file

WANTED = {"ATT", "GPS", "GPS2", "GPA", "GPA2", "POS", "BARO", "MNT", "RFND", "PARM"}
HEAD = 0xA3, 0x95  # then the record's type
FORMAT_TYPE = 0x80
FORMAT = struct.Struct("<3xBB4s16s64s")  # the type that it describes, its length, name, field types and field names
BLOCK_BYTES = 1 << 24
END_PADDING_BYTES = 528
GPS_EPOCH_S = 315_964_800 - 18  # as Unix time, with the leap seconds up to 2017
WEEK_S = 604_800
RANGE_GOOD = 4


def read_dataflash(path: Path, near_lat_lon: tuple[float, float] | None = None) -> Telemetry:
    warnings: list[str] = []
    messages = _read_messages(path, warnings)
    attitude = messages["ATT"]
    columns = stream(attitude.times_s, heading=attitude["Yaw"], pitch=attitude["Pitch"], roll=attitude["Roll"])
    columns |= _gimbal(messages["MNT"].first_instance("I"), columns)
    ranges = messages["RFND"].where(messages["RFND"]["Orient"] == logs.DOWNWARD)
    ranges = ranges.where(ranges["Stat"] == RANGE_GOOD)
    columns |= logs.ranged_height(ranges.times_s, ranges["Dist"], columns)
    fused, barometer = messages["POS"], messages["BARO"].first_instance("I")
    columns |= stream(barometer.times_s, above_takeoff=barometer["Alt"])
    columns |= stream(fused.times_s, above_takeoff=fused["RelHomeAlt"])
    fixes, accuracy = _receiver(messages, warnings)
    columns |= stream(
        fixes.times_s,
        lat=fixes["Lat"],
        lon=fixes["Lng"],
        altitude=fixes["Alt"],
        **logs.receiver_velocity(fixes["Spd"], fixes["GCrs"]),
    )
    if "lat" in columns:
        columns |= stream(accuracy.times_s, gnss_sigma=accuracy["HAcc"])
    dates_s = GPS_EPOCH_S + WEEK_S * fixes["GWk"] + fixes["GMS"] / 1000
    offset_s = logs.utc_offset_s(dates_s, fixes.times_s)
    return Telemetry(columns, "ArduPilot log", utc_offset_s=offset_s, warnings=tuple(warnings))


def _gimbal(mount: Messages, attitude: Mapping[str, Series]) -> dict[str, Series]:
    from_nose_deg = mount["YawB"] + logs.column_at(attitude, "heading", mount.times_s)
    yaw_deg = np.where(np.isfinite(mount["YawE"]), mount["YawE"], from_nose_deg)
    return stream(mount.times_s, gimbal_yaw=yaw_deg % 360, gimbal_pitch=mount["Pitch"], gimbal_roll=mount["Roll"])


def _receiver(messages: Mapping[str, Messages], warnings: list[str]) -> tuple[Messages, Messages]:
    """One receiver's fixes, and their accuracies."""

    def of_receiver(name: str, number: int) -> Messages:
        if "I" in messages[name].fields:
            return messages[name].where(messages[name]["I"] == number)
        return messages[f"{name}2" if number else name]  # older logs name the second receiver's records apart

    reports = {number: of_receiver("GPS", number) for number in (0, 1)}
    fixes = {number: each.where(logs.has_fix(each["Status"])) for number, each in reports.items()}
    names = [_text(name) for name in messages["PARM"].fields.get("Name", ()) if isinstance(name, bytes)]
    best = logs.best_receiver(fixes, dict(zip(names, messages["PARM"]["Value"], strict=False)), warnings)
    return fixes[best], of_receiver("GPA", best)


def _read_messages(path: Path, warnings: list[str]) -> dict[str, Messages]:
    check_file(path)
    content = np.asarray(np.memmap(path, np.uint8, "r"))
    starts = _heads(content)
    types = content[starts + 2]
    lengths, layouts = _descriptions(content, starts[types == FORMAT_TYPE])
    if not layouts:
        raise InputError(f"{path}: not an ArduPilot log, or its first part is lost: it describes no records")
    whole = _whole_records(starts, lengths[types], len(content))
    if (lost := len(content) - lengths[types[whole]].sum()) > END_PADDING_BYTES:
        warnings.append(f"{lost} of its {len(content)} bytes are damaged, and were passed over")
    messages = defaultdict[str, Messages](Messages)
    for name in WANTED & set(layouts):
        kind, layout, field_types = layouts[name]
        messages[name] = _unpack(content, starts[whole & (types == kind)], layout, field_types)
    return messages


def _descriptions(content: Array, starts: Array) -> tuple[Array, dict[str, tuple[int, np.dtype[np.void], str]]]:
    """The length of each type of record; and by name, its type, its layout and the letters of its fields' types."""
    layouts = {}
    lengths = np.zeros(256, int)
    lengths[FORMAT_TYPE] = FORMAT.size
    for start in starts[starts + FORMAT.size <= len(content)]:
        kind, length, *texts = FORMAT.unpack_from(content.data, start)
        name, field_types, field_names = map(_text, texts)
        if lengths[kind] or length < 3 or not name.replace("_", "").isalnum():
            continue
        lengths[kind] = length  # enough to step over a record whose fields are of a type that is not known
        layout = _layout(field_types, field_names.split(","))
        if layout and layout.itemsize == length:
            layouts[name] = kind, layout, field_types
    return lengths, layouts


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode("ascii", errors="replace")


def _heads(content: Array) -> Array:
    """Where the two bytes that start a record are. By chance they occur within records too."""
    found = [np.empty(0, int)]
    for start in range(0, len(content) - 2, BLOCK_BYTES):
        places = start + np.flatnonzero(content[start : min(start + BLOCK_BYTES, len(content) - 2)] == HEAD[0])
        found.append(places[content[places + 1] == HEAD[1]])
    return np.concatenate(found)


def _whole_records(starts: Array, lengths: Array, size: int) -> Array:
    """Records have no checksum. One is believed if another ends where it starts, and another starts where it ends."""
    ends = np.where(lengths > 0, starts + lengths, -1)
    following = np.minimum(np.searchsorted(starts, ends), len(starts) - 1)
    leads_on = starts[following] == ends
    preceded = starts == starts[0]
    preceded[following[leads_on]] = True
    is_last = (ends > starts[-1]) & (ends <= size) & (ends > size - END_PADDING_BYTES)
    return preceded & (leads_on | is_last)


def _field_types() -> Mapping[str, tuple[str, float | None, type]]:
    """By letter: the code for `struct`, and what to multiply by."""
    try:
        from pymavlink.DFReader import FORMAT_TO_STRUCT
    except ModuleNotFoundError as error:
        raise MissingExtraError("Reading ArduPilot's logs", "logs") from error
    return FORMAT_TO_STRUCT


def _layout(field_types: str, names: list[str]) -> np.dtype[np.void] | None:
    """None for a description that is damaged."""
    known = _field_types()
    if not field_types or not set(field_types) <= set(known):
        return None
    if len(set(names)) != len(field_types) or len(names) != len(field_types) or not all(names):
        names = [f"unnamed {index}" for index in range(len(field_types))]
    codes = [known[letter][0] for letter in field_types]
    formats = [f"S{code[:-1]}" if code.endswith("s") else f"<{code}" for code in codes]
    offsets = np.cumsum([3, *(struct.calcsize(f"<{code}") for code in codes)]).tolist()
    return np.dtype({"names": names, "formats": formats, "offsets": offsets[:-1], "itemsize": offsets[-1]})


def _unpack(content: Array, starts: Array, layout: np.dtype[np.void], field_types: str) -> Messages:
    if not len(starts):
        return Messages()
    records = np.lib.stride_tricks.sliding_window_view(content, layout.itemsize)[starts].view(layout)[:, 0]
    fields = {}
    for name, letter in zip(layout.names or (), field_types, strict=True):
        scale = _field_types()[letter][1]
        if records[name].dtype.kind != "S" or name == "Name":
            fields[name] = records[name] / round(1 / scale) if scale else records[name]
    messages = Messages(np.zeros(len(records)), fields)
    if "TimeUS" in fields:
        return Messages(messages["TimeUS"] / 1e6, fields)
    return Messages(messages["T" if "T" in fields else "TimeMS"] / 1e3, fields)  # until 2015; GPS had T for this clock
