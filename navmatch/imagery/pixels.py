"""Pixel arithmetic that flight and training share, so that a network sees the same input in both."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import cv2
import numpy as np

from navmatch.core.types import Array

FINE_SIGMA_PX = 3
BROAD_SIGMA_PX = 16
CONTRAST_LIMIT = 4.0
GREY_PER_CONTRAST = 1 / 7  # puts 3.5 deviations on each side of mid-grey


@dataclass(frozen=True, eq=False)
class Picture:
    """Grey float32 pixels, and which of them count. `valid` is None where all do."""

    pixels: Array
    valid: Array | None = None
    derived: dict[Hashable, Array] = field(default_factory=dict, init=False, repr=False)  # what was worked out from it

    @classmethod
    def of(cls, pixels: Array) -> "Picture":
        """From pixels that are NaN where there is no data."""
        valid = np.isfinite(pixels)
        return cls(pixels) if valid.all() else cls(np.where(valid, pixels, np.float32(0)), valid)

    def with_nan(self) -> Array:
        return self.pixels if self.valid is None else np.where(self.valid, self.pixels, np.float32(np.nan))

    def filled(self) -> Array:
        """The pixels, with each hole filled smoothly from around it, so that it has no edge."""
        if self.valid is None:
            return self.pixels
        weight = self.valid.astype(np.float32)
        guess: Array = np.array(self.pixels[self.valid].mean() if self.valid.any() else 0, np.float32)
        for sigma_px in (BROAD_SIGMA_PX, 2):
            guess = (smooth(self.pixels * weight, sigma_px) + 0.02 * guess) / (smooth(weight, sigma_px) + 0.02)
        return np.where(self.valid, self.pixels, guess)

    def cut(self, rows: slice, columns: slice) -> "Picture":
        return Picture(self.pixels[rows, columns], None if self.valid is None else self.valid[rows, columns])

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def is_empty(self) -> bool:
        return self.valid is not None and not self.valid.any()


def grey(image: Array) -> Array:
    """The mean of the colour planes, as float32. An even mean has the least noise in the dark."""
    pixels = np.asarray(image, np.float32)
    return pixels if pixels.ndim == 2 else cv2.transform(pixels, np.full((1, 3), 1 / 3, np.float32))


def resize(image: Array, size: tuple[int, int]) -> Array:
    """Resample to (width, height), by area when shrinking so that fine detail does not alias."""
    if image.shape[1::-1] == size:
        return image
    shrinks = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


def warp(image: Array, image_from_view: Array, size: tuple[int, int]) -> Array:
    """A float image seen through a homography; NaN past its edge. A shift by whole pixels copies them exactly."""
    linear = image_from_view / image_from_view[2, 2]
    whole = np.abs(linear - np.eye(3))[:, :2].max() * max(size) + np.abs(linear - linear.round()).max() < 0.01
    flags = (cv2.INTER_NEAREST if whole else cv2.INTER_CUBIC) | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(image, image_from_view, size, flags=flags, borderValue=float("nan"))


def magnitude(dx: Array, dy: Array) -> Array:
    """OpenCV's own differs in the last bit with an array's address, and so from run to run."""
    return np.sqrt(dx * dx + dy * dy)


def smooth(image: Array, sigma_px: float) -> Array:
    """A near-Gaussian blur whose cost does not depend on its width."""
    side = int(np.sqrt(6 * sigma_px**2 + 1)) | 1
    return cv2.blur(cv2.blur(image, (side, side)), (side, side))


def local_contrast(image: Array, sigma_px: float = BROAD_SIGMA_PX, valid: Array | None = None) -> Array:
    """Deviations from the local mean, in units of the local deviation; 0 where `valid` is false.

    Invalid pixels take no part in their neighbours' statistics, so the edge of a mask leaves no outline.
    """
    if valid is None or valid.all():
        detail = image - smooth(image, sigma_px)
        power = smooth(detail * detail, sigma_px)
        level = cv2.mean(image)[0]
    else:
        weight = valid.astype(np.float32)
        share = np.maximum(smooth(weight, sigma_px), np.float32(1e-6))
        known = image * weight
        detail = known - weight * smooth(known, sigma_px) / share
        power = smooth(detail * detail, sigma_px) / share
        level = cv2.mean(known)[0]
    deviation = np.sqrt(np.abs(power))
    # The first term keeps flat ground flat; the second keeps rounding error from passing as texture.
    floor = 0.1 * cv2.mean(deviation)[0] + 1e-5 * abs(level) + 1e-20
    return np.clip(detail / (deviation + np.float32(floor)), -CONTRAST_LIMIT, CONTRAST_LIMIT)


def contrast_planes(image: Array, valid: Array | None = None) -> Array:
    """What the navigation networks take: fine and broad local contrast, 2 x H x W."""
    return np.stack([local_contrast(image, sigma, valid) for sigma in (FINE_SIGMA_PX, BROAD_SIGMA_PX)])


def map_look(image: Array, valid: Array | None = None) -> Array:
    """An image with even contrast on 0..1: how keypoints see the map, and what `resnet34-nav` outputs."""
    return np.clip(0.5 + np.float32(GREY_PER_CONTRAST) * local_contrast(image, valid=valid), 0, 1)


def usable_range(image: Array, tail_percent: float = 0.5) -> tuple[float, float]:
    """The values between which nearly all finite pixels lie, from a sample of them."""
    step = max(1, int(np.sqrt(image.shape[0] * image.shape[1]) / 96))
    sample = image[::step, ::step].ravel()
    sample = np.sort(sample[np.isfinite(sample)])
    if not sample.size:
        return 0.0, 0.0
    tail = int(sample.size * tail_percent / 100)
    return float(sample[tail]), float(sample[-1 - tail])


def stretch(image: Array) -> Array:
    """Spread the usable range over 0..1."""
    low, high = usable_range(image)
    return np.clip((np.nan_to_num(image, nan=low).astype(np.float32) - low) / ((high - low) or 1.0), 0, 1)


def to_bytes(image: Array) -> Array:
    """0..1 to 8 bits."""
    return (np.clip(image, 0, 1) * 255 + 0.5).astype(np.uint8)


def margins(image: Array, level: float) -> Array | None:
    """Where areas no brighter than `level` reach in from the image's edge: black borders and collars."""
    rims = image[:4], image[-4:], image[:, :4], image[:, -4:]
    if all((rim > level).all() for rim in rims) or not (dark := image <= level).any():
        return None
    flat = cv2.morphologyEx(dark.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    outside = np.pad(flat | np.isnan(image), 1, constant_values=1)
    cv2.floodFill(outside, None, (0, 0), 2)
    found = flat & (outside[1:-1, 1:-1] == 2)
    return cv2.dilate(found, np.ones((5, 5), np.uint8)).view(bool) if found.any() else None
