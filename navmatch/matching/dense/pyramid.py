"""The map's coarse features at a ladder of scales, made block by block as searches need them."""

import math
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import shift, similarity
from navmatch.core.types import Array
from navmatch.maps import ReferenceMap
from navmatch.maps.plane import Plane
from navmatch.matching.dense.features import Coarse
from navmatch.matching.dense.settings import DENSE
from navmatch.matching.dense.spectra import STEP, TEMPLATE, TILE, tile_spectrum
from navmatch.matching.search import Area, TooLarge, squares_under
from navmatch.models.runtime import Product

# Stored libraries depend on these.
LEVELS_PER_OCTAVE = 5
FRAME_PX = 147  # the side of a square frame, at the level that suits it
CONTEXT_CELLS = 3  # around a block, for the features to see
OVERHANG_CELLS = 4  # how far the frame's centre may lie past the map's edge
LEAD = TEMPLATE // 2  # cells from a template's top left to the frame's centre
BYTE_SCALE = 127

SEARCH_LIMIT = "about 100,000 frames' worth of ground, summed over the scales searched"


def level_gsd_m(level: float) -> float:
    return float(2 ** (level / LEVELS_PER_OCTAVE))


def level_of(gsd_m: float) -> float:
    return math.log2(gsd_m) * LEVELS_PER_OCTAVE


class Tile(NamedTuple):
    """Frame centres that are scored together: STEP cells each way from cell `first` on."""

    level: int
    first: tuple[int, int]
    on_grid: bool = True


class Pyramid:
    """Cell (x, y) of a level lies at (x, y) * cell_m(level) on the plane. Blocks are STEP cells a side."""

    def __init__(self, reference: ReferenceMap, feature: Coarse, product: Product) -> None:
        self._reference = reference
        self.feature = feature
        self.product = product

    def cell_m(self, level: int) -> float:
        return level_gsd_m(level) * self.feature.cell_px

    def tiles(self, area: Area, level: int) -> list[Tile]:
        """One tile around a small radius; else those of the fixed grid that lie near data."""
        cell_m = self.cell_m(level)
        if area.centre_m is not None:
            slack = STEP // 2 - math.ceil(area.radius_m / cell_m) - 2
            if slack >= 0:
                x, y = (round(middle_m / cell_m) - STEP // 2 for middle_m in area.centre_m.tolist())
                return [Tile(level, (_in_few_blocks(x, slack), _in_few_blocks(y, slack)), on_grid=False)]
        indices = _indices(area.data_boxes_m / cell_m + np.array([[0], [2 * OVERHANG_CELLS]]), DENSE.max_tiles)
        return [Tile(level, (i * STEP - OVERHANG_CELLS, j * STEP - OVERHANG_CELLS)) for i, j in indices]

    def blocks(self, plane: Plane, level: int) -> list[tuple[int, int]]:
        return _indices(plane.data_boxes_m / self.cell_m(level), math.inf)

    def spectrum(self, plane: Plane, tile: Tile, clock: Clock) -> tuple[Array, Array] | None:
        """A tile's spectrum, and the features' mean power under a frame at each position. None where it is empty."""
        make = partial(self._make_spectrum, plane, tile, clock)
        packed = self._reference.features(plane, (self.feature.name, *tile), make, clock) if tile.on_grid else make()
        if not packed.size:
            return None
        return packed[STEP**2 :].reshape(-1, 2 * self.feature.channels), packed[: STEP**2].reshape(STEP, STEP)

    def _make_spectrum(self, plane: Plane, tile: Tile, clock: Clock) -> Array:
        cells = np.zeros((TILE, TILE, self.feature.channels), np.float32)
        left, top = np.subtract(tile.first, LEAD).tolist()
        for j in range(top // STEP, (top + TILE - 1) // STEP + 1):
            for i in range(left // STEP, (left + TILE - 1) // STEP + 1):
                if (block := self.block(plane, tile.level, (i, j), clock)).size:
                    x, y = i * STEP - left, j * STEP - top
                    part = block[max(-y, 0) : TILE - y, max(-x, 0) : TILE - x]
                    cells[max(y, 0) :, max(x, 0) :][: part.shape[0], : part.shape[1]] = part
        if not cells.any():
            return np.empty(0, np.float32)
        cells *= 1 / BYTE_SCALE
        footprint = (min(FRAME_PX // self.feature.cell_px, TEMPLATE - 1) | 1,) * 2
        power = cv2.blur(np.einsum("yxc,yxc->yx", cells, cells), footprint)[LEAD:, LEAD:][:STEP, :STEP]
        return np.concatenate([power.ravel(), tile_spectrum(cells, self.product).ravel()])

    def block(self, plane: Plane, level: int, index: tuple[int, int], clock: Clock) -> Array:
        """Features as signed bytes; empty where the map has no data."""
        boxes = plane.data_boxes_m / (self.cell_m(level) * STEP) - index
        if not ((boxes[:, 1] > 1e-6) & (boxes[:, 0] < 1)).all(axis=1).any():
            return np.empty(0, np.int8)
        make = partial(self._make_block, plane, level, index, clock)
        return self._reference.features(plane, (self.feature.name, level, *index), make, clock, keep=True)

    def _make_block(self, plane: Plane, level: int, index: tuple[int, int], clock: Clock) -> Array:
        first = np.array(index) * STEP
        cell_px = self.feature.cell_px
        on_map = plane.sheet_box_m / self.cell_m(level)
        map_low, map_high = np.floor(on_map[0] + 1e-6).astype(int), np.ceil(on_map[1]).astype(int)
        low, high = np.maximum(first, map_low), np.minimum(first + STEP, map_high)
        view_low, view_high = np.maximum(low - CONTEXT_CELLS, map_low), np.minimum(high + CONTEXT_CELLS, map_high)
        size = tuple(((view_high - view_low) * cell_px).tolist())
        picture = plane.render(similarity(0, level_gsd_m(level)) @ shift(*view_low * cell_px), size, clock)
        if picture.is_empty:
            return np.empty(0, np.int8)
        clock.check(self.feature.ms_per_pixel * picture.pixels.size)
        left, top = low - view_low
        right, bottom = high - view_low
        cells = self.feature.cells(picture)[top:bottom, left:right]
        x, y = low - first
        return np.pad(np.rint(cells * BYTE_SCALE).astype(np.int8), [(y, 0), (x, 0), (0, 0)])


def _in_few_blocks(first: int, slack: int) -> int:
    """The nearest start, within `slack` cells, from which a tile needs two blocks along an axis rather than three."""
    starts = (first + step for step in sorted(range(-slack, slack + 1), key=abs))
    return next((start for start in starts if (start - LEAD) % STEP + TILE <= 2 * STEP), first)


def _indices(boxes_cells: Array, limit: float) -> list[tuple[int, int]]:
    """The squares of STEP cells that boxes touch, row by row."""
    indices = squares_under(boxes_cells / STEP + 1e-6, limit)
    if indices is None:
        raise TooLarge(SEARCH_LIMIT)
    return indices
