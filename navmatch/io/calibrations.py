"""Calibrations from OpenCV's FileStorage (YAML, JSON or XML) and from ROS's `camera_info`."""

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

from navmatch.core.camera import Camera
from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.io.text import read_text

NAMES = {
    "camera_matrix": ("cameramatrix", "k", "m", "mtx", "intrinsicmatrix"),
    "distortion_coefficients": ("distortioncoefficients", "d", "dist", "distcoeffs", "distcoeff", "distortion"),
    "image_width": ("imagewidth", "width"),
    "image_height": ("imageheight", "height"),
    "distortion_model": ("distortionmodel",),
    "fisheye_model": ("fisheyemodel",),
    "mount_deg": ("mountdeg",),
}
FISHEYE = {"plumb_bob": False, "rational_polynomial": False, "radtan": False, "equidistant": True, "fisheye": True}
MAX_BYTES = 4 << 20


def read_camera(path: str | PathLike[str], mount_deg: tuple[float, float, float] | None = None) -> Camera:
    """`mount_deg` is the camera's yaw, pitch and roll in the airframe, and overrides the file's."""
    path = Path(path)
    fields = _fields(path)
    try:
        size = int(_numbers(fields, "image_width", 1)[0]), int(_numbers(fields, "image_height", 1)[0])
        matrix = _numbers(fields, "camera_matrix", 9).reshape(3, 3)
        distortion = _numbers(fields, "distortion_coefficients")
        yaw, pitch, roll = mount_deg or (
            _numbers(fields, "mount_deg", 3).tolist() if "mount_deg" in fields else (0, 0, 0)
        )
        return Camera(size, matrix, tuple(distortion.tolist()), _is_fisheye(fields, distortion), (yaw, pitch, roll))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _fields(path: Path) -> dict[str, Any]:
    text = unicodedata.normalize("NFKC", read_text(path, MAX_BYTES))
    try:
        if text.lstrip().startswith("<"):
            content = _from_xml(fromstring(text.strip()))
        else:
            # OpenCV's dialect has its own directive, and may leave out the space after a key. BaseLoader builds only
            # text, lists and dicts, whatever a tag says.
            text = re.sub(r"^%YAML.*", "", text, flags=re.MULTILINE).replace("\t", " ")
            content = next(yaml.load_all(re.sub(r"(?<=\w):(?=[\w\[{+-])", ": ", text), yaml.BaseLoader), None)
    except (yaml.YAMLError, ParseError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML, JSON or XML: {' '.join(str(error).split())[:160]}") from error
    if not isinstance(content, Mapping):
        raise InputError(f"{path}: not an OpenCV or ROS calibration")
    plain = {re.sub(r"[\W_]", "", key.lower()): value for key, value in content.items()}
    return {field: plain[name] for field, names in NAMES.items() for name in reversed(names) if name in plain}


def _from_xml(element: Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} if len(element) else (element.text or "").strip(' \n"')


def _numbers(fields: Mapping[str, Any], name: str, count: int | None = None) -> Array:
    if name not in fields:
        raise InputError(f"has no {name}")
    value = fields[name].get("data") if isinstance(fields[name], Mapping) else fields[name]
    rows = value if isinstance(value, list) else [value]
    cells = [cell for row in rows[:99] for cell in (row[:99] if isinstance(row, list) else [row])]
    try:
        numbers = np.array([float(word) for cell in cells for word in cell.split()])
    except (AttributeError, ValueError):
        raise InputError(f"{name} must hold numbers") from None
    if (count and len(numbers) != count) or not (np.abs(numbers) < 1e9).all():
        raise InputError(f"{name} must hold {count or 'only'} finite number{'s' * (count != 1)}")
    return numbers


def _is_fisheye(fields: Mapping[str, Any], distortion: Array) -> bool:
    if model := fields.get("distortion_model"):
        if not isinstance(model, str) or model.lower() not in FISHEYE:
            raise InputError(f"its distortion_model is not one of {', '.join(FISHEYE)}")
        return FISHEYE[model.lower()]
    if "fisheye_model" in fields:
        return bool(_numbers(fields, "fisheye_model", 1)[0])
    if len(distortion) == 4 and distortion.any():
        raise InputError(
            "four coefficients may be a fisheye's or a pinhole's; add distortion_model: equidistant or plumb_bob"
        )
    return False
