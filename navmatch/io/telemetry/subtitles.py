"""The subtitles that DJI aircraft write beside a video. Each family of aircraft words them in its own way."""

import math
import re
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.geo import WGS84
from navmatch.core.gnss import Gnss
from navmatch.core.types import Array
from navmatch.io.telemetry.columns import GIMBAL
from navmatch.io.telemetry.logs import in_order
from navmatch.io.telemetry.recording import Telemetry
from navmatch.io.telemetry.series import measured
from navmatch.io.text import read_bytes

MAX_BYTES = 1 << 30
METRES_PER_DEGREE = 111_320
NEAR_THE_MAP_M = 200_000

# In these patterns, # is a number. Each starts with plain text, which `re` finds many times quicker than a choice.
# A number must be followed by something, or it may have been cut short with the file.
NUMBER = r"([+-]?\d{1,9}(?:\.\d{1,15})?)(?=[^\d.])"
STAMP = re.compile(r"\n *(\d{1,3}):(\d\d):(\d\d)[,.](\d{3}) *-->")
ANGLES = r" ?\( *#[^,\n]{0,3}, *#[^,\n]{0,3}, *#"
YAW_PITCH_ROLL = r" ?: ?Yaw ?: ?#, ?Pitch ?: ?#, ?Roll ?: ?#"
FIELDS = {
    r"latitude *: *#": ("lat",),
    r"longitude *: *#": ("lon",),
    r"longtitude *: *#": ("lon",),  # sic
    r"rel_alt *: *#": ("above_takeoff",),
    r"BAROMETER *[:(] *#(ft)?": ("above_takeoff",),
    r"Hb: *#(ft)?": ("above_takeoff",),
    r", H +#(ft)?": ("above_takeoff",),
    r"abs_alt *: *#": ("altitude",),
    r"\[altitude *: *#": ("altitude",),
    r"gb_yaw *: *#": ("gimbal_yaw",),
    r"gb_pitch *: *#": ("gimbal_pitch",),
    r"gb_roll *: *#": ("gimbal_roll",),
    r"G\.PRY" + ANGLES: ("gimbal_pitch", "gimbal_roll", "gimbal_yaw"),
    r"F\.PRY" + ANGLES: ("pitch", "roll", "heading"),
    r"Gimbal" + YAW_PITCH_ROLL: GIMBAL,
    r"Drone" + YAW_PITCH_ROLL: ("heading", "pitch", "roll"),
    r"focal_len *: *#": ("focal_35mm",),
    r"dzoom_ratio *: *#": ("zoom",),
    r"DZOOM +#": ("zoom",),
    r"GPS ?\( *#, *#": ("first", "second"),
    r"RTK ?\( *#, *#": ("first", "second"),
}
# The dialects whose order within GPS(a, b) is known, and whether the latitude comes first.
DIALECTS = {
    r"GPS\([^()]{,60}\dM\) BAROMETER:": True,  # Matrice 300
    r"HOME\([^()]{,60}\) \d{4}\.": False,  # Phantom, Inspire and Mavic Pro
    r"\), D [\d.]{1,12}(m|ft), H ": False,  # Mini, Phantom 4 RTK
}


def read_subtitles(path: Path, near_lat_lon: tuple[float, float] | None = None) -> Telemetry:
    # Everything that is read is ASCII, and a damaged byte elsewhere should cost nothing.
    text = "\n" + read_bytes(path, MAX_BYTES).decode("ascii", errors="ignore").replace("\r", "\n")
    starts, stamps = _find(STAMP, text)
    if not len(starts):
        raise InputError(f"{path}: not a subtitle file: it has no line like 00:00:01,000 --> 00:00:02,000")
    times_s = (np.array(stamps, float) @ [3_600_000, 60_000, 1000, 1]) / 1000
    values = _fields(text, starts)
    notes: list[str] = []
    warnings: list[str] = []
    if "first" in values:
        _settle_position(values, text, near_lat_lon, notes, warnings)
    if ("lat" in values) != ("lon" in values):
        values.pop("lat" if "lat" in values else "lon")
    if "lat" in values:
        values["gnss_sigma"] = np.full(len(starts), _sigma_m(text))
    if not any(name in values for name in GIMBAL):  # the camera hangs on a gimbal, whether or not its angles are given
        values.pop("pitch", None)
        values.pop("roll", None)
    _scale_lens(values, text)
    kept = in_order(times_s)
    if len(kept) < 0.9 * len(times_s) - 2:
        raise InputError(f"{path}: time runs backwards; does it hold the subtitles of several videos?")
    if len(kept) < len(times_s):
        warnings.append(f"{len(times_s) - len(kept)} subtitles are out of order, and were left out")
    return Telemetry(
        measured(times_s[kept], **{name: column[kept] for name, column in values.items()}),
        "DJI subtitles",
        row_times_s=times_s[kept],
        shares_video_clock=True,
        notes=tuple(notes),
        warnings=tuple(warnings),
    )


def _find(pattern: re.Pattern[str], text: str) -> tuple[Array, list[tuple[str, ...]]]:
    starts = []
    groups = []
    for match in pattern.finditer(text):
        starts.append(match.start())
        groups.append(match.groups())
    return np.array(starts, int), groups


def _fields(text: str, starts: Array) -> dict[str, Array]:
    """A value for each subtitle, and NaN where it has none."""
    values: dict[str, Array] = {}
    for pattern, names in FIELDS.items():
        places, groups = _find(re.compile(pattern.replace("#", NUMBER)), text)
        if not groups:
            continue
        # Where a stamp is damaged, its values follow those of the subtitle before, whose own must stand.
        entries, firsts = np.unique(np.searchsorted(starts, places) - 1, return_index=True)
        firsts = firsts[entries >= 0]
        scale = 0.3048 if groups[0][-1] == "ft" else 1.0
        for index, name in enumerate(names):
            column = values.setdefault(name, np.full(len(starts), np.nan))
            column[entries[entries >= 0]] = scale * np.array([each[index] for each in groups], float)[firsts]
    return values


def _settle_position(
    values: dict[str, Array], text: str, near_lat_lon: tuple[float, float] | None, notes: list[str], warnings: list[str]
) -> None:
    first, second = values.pop("first"), values.pop("second")
    placed = np.isfinite(first) & ((first != 0) | (second != 0))
    if not placed.any():
        return
    typical = float(np.median(first[placed])), float(np.median(second[placed]))
    order = _order(typical, text, near_lat_lon)
    if order is None:
        warnings.append("GPS(a, b) does not say which is the latitude, so it gives no position; give --near")
        return
    latitude_first, evidence = order
    values["lat"], values["lon"] = (first, second) if latitude_first else (second, first)
    notes.append(f"In GPS(a, b) the {'latitude' if latitude_first else 'longitude'} comes first, going by {evidence}.")


def _order(pair: tuple[float, float], text: str, near_lat_lon: tuple[float, float] | None) -> tuple[bool, str] | None:
    """Whether the latitude comes first, and what shows it."""
    a, b = pair
    if abs(a) > 90 or abs(b) > 90:
        return abs(a) <= 90, "the values"
    if near_lat_lon is not None:
        lat, lon = near_lat_lon
        straight_m = WGS84.inv(lon, lat, b, a)[2]
        swapped_m = WGS84.inv(lon, lat, a, b)[2]
        nearer_m, farther_m = sorted([straight_m, swapped_m])
        if nearer_m < NEAR_THE_MAP_M and farther_m > 2 * nearer_m + 5000:
            return straight_m < swapped_m, "the map"
    for pattern, latitude_first in DIALECTS.items():
        if re.search(pattern, text):
            return latitude_first, "this family of aircraft"
    return None


def _sigma_m(text: str) -> float:
    """Older aircraft round a position to four decimals, which is 11 m."""
    written = re.findall(r"(?:latitude *:|GPS ?\(|RTK ?\() *[+-]?\d{1,3}\.(\d+)", text[:100_000])
    decimals = max([4, *map(len, written)]) if written else 6
    return round(math.hypot(Gnss.sigma_m, METRES_PER_DEGREE * 10.0**-decimals / math.sqrt(12)), 1)


def _scale_lens(values: dict[str, Array], text: str) -> None:
    """Aircraft that write no decimal point give tenths of a millimetre, and ten-thousandths of zoom."""
    if "zoom" in values:
        values["zoom"] = np.where(values["zoom"] >= 1000, values["zoom"] / 10_000, values["zoom"])
    if "focal_35mm" not in values:
        return
    focal = values["focal_35mm"]
    if re.search(r"focal_len *: *\d{3,}[^\d.]", text[:100_000]):
        focal /= 10
    zoom = values.get("zoom", np.ones_like(focal))
    known = (focal > 0) & (zoom >= 1)
    if known.any() and np.ptp(zoom[known]) > 0.1:
        unzoomed = focal[known] / zoom[known]
        if np.ptp(unzoomed) < 0.05 * unzoomed.min():  # the focal length follows the zoom, which must not count twice
            focal[known] = unzoomed
