"""Priors and a camera from a frame's EXIF and XMP. A tag that makes no sense is left out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, Base

from navmatch.core.camera import Camera
from navmatch.core.geometry import angle_between
from navmatch.core.priors import GIMBAL_ATTITUDE_ERROR_DEG, GIMBAL_HEADING_ERROR_DEG, Prior, gimbal_prior
from navmatch.core.types import Size
from navmatch.io.images import CLOCKWISE_DEG, orientation, read_header
from navmatch.io.lens_tags import digital_zoom, is_turned_unrecorded, tagged_camera
from navmatch.io.xmp import Xmp, finite

# DJI's, Autel's and Parrot's names for angles in earth axes, with a pitch of -90 straight down.
GIMBAL_ANGLES = ("drone-dji:Gimbal{}Degree", "drone:Gimbal{}Degree", "drone-parrot:Camera{}Degree")
AIRFRAME_HEADINGS = ("drone-dji:FlightYawDegree", "drone:FlightYawDegree", "drone-parrot:DroneYawDegree")
# Cameras that write the last of these know only their height above take-off, whatever its name says.
HEIGHTS = ("drone-dji:RelativeAltitude", "drone:RelativeAltitude", "Camera:AboveGroundAltitude")
UNWRITTEN_PITCH_DEG = 2.0  # some aircraft write a pitch of about 0 for a camera that looks down
NAMED = ("heading_deg", "pitch_deg", "roll_deg", "above_takeoff_m")


@dataclass(frozen=True)
class Tags:
    """They describe the frame upright, as `read_image` gives it.

    `prior` never holds the position: a frame's GPS tags are used only by those who take them from `lat_lon`.
    """

    prior: Prior
    camera: Camera | None = None
    lat_lon: tuple[float, float] | None = None
    clockwise_deg: int = 0  # by which the stored pixels are turned to stand upright
    digital_zoom: float = 1.0  # `camera` has it already


def read_tags(path: str | PathLike[str]) -> Tags:
    header = read_header(Path(path))
    if header is None:
        return Tags(Prior())
    exif = header.info["camera_tags"]
    packet = header.info.get("xmp")
    xmp = Xmp(packet if isinstance(packet, bytes | str) else "")
    size = _stored_size(header)
    is_mirrored = orientation(header) in (2, 4, 5, 7)
    clockwise_deg = CLOCKWISE_DEG.get(orientation(header), 0)

    if is_mirrored or is_turned_unrecorded(size, exif):
        prior = Prior()  # the angles describe pixels that now lie some other way
    else:
        prior = _attitude(xmp, make=str(header.info["tags"].get(Base.Make, ""))).turned(clockwise_deg)
    height_m = xmp.number(*HEIGHTS)
    if height_m is not None and 1 < height_m < 2e4:
        prior = replace(prior, above_takeoff_m=height_m)
    prior = replace(prior, from_tags=tuple(name for name in NAMED if getattr(prior, name) is not None))

    camera = tagged_camera(size, exif, Xmp("") if is_mirrored else xmp)
    if camera:
        camera = camera.turned(90 if orientation(header) in (5, 7) else clockwise_deg).unmounted()
    return Tags(prior, camera, _position(header.info["gps_tags"]), clockwise_deg, digital_zoom(exif))


def _stored_size(header: Image.Image) -> Size:
    width, height = header.size
    if header.format == "TIFF" and orientation(header) > 4:  # Pillow gives a TIFF's size upright, and others' as stored
        return height, width
    return width, height


def _attitude(xmp: Xmp, make: str) -> Prior:
    airframe_deg = _angle(xmp, *AIRFRAME_HEADINGS)
    for pattern in GIMBAL_ANGLES:
        yaw, pitch, roll = (_angle(xmp, pattern.format(name)) for name in ("Yaw", "Pitch", "Roll"))
        if pitch is not None and angle_between(pitch, 0) < UNWRITTEN_PITCH_DEG:
            continue
        if (yaw, pitch, roll) != (None, None, None):
            return gimbal_prior(yaw, pitch, roll, airframe_deg)
    yaw, pitch, roll = (_angle(xmp, f"Camera:{name}") for name in ("Yaw", "Pitch", "Roll"))
    if make.lower().startswith("sensefly"):
        roll = None  # programs disagree on its sign
    if (yaw, pitch, roll, airframe_deg) == (None, None, None, None):
        return Prior()
    # Pix4D's angles are ours: a pitch of 0 looks down.
    return Prior(
        heading_deg=airframe_deg if yaw is None else yaw,
        pitch_deg=_tilt(pitch),
        roll_deg=_tilt(roll),
        heading_error_deg=GIMBAL_HEADING_ERROR_DEG,
        attitude_error_deg=GIMBAL_ATTITUDE_ERROR_DEG,
        gimballed=True,
        airframe_heading_deg=None if airframe_deg is None else airframe_deg % 360,
    )


def _angle(xmp: Xmp, *names: str) -> float | None:
    angle = xmp.number(*names)
    return angle if angle is not None and abs(angle) <= 360 else None


def _tilt(angle_deg: float | None) -> float | None:
    if angle_deg is None or angle_between(angle_deg, 0) > 90:
        return None
    return (angle_deg + 180) % 360 - 180


def _position(gps: Mapping[int, Any]) -> tuple[float, float] | None:
    lat = _degrees(gps.get(GPS.GPSLatitude), is_negative=gps.get(GPS.GPSLatitudeRef) == "S")
    lon = _degrees(gps.get(GPS.GPSLongitude), is_negative=gps.get(GPS.GPSLongitudeRef) == "W")
    if lat is None or lon is None or abs(lat) > 90 or abs(lon) > 180:
        return None
    return (lat, lon) if lat or lon else None  # a receiver with no position writes zeros


def _degrees(parts: Any, is_negative: bool) -> float | None:
    """From degrees, minutes and seconds."""
    if not isinstance(parts, tuple):
        return None
    degrees = 0.0
    for index, part in enumerate(parts[:3]):
        number = finite(part)
        if number is None:
            return None
        degrees += number / 60**index
    return -degrees if is_negative else degrees
