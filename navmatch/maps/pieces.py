"""The tiles that a library is to have, each on its source's own grid, so that nothing is resampled.

A tile's name follows from what it is made of, so that a second build knows it again.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geo import Georeference, moved
from navmatch.core.geometry import bounds, box_corners, grid
from navmatch.core.types import Array, Size
from navmatch.maps.header import Header
from navmatch.maps.mosaic import place_of
from navmatch.maps.region import Region
from navmatch.maps.sheet import Box, Part
from navmatch.maps.terrain import Terrain, TerrainFile

TILE_PX = 2048
TERRAIN_MARGIN_M = 1000.0  # an aircraft that looks at the map's edge may itself be well outside it


@dataclass(frozen=True, eq=False)
class Piece:
    tile: Header
    source_name: str
    pixels: Callable[[], Array | None]  # NaN for no data; None where it lies outside the region


def map_pieces(part: Part, region: Region | None, folder: Path) -> Iterator[Piece]:
    dtype = part.dtype if part.dtype in ("uint8", "uint16") else "float32"
    for box in boxes_touched(part.data_boxes, part.size):
        tile = _tile(folder, place_of(part), box, dtype, f"{part.identity(box)}{region}")
        yield Piece(tile, part.path.name, partial(_map_pixels, part, box, tile, region))


def terrain_pieces(terrain: Terrain, tiles: Sequence[Header], folder: Path) -> Iterator[Piece]:
    """The terrain under these map tiles and around them, in metres."""
    outlines: dict[TerrainFile, list[Array]] = {file: [] for file in terrain.files}
    for tile in tiles:
        outline = _surroundings(tile)
        for file in terrain.files_near(outline):
            outlines[file].append(outline)
    for file in (file for file in terrain.files if outlines[file]):
        heights = terrain.opened(file)
        wanted = bounds(heights.georeference.pixels(np.array(outlines[file])))
        wanted = np.floor(wanted[np.isfinite(wanted).all(axis=(1, 2))]) + np.array([[-1], [3]])
        wanted = np.clip(wanted, 0, heights.size)
        for whole in boxes_touched(wanted, heights.size):
            inside = np.clip(wanted, whole[:2], whole[2:])
            inside = inside[(inside[:, 1] > inside[:, 0]).all(axis=1)]
            box = tuple(bounds(inside.reshape(-1, 2)).astype(int).ravel().tolist())
            tile = _tile(folder, heights.georeference, box, "float32", heights.identity())
            yield Piece(tile, terrain.path.name, partial(_heights, terrain, file, box, tile.size))


def boxes_touched(data_boxes: Array, size: Size) -> Iterator[Box]:
    """The squares of TILE_PX that hold data, row by row. A narrow rest at the edge joins the square before it."""
    last = np.maximum(np.array(size) - TILE_PX // 4 - 1, 0) // TILE_PX
    filled = data_boxes[(data_boxes[:, 1] > data_boxes[:, 0]).all(axis=1)]
    spans = np.minimum((filled - np.array([[0], [1]])) // TILE_PX, last).astype(int)
    squares: set[tuple[int, int]] = set()
    for (left, top), (right, bottom) in spans.tolist():
        squares.update(product(range(top, bottom + 1), range(left, right + 1)))
    for row, column in sorted(squares):
        right = size[0] if column == last[0] else (column + 1) * TILE_PX
        bottom = size[1] if row == last[1] else (row + 1) * TILE_PX
        yield column * TILE_PX, row * TILE_PX, right, bottom


def _tile(folder: Path, source: Georeference, box: Box, dtype: str, identity: str) -> Header:
    size = box[2] - box[0], box[3] - box[1]
    georeference = source.window(np.array(box[:2]), size)
    name = hashlib.sha256(f"{identity}{box}{georeference.lon_lat(np.zeros(2))}".encode()).hexdigest()[:20]
    return Header(folder / f"{name}.tif", size, georeference, dtype)


def _map_pixels(part: Part, box: Box, tile: Header, region: Region | None) -> Array | None:
    assert tile.georeference
    if region is None:
        return part.read(box, 1, Clock())
    if (wanted := region.mask(tile.georeference, tile.size)) is None:
        return None
    return np.where(wanted, part.read(box, 1, Clock()), np.float32(np.nan))


def _heights(terrain: Terrain, file: TerrainFile, box: Box, size: Size) -> Array:
    return terrain.opened(file).read(box, size)


def _surroundings(tile: Header) -> Array:
    """Points in degrees whose bounds hold a tile and the margin around it."""
    assert tile.georeference
    steps_m = box_corners(np.array([[-1, -1], [1, 1]]) * TERRAIN_MARGIN_M)
    return np.vstack([moved(point, steps_m) for point in tile.georeference.lon_lat(grid(tile.size, 3))])
