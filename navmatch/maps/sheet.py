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
from navmatch.imagery.pixels import Picture, margins, warp
from navmatch.maps.cache import Cache

BLOCK_PX = 256
COLLAR_REACH_PX = 160
BLACK = {"uint8": 3, "uint16": 1}  # JPEG leaves a margin this far from black or white; Landsat fills with 1
Box = tuple[int, int, int, int]  # left, top, right, bottom; the last two exclusive


class Sheet(ABC):
    def __init__(self, path: Path, size: Size, georeference: Georeference | None, pixels: Cache) -> None:
        self.path = path
        self.size = size
        self.georeference = georeference
        self.data_boxes = np.array([[(0, 0), size]], float)  # nothing outside them holds data
        self.file_count = 1
        # Coarser blocks are made from finer ones, since reading one at once would take too long for a deadline.
        self.most_shrink = math.inf
        self._pixels = pixels
        self._key = object()  # as its own key, a sheet would keep its files open until a collection

    @abstractmethod
    def read(self, box: Box, shrink: int, clock: Clock) -> Array:
        """Grey float32 with NaN for no data, at 1/`shrink` of full size. `box` is in those shrunk pixels."""

    def parts_in(self, box: Array) -> Array:
        """The indices of the data boxes that a box of pixels (least and greatest corner) touches."""
        return touching(self.data_boxes, box)

    def file_at(self, pixel: Array, reach_px: float) -> tuple[Path, Array]:
        """The file that shows a pixel, and the transform to that file's pixels, true within `reach_px` of it."""
        return self.path, np.eye(3)

    def georeference_of(self, file: Path) -> Georeference | None:
        """That of a file that `file_at` named; None for any other."""
        return self.georeference if file == self.path else None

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
        window = no_data(box)
        for y in range(top - top % BLOCK_PX, bottom, BLOCK_PX):
            for x in range(left - left % BLOCK_PX, right, BLOCK_PX):
                block = self._pixels.get((self._key, shrink, x, y), partial(self._block, x, y, shrink, clock), clock)
                paste(window, block, x - left, y - top)
        return window

    def _block(self, x: int, y: int, shrink: int, clock: Clock) -> Array:
        """Empty where the sheet has no data."""
        box = x, y, min(x + BLOCK_PX, self.size[0] // shrink), min(y + BLOCK_PX, self.size[1] // shrink)
        if not self.parts_in(np.reshape(box, (2, 2)) * shrink).size:
            return np.empty((0, 0), np.float32)
        if shrink <= self.most_shrink:
            return self.read(box, shrink, clock)
        return halved(self.window(doubled(box), shrink // 2, clock))


class Part(Sheet):
    """A sheet that comes straight from files: what mosaics are joined from, and libraries are cut from."""

    dtype: str
    may_have_collars = True  # of black or white, as nodata that nobody tagged

    def read(self, box: Box, shrink: int, clock: Clock) -> Array:
        image = self.decode(box, shrink, clock)
        if not self.may_have_collars:
            return image
        collars = _collars(image, self.dtype)
        if 0 < collars.mean() < 0.5:
            # A white roof or a shadow may touch the box's edge too. Only a collar runs on far beyond it.
            left, top = (max(0, side - COLLAR_REACH_PX) for side in box[:2])
            right, bottom = (min(self.size[axis] // shrink, box[2 + axis] + COLLAR_REACH_PX) for axis in (0, 1))
            if (left, top, right, bottom) != box:
                wider = _collars(self.decode((left, top, right, bottom), shrink, clock), self.dtype)
                collars = wider[box[1] - top : box[3] - top, box[0] - left : box[2] - left]
        image[collars] = np.nan
        return image

    @abstractmethod
    def decode(self, box: Box, shrink: int, clock: Clock) -> Array:
        """What `read` gives, with any collars still in it."""

    @abstractmethod
    def identity(self, box: Box) -> str:
        """A text that changes whenever the files under a box do."""


def touching(boxes: Array, box: Array) -> Array:
    """The indices of those boxes (N x 2 x 2) that overlap one box."""
    return np.flatnonzero(((box[1] > boxes[:, 0]) & (box[0] < boxes[:, 1])).all(axis=1))


def no_data(box: Box) -> Array:
    left, top, right, bottom = box
    return np.full((bottom - top, right - left), np.nan, np.float32)


def doubled(box: Box) -> Box:
    left, top, right, bottom = box
    return 2 * left, 2 * top, 2 * right, 2 * bottom


def halved(image: Array) -> Array:
    """The mean of the data in each square of four pixels."""
    size = image.shape[1] // 2, image.shape[0] // 2
    valid = np.isfinite(image)
    total = cv2.resize(np.where(valid, image, np.float32(0)), size, interpolation=cv2.INTER_AREA)
    with np.errstate(invalid="ignore"):
        return total / cv2.resize(valid.astype(np.float32), size, interpolation=cv2.INTER_AREA)


def paste(image: Array, piece: Array, x: int, y: int) -> None:
    """Copy what fits of `piece` into `image`, with its first pixel at (x, y)."""
    target = image[max(y, 0) :, max(x, 0) :]
    visible = piece[max(-y, 0) :, max(-x, 0) :][: target.shape[0], : target.shape[1]]
    target[: visible.shape[0], : visible.shape[1]] = visible


def _collars(image: Array, dtype: str) -> Array:
    """Where black or white reaches in from the image's edge."""
    found = [margins(np.abs(image), BLACK.get(dtype, 0))]
    if dtype == "uint8":
        found.append(margins(255 - image, BLACK["uint8"]))
    collars = np.zeros(image.shape, bool)
    for collar in found:
        if collar is not None:
            collars |= collar
    return collars
