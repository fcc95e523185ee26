"""Frames as a camera would take them of an image, with the flaws of light and sensors."""

import cv2
import numpy as np

from navmatch.core.geometry import centre, scale_at, shift, similarity
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import warp

Rng = np.random.Generator


def nadir_view(centre_px: Array, clockwise_deg: float, scale: float, size: Size) -> Array:
    """`image_from_frame` for a frame whose top is turned from the image's, at `scale` image pixels a pixel."""
    return shift(*centre_px) @ similarity(clockwise_deg, scale) @ shift(*-centre(size))


def shoot(bands: Array, image_from_frame: Array, size: Size) -> Array:
    """Float pixels; NaN where the frame leaves the image."""
    bands = bands.astype(np.float32, copy=False)
    if (scale := scale_at(image_from_frame, centre(size))) > 1.2:
        bands = cv2.GaussianBlur(bands, (0, 0), 0.4 * np.sqrt(scale**2 - 1))
    return warp(bands, image_from_frame, size)


def clouds(size: Size, rng: Rng, cells: int = 4) -> Array:
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), size, interpolation=cv2.INTER_CUBIC)


def exposed(
    pixels: Array, rng: Rng, gain: float = 1.0, noise: float = 2.0, blur_px: float = 0.0, haze: float = 0.0
) -> Array:
    """Bytes from a sensor. `haze` is the mean share of the light that a patchy veil replaces."""
    image: Array = np.nan_to_num(pixels.astype(np.float32))
    image = cv2.GaussianBlur(image, (0, 0), blur_px) if blur_px else image
    if haze:
        veil = np.clip(haze + 0.3 * min(haze, 1 - haze) * clouds((image.shape[1], image.shape[0]), rng), 0, 1)
        image = image + (225 - image) * (veil[..., None] if image.ndim == 3 else veil)
    image = np.clip(image * gain + noise * rng.standard_normal(image.shape, np.float32) + 0.5, 0, 255)
    return np.where(np.isnan(pixels), 0, image).astype(np.uint8)
