"""Whether a picture shows anything to match."""

import cv2
import numpy as np

from navmatch.frames import Source
from navmatch.imaging import Array, Picture, local_contrast, smooth

TEXTURED = 0.2
FINER = 3.5
MIN_TEXTURED_SHARE = 0.02


def texture(picture: Picture) -> Array:
    """At each pixel, the share of the local detail that is coarser than noise: near 0.1 for noise, 0 where flat."""
    detail = local_contrast(picture.pixels, 3, picture.valid)
    kept = cv2.GaussianBlur(detail, (0, 0), 1.2)
    return smooth(kept * kept, 8) / (smooth(detail * detail, 8) + np.float32(0.02))


def shows_texture(source: Source, factor: float) -> bool:
    """At the usual size; or else at a finer one, since fine texture passes for noise when it is shrunk."""
    return has_texture(source.scaled(factor)) or (factor < 1 and has_texture(source.scaled(min(1.0, FINER * factor))))


def has_texture(picture: Picture) -> bool:
    return bool((texture(picture) > TEXTURED).mean() > MIN_TEXTURED_SHARE)
