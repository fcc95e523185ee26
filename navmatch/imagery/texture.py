"""Whether a picture shows anything to match."""

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, local_contrast, smooth
from navmatch.imagery.sources import Source

TEXTURED = 0.2
FAINT = 0.1  # just above noise, and still worth a search
FINER = 3.5  # times the usual size
MIN_TEXTURED_SHARE = 0.02


def texture(picture: Picture) -> Array:
    """At each pixel, the share of the local detail that is coarser than noise: near 0.05 for noise, 0 where flat."""
    detail = local_contrast(picture.pixels, 3, picture.valid)
    kept = cv2.GaussianBlur(detail, (0, 0), 1.2)
    return smooth(kept * kept, 8) / (smooth(detail * detail, 8) + np.float32(0.02))


def shows_texture(source: Source, factor: float, least: float = TEXTURED) -> bool:
    """At the usual size; or else at a finer one, since fine texture passes for noise when it is shrunk."""
    factors = (factor, min(1.0, FINER * factor)) if factor < 1 else (factor,)
    return any(has_texture(source.scaled(each), least) for each in factors)


def has_texture(picture: Picture, least: float = TEXTURED) -> bool:
    return bool((texture(picture) > least).mean() > MIN_TEXTURED_SHARE)
