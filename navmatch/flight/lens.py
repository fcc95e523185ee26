"""Keeping the camera model true to frames that were turned upright, or zoomed."""

from dataclasses import replace

import cv2
import numpy as np

from navmatch.core.camera import Camera
from navmatch.core.geometry import centre, same_shape, shift, similarity
from navmatch.core.types import Array
from navmatch.flight.footage import Footage
from navmatch.imagery.arrays import checked, checked_mask
from navmatch.io.telemetry import Telemetry

SAME_ZOOM = 0.01  # a change smaller than this share is rounding in the log


def upright(camera: Camera, footage: Footage) -> Camera:
    """`camera` describes the frames as they are stored, unless its shape shows that it was made from upright ones."""
    if same_shape(camera.size, footage.size) and not same_shape(camera.size, footage.stored_size):
        return camera
    return camera.turned(footage.clockwise_deg)


def logged_camera(telemetry: Telemetry, footage: Footage) -> Camera | None:
    """From the focal length that DJI's subtitles carry, without their digital zoom."""
    focal = telemetry.columns.get("focal_35mm")
    return None if focal is None else Camera.from_35mm(footage.stored_size, float(focal.values[0]))


def magnification(telemetry: Telemetry, time_s: float) -> float:
    """The digital zoom, times any change of the lens's own focal length since the log began."""
    focal_mm = telemetry.focal_35mm_at(time_s)
    if focal_mm is None:
        return telemetry.zoom_at(time_s)
    return focal_mm / float(telemetry.columns["focal_35mm"].values[0])


def magnified(camera: Camera, factor: float) -> Camera:
    if abs(factor - 1) <= SAME_ZOOM:
        return camera
    return replace(camera, matrix=_about_centre(camera.size, factor) @ camera.matrix)


def unzoomed(image: Array, mask: Array | None, factor: float) -> tuple[Array, Array | None]:
    """The frame as it would be without a zoom by `factor`, and a mask that also hides what the zoom cut off."""
    if abs(factor - 1) <= SAME_ZOOM:
        return image, mask
    image = checked("image", image)
    size = image.shape[1], image.shape[0]
    ignored: Array = np.zeros(image.shape[:2], np.uint8)
    if mask is not None:
        ignored = cv2.resize(checked_mask(mask, image).view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
    if factor > 1.5:
        image = cv2.GaussianBlur(image, (0, 0), 0.4 * factor)  # shrinking would otherwise alias
    shrink = _about_centre(size, 1 / factor)[:2]
    return (
        cv2.warpAffine(image, shrink, size, borderMode=cv2.BORDER_REPLICATE),
        cv2.warpAffine(ignored, shrink, size, flags=cv2.INTER_NEAREST, borderValue=(1,)),
    )


def _about_centre(size: tuple[int, int], factor: float) -> Array:
    return shift(*centre(size)) @ similarity(0, factor) @ shift(*-centre(size))
