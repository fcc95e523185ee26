"""Calibrations from OpenCV's FileStorage (YAML, JSON or XML), ROS's `camera_info` and Kalibr's camchain."""

import logging
import re
import unicodedata
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import yaml
from defusedxml.ElementTree import fromstring

from navmatch.core.camera import CALIBRATED_FOCAL_ERROR, Camera
from navmatch.core.errors import InputError
from navmatch.core.types import Array, Size
from navmatch.io.text import read_text

# Each field, and the keys that may hold it, in lower case and with no underscores.
NAMES = {
    "camera_matrix": ("cameramatrix", "k", "m", "mtx", "intrinsicmatrix"),
    "distortion_coefficients": (
        "distortioncoefficients", "distortioncoeffs", "d", "dist", "distcoeffs", "distcoeff", "distortion",
    ),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "distortion_model": ("distortionmodel",),
    "fisheye_model": ("fisheyemodel",),
    "camera_model": ("cameramodel",),
    "intrinsics": ("intrinsics",),
    "resolution": ("resolution",),
    "mount_deg": ("mountdeg",),
    "focal_error": ("focalerror",),
}  # fmt: skip
IS_FISHEYE = {
    "plumb_bob": False, "rational_polynomial": False, "radtan": False, "none": False,
    "equidistant": True, "equi": True, "fisheye": True,
}  # fmt: skip
CHAIN_MEMBER = re.compile(r"cam\d+")
MAX_BYTES = 4 << 20

Fields = Mapping[str, Any]
log = logging.getLogger(__name__)


def read_camera(
    path: str | PathLike[str], mount_deg: tuple[float, float, float] | None = None, frame_size: Size | None = None
) -> Camera:
    """`mount_deg` is the camera's yaw, pitch and roll in the airframe, and overrides the file's.

    Of a Kalibr chain, `FILE:cam1` names one camera. Otherwise it is the first of `frame_size`, or else the first.
    """
    path, member = _file_and_member(Path(path))
    content = _parsed(path)
    try:
        chain = {key: value for key, value in content.items() if CHAIN_MEMBER.fullmatch(key.lower())}
        if chain or member:
            content = _chosen(path, chain, member, frame_size)
        return _camera(_fields(content), mount_deg)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _file_and_member(path: Path) -> tuple[Path, str | None]:
    name, _, member = path.name.rpartition(":")
    if name and CHAIN_MEMBER.fullmatch(member):
        return path.with_name(name), member
    return path, None


def _chosen(path: Path, chain: Fields, member: str | None, frame_size: Size | None) -> Fields:
    cameras = {name.lower(): value for name, value in chain.items() if isinstance(value, Mapping)}
    if not cameras or (member and member not in cameras):
        raise InputError(f"has no camera {member or next(iter(chain))}")
    if member:
        return cameras[member]
    names = [name for name, camera in cameras.items() if _size(_fields(camera)) == frame_size] or list(cameras)
    if len(names) > 1:
        log.warning(
            "%s: holds several cameras, and %s is used; write %s:%s for another", path, names[0], path, names[1]
        )
    return cameras[names[0]]


def _camera(fields: Fields, mount_deg: tuple[float, float, float] | None) -> Camera:
    size = _size(fields)
    matrix = _matrix(fields)
    distortion = _distortion(fields)
    if mount_deg is None:
        yaw, pitch, roll = _numbers(fields, "mount_deg", 3).tolist() if "mount_deg" in fields else (0.0, 0.0, 0.0)
        mount_deg = yaw, pitch, roll
    focal_error = float(_numbers(fields, "focal_error", 1)[0]) if "focal_error" in fields else CALIBRATED_FOCAL_ERROR
    return Camera(size, matrix, tuple(distortion.tolist()), _is_fisheye(fields, distortion), mount_deg, focal_error)


def _size(fields: Fields) -> Size:
    if "resolution" in fields and "image_width" not in fields:
        width, height = _numbers(fields, "resolution", 2)
        return int(width), int(height)
    return int(_numbers(fields, "image_width", 1)[0]), int(_numbers(fields, "image_height", 1)[0])


def _matrix(fields: Fields) -> Array:
    if "intrinsics" not in fields or "camera_matrix" in fields:
        return _numbers(fields, "camera_matrix", 9).reshape(3, 3)
    model = fields.get("camera_model", "pinhole")
    if not isinstance(model, str) or model.lower() != "pinhole":
        raise InputError("its camera_model is not pinhole; calibrate as pinhole-radtan or pinhole-equi")
    fx, fy, cx, cy = _numbers(fields, "intrinsics", 4)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def _distortion(fields: Fields) -> Array:
    model = fields.get("distortion_model")
    if isinstance(model, str) and model.lower() == "none":
        return np.zeros(0)
    return _numbers(fields, "distortion_coefficients")


def _parsed(path: Path) -> Fields:
    text = unicodedata.normalize("NFKC", read_text(path, MAX_BYTES))
    try:
        content = _from_xml(fromstring(text.strip())) if text.lstrip().startswith("<") else _from_yaml(text)
    except (yaml.YAMLError, ParseError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML, JSON or XML: {' '.join(str(error).split())[:160]}") from error
    if not isinstance(content, Mapping):
        raise InputError(f"{path}: not an OpenCV, ROS or Kalibr calibration")
    return content


def _from_yaml(text: str) -> Any:
    """OpenCV's dialect has its own directive, and may leave out the space after a key."""
    text = re.sub(r"^%YAML.*", "", text, flags=re.MULTILINE).replace("\t", " ")
    text = re.sub(r"(?<=\w):(?=[\w\[{+-])", ": ", text)
    return next(yaml.load_all(text, yaml.BaseLoader), None)  # it builds only text, lists and dicts, whatever a tag says


def _fields(content: Fields) -> Fields:
    plain = {re.sub(r"[\W_]", "", key.lower()): value for key, value in content.items()}
    return {field: plain[name] for field, names in NAMES.items() for name in reversed(names) if name in plain}


def _from_xml(element: Element) -> Any:
    if len(element):
        return {child.tag: _from_xml(child) for child in element}
    return (element.text or "").strip(' \n"')


def _numbers(fields: Fields, name: str, count: int | None = None) -> Array:
    if name not in fields:
        raise InputError(f"has no {name}")
    value = fields[name].get("data") if isinstance(fields[name], Mapping) else fields[name]
    rows = value if isinstance(value, list) else [value]
    cells = [cell for row in rows[:99] for cell in (row[:99] if isinstance(row, list) else [row])]
    try:
        numbers = np.array([float(word) for cell in cells for word in cell.split()])
    except (AttributeError, ValueError):
        raise InputError(f"{name} must hold numbers") from None
    if not (np.abs(numbers) < 1e9).all():
        raise InputError(f"{name} must hold only finite numbers")
    if count and len(numbers) != count:
        raise InputError(f"{name} holds {len(numbers)} numbers, and needs {count}")
    return numbers


def _is_fisheye(fields: Fields, distortion: Array) -> bool:
    if model := fields.get("distortion_model"):
        if not isinstance(model, str) or model.lower() not in IS_FISHEYE:
            raise InputError(f"its distortion_model is not one of {', '.join(IS_FISHEYE)}")
        return IS_FISHEYE[model.lower()]
    if "fisheye_model" in fields:
        return bool(_numbers(fields, "fisheye_model", 1)[0])
    if len(distortion) == 4 and distortion.any():
        raise InputError(
            "four coefficients may be a fisheye's or a pinhole's; add distortion_model: equidistant or plumb_bob"
        )
    return False
