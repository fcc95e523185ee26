"""A topic of images in a ROS bag as a flight's frames."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.flight.sources.frames import UPRIGHT, Shot, from_bgr
from navmatch.io.bags import Bag
from navmatch.io.telemetry.units import is_unix_time

# By ROS's name: NumPy's type, the values in a pixel, and the conversion to RGB.
ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    "8UC1": ("u1", 1, None),
    "16UC1": ("u2", 1, None),
    "32FC1": ("f4", 1, None),
    "8UC3": ("u1", 3, cv2.COLOR_BGR2RGB),
    "yuv422": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
} | {
    f"{name}{bits}": (f"u{bits // 8}", planes, conversion)
    for bits in (8, 16)
    for name, planes, conversion in (
        ("mono", 1, None),
        ("rgb", 3, None),
        ("bgr", 3, cv2.COLOR_BGR2RGB),
        ("rgba", 4, cv2.COLOR_RGBA2RGB),
        ("bgra", 4, cv2.COLOR_BGRA2RGB),
        ("bayer_rggb", 1, cv2.COLOR_BayerRGGB2RGB),
        ("bayer_bggr", 1, cv2.COLOR_BayerBGGR2RGB),
        ("bayer_gbrg", 1, cv2.COLOR_BayerGBRG2RGB),
        ("bayer_grbg", 1, cv2.COLOR_BayerGRBG2RGB),
    )
}
MAX_FRAMES = 10**7

log = logging.getLogger(__name__)


class BagFrames:
    """The times are those of the same bag's telemetry."""

    orientation = UPRIGHT

    def __init__(self, path: Path, topic: str | None) -> None:
        self._path = path
        with Bag(path) as bag:
            self._topic = _image_topic(path, bag, topic)
            self._decode = self._raw if bag.topics[self._topic] == "Image" else _compressed
            with closing(bag.read({self._topic: lambda _: None})) as messages:
                _, first_s, _ = next(messages, (None, bag.span_s[0], None))
            count = max(1, min(bag.count(self._topic), MAX_FRAMES))
            self.times_s: Sequence[float] | None = np.linspace(first_s, bag.span_s[1], count).tolist()
        self.utc_offset_s = 0.0 if is_unix_time(first_s) else None

    def __iter__(self) -> Iterator[Shot]:
        last_s = -math.inf
        with Bag(self._path) as bag:
            for _, time_s, image in bag.read({self._topic: self._decode}):
                if time_s > last_s:
                    last_s = time_s
                    yield time_s, image
            if bag.damage:
                log.warning("%s: %s", self._path, bag.damage)

    def close(self) -> None:
        """The bag is open only while its frames are being gone through."""

    def _raw(self, message: Any) -> Array:
        if message.encoding not in ENCODINGS:
            raise InputError(
                f"{self._path}: the images of {self._topic} are '{message.encoding[:30]}', which cannot be read;"
                " record them as rgb8, bgr8, mono8 or mono16"
            )
        kind, planes, conversion = ENCODINGS[message.encoding]
        stored = np.dtype(kind).newbyteorder(">" if message.is_bigendian else "<")
        rows = np.reshape(message.data, (message.height, message.step))[:, : message.width * planes * stored.itemsize]
        image = np.ascontiguousarray(rows).view(stored).astype(kind).reshape(message.height, message.width, planes)
        if conversion is not None:
            return cv2.cvtColor(image, conversion)
        return image[..., 0] if planes == 1 else image


def _compressed(message: Any) -> Array:
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(message.data, flags)
    if image is None:
        raise ValueError("not a picture")
    return from_bgr(image)


def _image_topic(path: Path, bag: Bag, named: str | None) -> str:
    topics = [topic for topic, kind in bag.topics.items() if kind in ("Image", "CompressedImage") and bag.count(topic)]
    if not topics:
        raise InputError(f"{path}: holds no images")
    if named:
        chosen = [topic for topic in topics if topic.lstrip("/") == named.lstrip("/")]
    else:  # a compressed copy of a topic is no second camera
        chosen = [topic for topic in topics if not any(topic == f"{other}/compressed" for other in topics)]
    if len(chosen) != 1:
        raise InputError(f"{path}: has images on {', '.join(topics)}; name one, as in {path}:/{topics[0].lstrip('/')}")
    return chosen[0]
