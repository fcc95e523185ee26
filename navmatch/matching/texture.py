"""Whether a picture shows anything to match."""

import cv2
import numpy as np

from navmatch.imaging import Array, Picture, local_contrast, smooth

TEXTURED = 0.2
MIN_TEXTURED_SHARE = 0.02


def texture(picture: Picture) -> Array:
    """At each pixel, the share of the local detail that is coarser than noise: near 0.1 for noise, 0 where flat."""
    detail = local_contrast(picture.pixels, 3, picture.valid)
    kept = cv2.GaussianBlur(detail, (0, 0), 1.2)
    return smooth(kept * kept, 8) / (smooth(detail * detail, 8) + np.float32(0.02))


def has_texture(picture: Picture) -> bool:
    return bool((texture(picture) > TEXTURED).mean() > MIN_TEXTURED_SHARE)
