"""Frames as sources, which matchers take at the sizes that they need."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

import cv2
import numpy as np

from navmatch.core.geometry import centre, scale_at, zoom
from navmatch.core.types import Array, Size
from navmatch.imagery.arrays import clean_grey, in_colour, value_range
from navmatch.imagery.pixels import Picture, margins, resize, warp

OVERSAMPLE = 3  # pixels a side that are averaged into one; more would cost time and gain little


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
        self._image = image
        self._ignore = ignore
        self.in_colour = in_colour(image)
        self._find_borders = find_borders and image.dtype.kind == "u"
        self._bases: dict[int, Array] = {}

    def _make(self, size: Size) -> Picture:
        return Picture.of(resize(self._base(size), size))

    def _base(self, size: Size) -> Array:
        """Grey with NaN for what is ignored. A large frame is thinned first, so that its size costs nothing."""
        step = 1 << max(0, int(np.log2(min(np.divide(self.size, size)) / OVERSAMPLE)))
        if step not in self._bases:
            self._bases[step] = self._thinned(step)
        return self._bases[step]

    def _thinned(self, step: int) -> Array:
        size = self.size[0] // step, self.size[1] // step
        image = self._image if step == 1 else cv2.resize(self._image, size, interpolation=cv2.INTER_NEAREST_EXACT)
        ignore = None if self._ignore is None else resize(self._ignore.view(np.uint8) * np.uint8(255), size) > 0
        pixels = clean_grey(image, ignore)
        if self._find_borders:
            border = margins(pixels, 1 if image.dtype == np.uint8 else 0)
            if border is not None:
                pixels = np.where(border, np.float32(np.nan), pixels)
        low, high = value_range(pixels, image.dtype)
        return (pixels - np.float32(low)) / np.float32(high - low)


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
        self._source = source
        self._source_from_view = source_from_view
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
