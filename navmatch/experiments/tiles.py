"""Seeded tiles inside the valid part of some imagery."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.experiments.imagery import Imagery, forget_imagery
from navmatch.imagery.pixels import to_bytes, usable_range

OVERVIEW_PX = 1500
DRAWS = 60  # for each tile, in search of ground that no other tile has
MIN_VALID = 0.999


@dataclass(frozen=True, eq=False)
class Tile:
    name: str
    bands: Array  # bytes: red, green, blue, infrared
    ground: tuple[str, float, float, float, float]  # a frame of reference, and a box in it

    @property
    def side_px(self) -> int:
        return len(self.bands)


def cut_tiles(imagery: Sequence[Imagery], counts: Mapping[int, int], seed: int) -> list[Tile]:
    """Each image gets its share of the tiles of each side by its area. What one cannot give passes to the next."""
    rng = np.random.default_rng(seed)
    images = [imagery[index] for index in rng.permutation(len(imagery))]
    tiles: dict[int, list[Tile]] = {side: [] for side in counts}
    due = {}
    for side, count in counts.items():
        areas = np.cumsum([image.size[0] * image.size[1] * (min(image.size) >= side) for image in images], dtype=float)
        due[side] = np.ceil(count * areas / max(areas[-1], 1) - 1e-9).astype(int)
    for index, image in enumerate(images):
        wanted = {side: due[side][index] - len(tiles[side]) for side in counts if min(image.size) >= side}
        for tile in _cut_from(image, wanted, rng) if any(wanted.values()) else ():
            tiles[tile.side_px].append(tile)
    forget_imagery()
    if not any(tiles.values()):
        largest = max(imagery, key=lambda image: min(image.size))
        raise InputError(
            f"{largest.name}: is {largest.size[0]} x {largest.size[1]} px,"
            f" and no image has valid ground for a tile of {min(counts)} px"
        )
    return [tile for side in counts for tile in tiles[side]]


def _cut_from(image: Imagery, wanted: Mapping[int, int], rng: np.random.Generator) -> list[Tile]:
    step = -(-max(image.size) // OVERVIEW_PX)
    overview, valid = image.cut(slice(None, None, step), slice(None, None, step))
    ranges = [usable_range(np.where(valid[..., None], overview[..., part], np.nan)) for part in (slice(3), slice(3, 4))]
    tiles: list[Tile] = []
    for side, count in wanted.items():
        reach = -(-side // step) + (step > 1)
        share = cv2.boxFilter(
            valid.astype(np.float32), -1, (reach, reach), anchor=(0, 0), borderType=cv2.BORDER_CONSTANT
        )
        starts = np.argwhere(share >= MIN_VALID) * step
        starts = starts[(starts + side <= image.size[::-1]).all(axis=1)]
        taken = np.empty((0, 2))
        for _ in range(2 * count if len(starts) else 0):
            draws = starts[rng.integers(len(starts), size=DRAWS)]
            shared = np.maximum(side - np.abs(draws[:, None] - taken), 0).prod(axis=2).sum(axis=1)
            top, left = draws[shared.argmin()].tolist()
            rows, columns = slice(top, top + side), slice(left, left + side)
            bands, inside = image.cut(rows, columns)
            if inside.mean() >= MIN_VALID and len(taken) < count:
                taken = np.vstack([taken, (top, left)])
                box = image.lon_lat_box(rows, columns) if image.lon_lat_box else (left, top, left + side, top + side)
                ground = "" if image.lon_lat_box else image.name, box[0], box[1], box[2], box[3]
                tiles.append(Tile(f"{image.name} at {left}, {top}", _as_bytes(bands, ranges), ground))
            if len(taken) == count:
                break
    return tiles


def _as_bytes(bands: Array, ranges: Sequence[tuple[float, float]]) -> Array:
    if bands.dtype == np.uint8:
        return np.array(bands, order="C")
    low, high = np.array([ranges[0]] * 3 + [ranges[1]]).T
    return np.ascontiguousarray(to_bytes((np.nan_to_num(bands) - low) / np.where(high > low, high - low, 1)))


def count_independent(tiles: Sequence[Tile]) -> int:
    """The size of a set of tiles of which no two share ground, whether in one file or on different dates."""
    kept: list[Tile] = []
    for tile in sorted(tiles, key=lambda each: (each.ground[0], each.ground[3])):
        kept += [] if any(_overlap(tile, other) for other in kept) else [tile]
    return len(kept)


def _overlap(first: Tile, second: Tile) -> bool:
    (frame, left, top, right, bottom), other = first.ground, second.ground
    return frame == other[0] and left < other[3] and other[1] < right and top < other[4] and other[2] < bottom
