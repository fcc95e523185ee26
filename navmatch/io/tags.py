"""Priors and a calibration from a frame's EXIF and DJI's XMP. A tag that makes no sense is left out."""

import html
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, Base

from navmatch.core.camera import Camera, gimbal_attitude
from navmatch.core.errors import InputError
from navmatch.core.priors import Prior
from navmatch.io.images import orientation, read_header

DIAGONAL_35_MM = math.hypot(36, 24)
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
HEADING_ERROR_DEG = 22.0  # a gimbal's compass drifts
ATTITUDE_ERROR_DEG = 2.0
MAX_TILT_DEG = 55  # some aircraft write a pitch of 0 for a camera that looks down


@dataclass(frozen=True)
class Tags:
    """`prior` never holds the position: a frame's GPS tags are used only by those who take them from `lat_lon`."""

    prior: Prior
    camera: Camera | None = None
    lat_lon: tuple[float, float] | None = None


def read_tags(path: str | PathLike[str]) -> Tags:
    if (header := read_header(Path(path))) is None:
        return Tags(Prior())
    xmp = header.info.get("xmp") or b""
    pairs = re.findall(
        r"""drone-dji:(\w+)(?:=["']|>)([^"'<]+)""", xmp if isinstance(xmp, str) else xmp.decode(errors="replace")
    )
    dji = {name: html.unescape(value) for name, value in pairs if value.strip()}
    values: dict[str, Any] = {}
    angles = [_number(dji.get(f"Gimbal{name}Degree")) for name in ("Yaw", "Pitch", "Roll")]
    # A gimbal's angles describe the pixels as they are stored.
    if np.isfinite(angles).all() and abs(angles[1] + 90) < MAX_TILT_DEG and orientation(header) == 1:
        values = dict(zip(("heading_deg", "pitch_deg", "roll_deg"), gimbal_attitude(*angles), strict=True))
    if 1 < (height_m := _number(dji.get("RelativeAltitude"))) < 2e4:
        values["above_takeoff_m"] = height_m
    camera = None
    with suppress(InputError):
        camera = _camera(header, dji) if values else None
    names = (*values, *["camera"] * bool(camera))
    prior = Prior(**values, heading_error_deg=HEADING_ERROR_DEG, attitude_error_deg=ATTITUDE_ERROR_DEG, from_tags=names)
    return Tags(prior, camera, _position(header.info["gps_tags"]))


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan


def _camera(header: Image.Image, dji: Mapping[str, str]) -> Camera | None:
    """Lengths in pixels are those of the frame as it was taken, which may since have been shrunk."""
    exif, (width, height) = header.info["camera_tags"], header.size
    if header.format == "TIFF" and orientation(header) > 4:  # Pillow gives a TIFF's size upright, and others' as stored
        width, height = height, width
    shrink = width / taken if (taken := _number(exif.get(Base.ExifImageWidth))) > 0 else 1.0
    dewarp = [_number(value) for value in dji.get("DewarpData", "").rpartition(";")[2].split(",")]
    if len(dewarp) == 9 and dji.get("DewarpFlag") != "1" and orientation(header) == 1:
        fx, fy, dx, dy = (value * shrink for value in dewarp[:4])
        matrix = np.array([[fx, 0, (width - 1) / 2 + dx], [0, fy, (height - 1) / 2 + dy], [0, 0, 1]])
        return Camera(header.size, matrix, tuple(dewarp[4:]))
    mm_per_unit = MM_PER_UNIT.get(exif.get(Base.FocalPlaneResolutionUnit), math.nan)
    long_side, short_side = max(header.size), min(header.size)
    estimates = (
        _number(dji.get("CalibratedFocalLength")) * shrink,
        _number(exif.get(Base.FocalLength)) * _number(exif.get(Base.FocalPlaneXResolution)) / mm_per_unit * shrink,
        # A 16:9 frame is a crop of a sensor of about 4:3, to whose diagonal the equivalent length refers.
        _number(exif.get(Base.FocalLengthIn35mmFilm))
        * math.hypot(long_side, short_side if short_side > 0.6 * long_side else 0.75 * long_side)
        / DIAGONAL_35_MM,
    )
    if (focal_px := next((estimate for estimate in estimates if estimate > 0), None)) is None:
        return None
    width, height = (height, width) if orientation(header) > 4 else (width, height)
    return Camera(
        (width, height), np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]])
    )


def _position(gps: Mapping[int, Any]) -> tuple[float, float] | None:
    def degrees(tag: GPS, side: GPS, negative: str) -> float:
        parts = gps.get(tag)
        value = (
            sum(_number(part) / 60**index for index, part in enumerate(parts)) if isinstance(parts, tuple) else math.nan
        )
        return -value if gps.get(side) == negative else value

    lat, lon = degrees(GPS.GPSLatitude, GPS.GPSLatitudeRef, "S"), degrees(GPS.GPSLongitude, GPS.GPSLongitudeRef, "W")
    return (lat, lon) if abs(lat) <= 90 and abs(lon) <= 180 and (lat or lon) else None
