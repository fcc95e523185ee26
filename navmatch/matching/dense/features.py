"""What the dense matcher correlates: a learned feature, and the orientation of edges.

The first carries across years, haze and radar. The second needs no training, and sees the fine texture that some
sensors share with the map when they share nothing larger.
"""

import math
from typing import Any, Protocol

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, contrast_planes, magnitude, smooth
from navmatch.models.runtime import Network, load_network

FINE_PX = 4


class Coarse(Protocol):
    """A feature for the search over all positions."""

    name: str  # and version: it names what is cached
    cell_px: int
    channels: int
    power_floor: float  # keeps a sliver of overlap, or blank ground, from scoring high
    ms_per_pixel: float
    heading_step_deg: float
    headings_per_run: int  # that share one call of `cells`
    scales: tuple[float, ...]  # tried at each level

    def cells(self, picture: Picture) -> Array:
        """Rows x columns x channels, within -1..1; zero where the picture has no data."""

    def turned(self, cells: Array, turn_deg: float) -> Array:
        """The values that cells take when their picture turns."""


class Learned:
    cell_px, channels, power_floor, ms_per_pixel = 8, 16, 0.04, 1e-4
    heading_step_deg, headings_per_run = 7.5, 3  # the network was trained to hold for about 10 degrees
    scales: tuple[float, ...] = (1.0,)

    def __init__(self, threads: int | None) -> None:
        self._coarse, self._fine = (
            load_network(name, ("dense-features",), threads) for name in ("dense", "dense.fine")
        )
        self.name = f"learned-{self._coarse.digest}"

    def cells(self, picture: Picture) -> Array:
        return _output(self._coarse, picture, self.cell_px)

    def fine_cells(self, picture: Picture) -> Array:
        return _output(self._fine, picture, FINE_PX)

    def turned(self, cells: Array, turn_deg: float) -> Array:
        return cells


class Edges:
    name, cell_px, channels, power_floor, ms_per_pixel = "edges-1", 5, 2, 0.02, 3e-5
    heading_step_deg, headings_per_run = 3.6, 6
    scales: tuple[float, ...] = (2**-0.05, 2**0.05)

    def cells(self, picture: Picture) -> Array:
        return pooled(edge_field(picture), picture, self.cell_px)

    def turned(self, cells: Array, turn_deg: float) -> Array:
        cos, sin = math.cos(math.radians(2 * turn_deg)), math.sin(math.radians(2 * turn_deg))
        return cv2.transform(cells, np.array([[cos, -sin], [sin, cos]]))


def edge_field(picture: Picture) -> Array:
    """Each pixel's gradient at twice its angle, so that reversed contrast is the same; over its local strength."""
    dx, dy = (cv2.Sobel(picture.pixels, -1, *order) for order in ((1, 0), (0, 1)))
    strength = magnitude(dx, dy)
    if picture.valid is None:
        inner: Any = np.float32(1)
        usual = smooth(strength, 4)
    else:
        inner = cv2.erode(picture.valid.view(np.uint8), np.ones((3, 3), np.uint8)).astype(np.float32)
        usual = smooth(strength * inner, 4) / (smooth(inner, 4) + 1e-6)
    floor = 0.1 * cv2.mean(usual)[0] + 1e-5 * abs(cv2.mean(picture.pixels)[0])
    weight = inner / (strength * (usual + np.float32(floor)) + 1e-12)
    return cv2.merge([(dx - dy) * (dx + dy) * weight, 2 * dx * dy * weight])


def pooled(field: Array, picture: Picture, stride: int) -> Array:
    """The field in cells, less its local mean, which would only say that two places run the same way."""
    cells: Array = np.ascontiguousarray(cv2.GaussianBlur(field, (0, 0), 0.45 * stride)[::stride, ::stride])
    squares = cells[..., 0] ** 2 + cells[..., 1] ** 2
    cells /= np.sqrt(squares + squares.mean() + 1e-12)[..., None]
    return _masked(np.clip(cells - smooth(cells, max(2.0, 10 / stride)), -1, 1), picture, stride)


def _output(network: Network, picture: Picture, stride: int) -> Array:
    rows, columns = (-(-side // stride) for side in picture.pixels.shape)
    planes = network(contrast_planes(picture.pixels, picture.valid))[0]
    return _masked(planes[:, :rows, :columns].transpose(1, 2, 0), picture, stride)


def _masked(cells: Array, picture: Picture, stride: int) -> Array:
    return np.ascontiguousarray(cells if picture.valid is None else cells * picture.valid[::stride, ::stride, None])
