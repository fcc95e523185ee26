"""Keeping the camera model true to frames that were turned upright, or zoomed."""

import math

import cv2
import numpy as np

from navmatch.core.camera import Camera
from navmatch.core.geometry import centre, same_shape, shift, similarity
from navmatch.core.types import Array
from navmatch.flight.footage import Footage
from navmatch.imagery.arrays import checked, checked_mask
from navmatch.io.telemetry import Telemetry

SAME_ZOOM = 0.01  # a change smaller than this share is rounding in the log


def fitted(camera: Camera, footage: Footage, zoom: float, recorded: Camera | None) -> Camera:
    """`camera` describes the frames as they are stored, and with no zoom, unless it shows itself to be otherwise.

    Its shape may be that of the upright frames, and its focal length nearer to the zoomed one of `recorded`.
    """
    is_zoomed = zoom > 1 and recorded and _focal_in_sides(camera) > math.sqrt(zoom) * _focal_in_sides(recorded)
    if zoom != 1 and not is_zoomed:
        camera = camera.zoomed(zoom)
    if same_shape(camera.size, footage.size) and not same_shape(camera.size, footage.stored_size):
        return camera
    return camera.turned(footage.clockwise_deg)


def _focal_in_sides(camera: Camera) -> float:
    return camera.focal_px / max(camera.size)


def recorded_camera(footage: Footage, telemetry: Telemetry | None) -> Camera | None:
    """From the focal length in DJI's subtitles, or else the first frame's tags: as stored, and with no digital zoom."""
    if telemetry and (focal := telemetry.columns.get("focal_35mm")):
        return Camera.from_35mm(footage.stored_size, float(focal.values[0]))
    if footage.times_s is None:
        return None
    tags = footage.tags_at(footage.times_s[0])
    if tags.camera is None:
        return None
    return tags.camera.zoomed(1 / tags.digital_zoom).turned(-tags.clockwise_deg).unmounted()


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
    shrink = (shift(*centre(size)) @ similarity(0, 1 / factor) @ shift(*-centre(size)))[:2]
    return (
        cv2.warpAffine(image, shrink, size, borderMode=cv2.BORDER_REPLICATE),
        cv2.warpAffine(ignored, shrink, size, flags=cv2.INTER_NEAREST, borderValue=(1,)),
    )
