"""A sheet is one continuous grid of map pixels. It is read block by block, and rendered into any view."""

import math
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geo import Georeference
from navmatch.core.geometry import apply, centre, corners, scale_at, shift, zoom
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import Picture, warp
from navmatch.maps.cache import Cache

BLOCK_PX = 256
Box = tuple[int, int, int, int]  # left, top, right, bottom; the last two exclusive


class Sheet(ABC):
    def __init__(self, path: Path, size: Size, georeference: Georeference | None, pixels: Cache) -> None:
        self.path, self.size, self.georeference = path, size, georeference
        self._pixels, self._key = (
            pixels,
            object(),
        )  # as its own key, a sheet would keep its files open until a collection
        self.data_boxes = np.array([[(0, 0), size]], float)  # nothing outside them holds data

    @abstractmethod
    def read(self, box: Box, shrink: int) -> Array:
        """Grey float32 with NaN for no data, at 1/`shrink` of full size. `box` is in those shrunk pixels."""

    def parts_in(self, box: Array) -> Array:
        """The indices of the data boxes that a box of pixels (least and greatest corner) touches."""
        return np.flatnonzero(((box[1] > self.data_boxes[:, 0]) & (box[0] < self.data_boxes[:, 1])).all(axis=1))

    def file_at(self, pixel: Array, reach_px: float) -> tuple[Path, Array]:
        """The file that shows a pixel, and the transform to that file's pixels, true within `reach_px` of it."""
        return self.path, np.eye(3)

    def render(self, map_from_view: Array, size: Size, clock: Clock) -> Picture:
        """The map as a view of `size` sees it, from the overview that suits the view's scale."""
        zoom_out = scale_at(map_from_view, centre(size))
        shrink = 1 << max(0, math.floor(math.log2(min(zoom_out * 1.05, min(self.size)))))
        level_from_view = zoom(1 / shrink) @ map_from_view
        outline = apply(level_from_view, corners(size))
        limit = np.array(self.size) // shrink
        left, top = np.clip(np.floor(outline.min(axis=0)) - 4, 0, limit).astype(int).tolist()
        right, bottom = np.clip(np.ceil(outline.max(axis=0)) + 5, 0, limit).astype(int).tolist()
        if right <= left or bottom <= top:
            return Picture(np.zeros(size[::-1], np.float32), np.zeros(size[::-1], bool))
        window = self.window((left, top, right, bottom), shrink, clock)
        if (rest := zoom_out / shrink) > 1.2:
            window = cv2.GaussianBlur(window, (5, 5), 0.4 * math.sqrt(rest**2 - 1))
        return Picture.of(warp(window, shift(-left, -top) @ level_from_view, size))

    def window(self, box: Box, shrink: int, clock: Clock) -> Array:
        """What `read` gives, through the cache."""
        left, top, right, bottom = box
        window = np.empty((bottom - top, right - left), np.float32)
        for y in range(top - top % BLOCK_PX, bottom, BLOCK_PX):
            for x in range(left - left % BLOCK_PX, right, BLOCK_PX):
                whole = x, y, min(x + BLOCK_PX, self.size[0] // shrink), min(y + BLOCK_PX, self.size[1] // shrink)
                block = self._pixels.get((self._key, shrink, x, y), partial(self.read, whole, shrink), clock)
                part = block[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
                window[max(y - top, 0) :, max(x - left, 0) :][: part.shape[0], : part.shape[1]] = part
        return window
