"""The caller's arrays, checked and cleaned."""

import cv2
import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.geometry import same_shape
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, grey

MIN_SIDE_PX = 32
MAX_SIDE_PX = 32_000  # OpenCV's warps stop at 32,767
MAX_PIXELS = 160_000_000
SPIKE_MARGIN = 0.5  # of the frame's range; a lone pixel this far outside it is stuck, not bright
PICTURE_SPAN = 65535 / 3  # 16 bits that span this much are a picture; less are counts, whose range is their own
GREY_WITHIN = 0.02  # of the frame's deviation, between its planes
ALIGN = "crop them alike, or use `navmatch align`"
REDRAW = "draw the mask on one of the frames"


def check_size(name: str, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PX or width * height > MAX_PIXELS:
        limits = f"{MAX_SIDE_PX:,} px a side and {MAX_PIXELS // 10**6} megapixels"
        raise InputError(f"{name}: is {width} x {height} px, and the limit for a frame is {limits}")


def checked(name: str, image: object, min_side_px: int = 1) -> Array:
    """An H x W or H x W x (3 or 4) array in a type that OpenCV takes."""
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "buif":
        kind = f"an array of {image.dtype}" if isinstance(image, np.ndarray) else type(image).__name__
        raise InputError(f"{name}: must be a NumPy array of numbers, not {kind}")
    image = image[..., 0] if image.ndim == 3 and image.shape[2] == 1 else image
    if image.ndim != 2 and not (image.ndim == 3 and image.shape[2] in (3, 4)):
        raise InputError(f"{name}: must be H x W, H x W x 3 (RGB) or H x W x 4 (RGBA), not {image.shape}")
    height, width = image.shape[:2]
    if min(width, height) < min_side_px:
        raise InputError(f"{name}: is {width} x {height} px, and must be at least {min_side_px} px a side")
    check_size(name, width, height)
    if np.ma.is_masked(image):
        return np.ma.filled(image.astype(np.float32), np.nan)
    return np.asarray(image, image.dtype if image.dtype in (np.uint8, np.uint16) else np.float32)


def check_same_view(first: Array, second: Array, name: str, advice: str = ALIGN) -> None:
    height, width = first.shape[:2]
    other_height, other_width = second.shape[:2]
    if not same_shape((width, height), (other_width, other_height)):
        raise InputError(
            f"{name}: its shape ({other_width} x {other_height} px) differs from the first frame's"
            f" ({width} x {height} px), so they cannot show one view; {advice}"
        )


def checked_mask(mask: object, image: Array) -> Array:
    """True where pixels are ignored. What is transparent in a mask is not part of it."""
    values = checked("mask", mask)
    check_same_view(image, values, "mask", REDRAW)
    if values.ndim == 2:
        return np.asarray(values != 0)
    marked = (values[..., 0] != 0) | (values[..., 1] != 0) | (values[..., 2] != 0)
    if values.shape[2] == 3 or (opaque := values[..., 3] != 0).all():
        return np.asarray(marked)
    return np.asarray(marked & opaque if (marked & opaque).any() else opaque)  # black paint on a clear layer marks too


def in_colour(image: Array) -> bool:
    """A video decoder gives three planes even for a thermal camera; they then differ by compression alone."""
    if image.ndim == 2:
        return False
    sample = np.nan_to_num(image[:: 1 + len(image) // 24, :: 1 + image.shape[1] // 24, :3].astype(np.float32))
    return bool(np.abs(sample - sample[..., 1:2]).mean() > GREY_WITHIN * sample.std())


def despiked(image: Array) -> Array:
    """Replace stuck pixels by their neighbours' median. Warm objects of two pixels or more stay."""
    finite = np.isfinite(image)
    known = image if finite.all() else np.where(finite, image, np.float32(image[finite].mean() if finite.any() else 0))
    median = cv2.medianBlur(known, 3)
    low, high = cv2.minMaxLoc(median)[:2]
    margin = SPIKE_MARGIN * (high - low)
    cleaned = np.where((known < low - margin) | (known > high + margin), median, known)
    return cleaned if known is image else np.where(finite, cleaned, np.float32(np.nan))


def clean_grey(image: Array, ignore: Array | None = None) -> Array:
    """Grey float32 in the image's own units, with NaN where it is transparent or ignored."""
    pixels = grey(image[..., :3] if image.ndim == 3 else image)
    transparent = image[..., 3] <= 0 if image.shape[2:] == (4,) and image[..., 3].any() else None
    for hole in (transparent, ignore):
        if hole is not None:
            pixels = np.where(hole, np.float32(np.nan), pixels)
    return pixels if image.dtype == np.uint8 else despiked(pixels)


def valid_pixels(image: Array) -> Array | None:
    """Where an image is neither transparent nor NaN; None where all of it is."""
    return None if image.dtype.kind == "u" and image.shape[2:] != (4,) else Picture.of(clean_grey(image)).valid


def value_range(pixels: Array, dtype: np.dtype[np.generic]) -> tuple[float, float]:
    """The values that stand for black and white in cleaned grey `pixels`, which came from an image of `dtype`."""
    if dtype == np.uint8:
        return 0.0, 255.0
    low, high = cv2.minMaxLoc(pixels, np.isfinite(pixels).view(np.uint8))[:2]
    if dtype == np.uint16 and high - low > PICTURE_SPAN:
        return 0.0, 65535.0
    return low, high if high > low else low + max(1.0, abs(low))
