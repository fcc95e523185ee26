"""Recent keyframes' surfaces, seen from straight above as a map would show them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.geometry import centre
from navmatch.core.types import Array
from navmatch.tracking.mosaic.surface import Surface

TILE_PX, MOSAIC_PX = 280, 260  # the most along the side of a square one
TILE_REACH = 2.4  # times the median distance of a surface's points from its middle; further off they are too sparse
STEEPNESS_POWER = 4  # of a ray's squared cosine from the vertical: a steep view hides least behind walls and trees
FAINTEST = 0.02  # of the mosaic's median weight; ground that was seen worse than this is left out
TOWARD_CAMERA = 0.3  # the ground behind the latest view has been seen from closer, so the mosaic leans that way


@dataclass(frozen=True, eq=False)
class Overhead:
    """Planes of pixels on odometry's ground, whose x axis is up and whose y axis is to the right."""

    planes: Array
    top_left: complex  # the first pixel's centre, as x + iy
    cell: float

    def point(self, x_px: float, y_px: float) -> complex:
        return self.top_left + self.cell * complex(-y_px, x_px)

    @property
    def middle(self) -> complex:
        return self.point(*centre((self.planes.shape[1], self.planes.shape[0])))

    @property
    def bottom_right(self) -> complex:
        return self.point(self.planes.shape[1] - 1, self.planes.shape[0] - 1)


@dataclass(frozen=True, eq=False)
class Tile:
    """One surface from above. Its planes are each sensor's grey times a weight, then that weight."""

    overhead: Overhead
    focus: complex  # the middle of a mosaic that ends with this tile
    triangulated: float  # the share of it whose relief is known


def tile_of(surface: Surface) -> Tile | None:
    """Steep, near and triangulated views weigh most. None where next to nothing was seen."""
    sample = surface.points[::4, ::4][np.isfinite(surface.greys[0][::4, ::4])]
    if len(sample) < 20:
        return None
    middle = np.median(sample, axis=0)
    reach = TILE_REACH * np.median(np.linalg.norm(sample[:, :2] - middle[:2], axis=1))
    low = np.maximum(sample[:, :2].min(axis=0), middle[:2] - reach)
    high = np.minimum(sample[:, :2].max(axis=0), middle[:2] + reach)
    cell = max(math.sqrt((high - low).prod()) / TILE_PX, float((high - low).max()) / (3 * TILE_PX), surface.pixel)
    shape = np.ceil((high - low) / cell).astype(int) + 2

    x, y, z = cv2.split(surface.points - surface.camera.astype(np.float32))
    steepness = (z * z / (x * x + y * y + z * z)) ** STEEPNESS_POWER
    quality = steepness * surface.trust / np.float32(middle[2] - surface.camera[2]) ** 2
    rows = (high[0] - surface.points[..., 0]) / np.float32(cell)
    columns = (surface.points[..., 1] - low[1]) / np.float32(cell)
    inside = (rows >= 0) & (rows < shape[0] - 1) & (columns >= 0) & (columns < shape[1] - 1)
    planes = []
    for grey in surface.greys:
        used = inside & np.isfinite(grey)
        values, weights = _splatted(rows[used], columns[used], (grey[used], quality[used]), tuple(shape))
        planes += [values * weights, weights]

    overhead = Overhead(cv2.merge(planes), complex(high[0], low[1]), cell)
    weights = planes[1] / planes[1].sum()
    best_seen = overhead.point(weights.sum(axis=0) @ np.arange(shape[1]), weights.sum(axis=1) @ np.arange(shape[0]))
    focus = best_seen + TOWARD_CAMERA * (complex(*surface.camera[:2]) - best_seen)
    return Tile(overhead, focus, min(1.0, float((steepness * surface.trust).sum() / steepness.sum())))


def _splatted(rows: Array, columns: Array, values: Sequence[Array], shape: tuple[int, int]) -> list[Array]:
    """The mean of each kind of value near each cell; 0 where no point is near. Points keep half-cell precision."""
    fine = 2 * shape[0], 2 * shape[1]
    index = (2 * rows + 1).astype(np.intp) * fine[1] + (2 * columns + 1).astype(np.intp)
    sums = [np.bincount(index, each, fine[0] * fine[1]).astype(np.float32).reshape(fine) for each in (*values, None)]
    near = cv2.resize(cv2.GaussianBlur(cv2.merge(sums), (3, 3), 0), shape[::-1], interpolation=cv2.INTER_AREA)
    wide = cv2.GaussianBlur(near, (7, 7), 1.4)
    *totals, count = cv2.split(near + np.float32(0.1) * wide)
    share = (wide[..., -1] > 0.03) / (count + np.float32(1e-9))
    return [total * share for total in totals]


def mosaic_of(tiles: Sequence[Tile], reach: float) -> Overhead:
    """Each sensor's grey within `reach` of the last tile's focus; NaN where nothing was seen."""
    parts, focus = [tile.overhead for tile in tiles], tiles[-1].focus
    top = min(max(part.top_left.real for part in parts), focus.real + reach)
    left = max(min(part.top_left.imag for part in parts), focus.imag - reach)
    bottom = max(min(part.bottom_right.real for part in parts), focus.real - reach)
    right = min(max(part.bottom_right.imag for part in parts), focus.imag + reach)
    cell = max(math.sqrt(abs((top - bottom) * (right - left))) / MOSAIC_PX, parts[-1].cell)
    size = max(32, round((right - left) / cell)), max(32, round((top - bottom) / cell))

    sums = np.zeros((*size[::-1], parts[-1].planes.shape[2]), np.float32)
    for part in parts:
        factor = part.cell / cell
        planes = part.planes if factor > 0.7 else cv2.GaussianBlur(part.planes, (0, 0), min(0.4 / factor, 5))
        x, y = (part.top_left.imag - left) / cell, (top - part.top_left.real) / cell
        placed = cv2.warpAffine(planes, np.array([[factor, 0, x], [0, factor, y]]), size)
        sums[..., : placed.shape[2]] += placed[..., : sums.shape[2]]
    weights = sums[..., 1::2]
    usual = np.median(weights[weights > 0]) if weights.any() else 0
    weights = np.where(weights > FAINTEST * usual, weights, np.float32(np.nan))
    return Overhead(sums[..., ::2] / weights, complex(top, left), cell)
