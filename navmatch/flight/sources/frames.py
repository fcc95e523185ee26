"""What every source of frames offers."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import cv2

from navmatch.core.types import Array
from navmatch.io.images import ORIENTATIONS

Shot = tuple[float, Array | None]  # a time, and None for a frame that cannot be read
UPRIGHT = 1  # the EXIF orientation of pixels that were not turned


class Frames(Protocol):
    times_s: Sequence[float] | None  # as far as is known beforehand; None for a live camera
    orientation: int  # the EXIF code by which the stored pixels of every frame were turned
    utc_offset_s: float | None  # Unix time less the frames' time, where they are tied to UTC

    def __iter__(self) -> Iterator[Shot]: ...

    def close(self) -> None: ...


def from_bgr(image: Array) -> Array:
    """From OpenCV's order of colours to ours."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def reoriented(image: Array, own: int, wanted: int) -> Array:
    """Pixels that were turned by the EXIF code `own`, as they would be had they been turned by `wanted`."""
    if own == wanted:
        return image
    transposed, flip = ORIENTATIONS.get(own, (False, None))
    image = image if flip is None else cv2.flip(image, flip)
    image = cv2.transpose(image) if transposed else image
    transposed, flip = ORIENTATIONS.get(wanted, (False, None))
    image = cv2.transpose(image) if transposed else image
    return image if flip is None else cv2.flip(image, flip)
