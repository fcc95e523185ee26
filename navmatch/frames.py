"""The caller's arrays, checked, cleaned and shrunk to the sizes that matchers ask for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

import cv2
import numpy as np

from navmatch.errors import InputError
from navmatch.geometry import Size, centre, scale_at, zoom
from navmatch.imaging import Array, Picture, grey, margins, resize, warp

MIN_SIDE_PX = 32
MAX_SIDE_PX = 32_000  # OpenCV's warps stop at 32,767
MAX_PIXELS = 160_000_000
SPIKE_MARGIN = 0.5  # of the frame's range; a lone pixel this far outside it is stuck, not bright
PICTURE_SPAN = 65535 / 3  # 16 bits that span this much are a picture; less are counts, whose range is their own
OVERSAMPLE = 3  # pixels a side that are averaged into one; more would cost time and gain little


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


def same_shape(first: Size, second: Size) -> bool:
    """Frames of another size may show one view; frames of another shape cannot."""
    return abs(math.log(first[0] * second[1] / (first[1] * second[0]))) <= 0.02 + 1 / min(*first, *second)


def check_same_view(first: Array, second: Array, name: str) -> None:
    (height, width), (other_height, other_width) = first.shape[:2], second.shape[:2]
    if not same_shape((width, height), (other_width, other_height)):
        raise InputError(
            f"{name}: its shape ({other_width} x {other_height} px) differs from the first frame's"
            f" ({width} x {height} px), so they cannot show one view; crop them alike, or use `navmatch align`"
        )


def checked_mask(mask: object, image: Array) -> Array:
    """True where pixels are ignored. What is transparent in a mask is not part of it."""
    values = checked("mask", mask)
    check_same_view(image, values, "mask")
    if values.ndim == 2:
        return np.asarray(values != 0)
    marked = (values[..., 0] != 0) | (values[..., 1] != 0) | (values[..., 2] != 0)
    if values.shape[2] == 3 or (opaque := values[..., 3] != 0).all():
        return np.asarray(marked)
    return np.asarray(marked & opaque if (marked & opaque).any() else opaque)  # black paint on a clear layer marks too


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
        pixels = pixels if hole is None else np.where(hole, np.float32(np.nan), pixels)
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


class Source(ABC):
    """An image on 0..1 that matchers take at the sizes that they need. Each size is made once."""

    def __init__(self, size: Size) -> None:
        self.size = size
        self.coverage = 1.0  # the share of it that can hold data
        self.derived: dict[Hashable, Any] = {}  # what matchers have worked out from it
        self._pictures: dict[Size, Picture] = {}

    @abstractmethod
    def _make(self, size: Size) -> Picture: ...

    def at(self, size: Size) -> Picture:
        if size not in self._pictures:
            self._pictures[size] = self._make(size)
        return self._pictures[size]

    def scaled(self, factor: float) -> Picture:
        return self.at(self.scaled_size(factor))

    def scaled_size(self, factor: float) -> Size:
        return max(8, round(self.size[0] * factor)), max(8, round(self.size[1] * factor))


class Frame(Source):
    """One sensor's image. `ignore` is true, at any size, where pixels must not count."""

    def __init__(self, image: Array, ignore: Array | None = None, find_borders: bool = True) -> None:
        super().__init__((image.shape[1], image.shape[0]))
        self._image, self._ignore = image, ignore
        self.in_colour = image.ndim == 3
        self._find_borders = find_borders and image.dtype.kind == "u"
        self._bases: dict[int, Array] = {}

    def _make(self, size: Size) -> Picture:
        return Picture.of(resize(self._base(size), size))

    def _base(self, size: Size) -> Array:
        """Grey with NaN for what is ignored. A large frame is thinned first, so that its size costs nothing."""
        step = 1 << max(0, int(np.log2(min(np.divide(self.size, size)) / OVERSAMPLE)))
        if step not in self._bases:
            thinned = self.size[0] // step, self.size[1] // step
            image = (
                self._image if step == 1 else cv2.resize(self._image, thinned, interpolation=cv2.INTER_NEAREST_EXACT)
            )
            ignore = None if self._ignore is None else resize(self._ignore.view(np.uint8) * np.uint8(255), thinned) > 0
            pixels = clean_grey(image, ignore)
            border = margins(pixels, 1 if image.dtype == np.uint8 else 0) if self._find_borders else None
            pixels = pixels if border is None else np.where(border, np.float32(np.nan), pixels)
            low, high = value_range(pixels, image.dtype)
            self._bases[step] = (pixels - np.float32(low)) / np.float32(high - low)
        return self._bases[step]


class Resized(Source):
    """Another source under a size of the same shape."""

    def __init__(self, source: Source, size: Size) -> None:
        super().__init__(size)
        self._source = source

    def _make(self, size: Size) -> Picture:
        return self._source.at(size)


class Warped(Source):
    """Another source as seen through a homography."""

    def __init__(self, source: Source, source_from_view: Array, size: Size) -> None:
        super().__init__(size)
        self._source, self._source_from_view = source, source_from_view
        covered = math.prod(source.size) / scale_at(source_from_view, centre(size)) ** 2 / math.prod(size)
        self.coverage = min(1.0, max(covered, 0.2))

    def _make(self, size: Size) -> Picture:
        source_from_picture = self._source_from_view @ zoom(*np.divide(self.size, size))
        step_px = scale_at(source_from_picture, centre(size))
        picture = self._source.scaled(min(1.0, 1 / step_px))
        transform = zoom(*np.divide(picture.size, self._source.size)) @ source_from_picture
        return Picture.of(warp(picture.with_nan(), transform, size))


def flipped(source: Source) -> Source:
    """Left for right."""
    return Warped(source, np.array([[-1.0, 0, source.size[0] - 1], [0, 1, 0], [0, 0, 1]]), source.size)
