"""What a detector's training and its flight must agree on: its input, and the meaning of its output."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import resize
from navmatch.imagery.sources import Source

KIND, NOTE = "detector", "navmatch.detector"
STRIDES = (8, 16, 32)
ANCHORS = 3  # at each stride
PLANES = {"visible": slice(0, 3), "infrared": slice(3, 4)}
LIMIT = 5.0  # deviations; a lamp or an exhaust must not swamp the rest


@dataclass(frozen=True)
class Design:
    """Stored in the model as JSON."""

    classes: list[str]
    sensors: list[str]
    image_px: int  # the long side at which frames are seen
    anchors_px: list[list[float]]  # widths and heights, from the smallest up


def working_size(size: Size, image_px: int) -> Size:
    return max(1, round(size[0] * image_px / max(size))), max(1, round(size[1] * image_px / max(size)))


def bands_of(visible: Array | None, infrared: Source | None, size: Size) -> Array:
    """H x W x 4: red, green, blue and infrared, in deviations from each sensor's mean. What is absent is zero."""
    bands = np.zeros((size[1], size[0], 4), np.float32)
    if visible is not None:
        bands[..., PLANES["visible"]] = _standardised(np.atleast_3d(resize(visible, size))[..., :3])
    if infrared is not None:
        bands[..., 3] = _standardised(infrared.at(size).with_nan())
    return bands


def _standardised(image: Array) -> Array:
    pixels = image.astype(np.float32).reshape(len(image), -1)
    known = np.isfinite(pixels)
    mean, deviation = (float(each[0, 0]) for each in cv2.meanStdDev(pixels, mask=known.view(np.uint8)))
    scaled = np.clip((pixels - mean) / (deviation + 1e-3 * abs(mean) + 1e-12), -LIMIT, LIMIT)
    return np.where(known, scaled, np.float32(0)).reshape(image.shape)


def decode(shares: Any, cells: Any, anchors_px: Any, stride: int) -> tuple[Any, Any]:
    """Centres and sizes, from the first four outputs after a sigmoid; for NumPy arrays and torch tensors alike.

    A centre may lie half a cell outside its own, and a size may be up to four times its anchor's.
    """
    return (cells + 2 * shares[:, :2] - 0.5) * stride, anchors_px * (2 * shares[:, 2:4]) ** 2
