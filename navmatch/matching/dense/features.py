"""What the dense matcher correlates: a learned feature, and the orientation of edges.

The first carries across years, haze and radar. The second needs no training, and sees the fine texture that some
sensors share with the map when they share nothing larger.
"""

from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from navmatch.core.geometry import similarity
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, contrast_planes, magnitude, smooth
from navmatch.models.runtime import SHIPPED, Network, load_network

FINE_PX = 4
SHIPPED_MODEL = SHIPPED / "dense.onnx"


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
    """`model` is what `navmatch train --model dense` wrote. Its first layers lie beside it, for the fine stage."""

    cell_px = 8
    channels = 16
    power_floor = 0.04
    ms_per_pixel = 1e-4
    heading_step_deg = 7.5
    headings_per_run = 3  # the network was trained to hold for about 10 degrees
    scales: tuple[float, ...] = (1.0,)

    def __init__(self, threads: int | None, model: Path = SHIPPED_MODEL) -> None:
        self.model = model
        self._coarse = load_network(model, ("dense-features",), threads)
        self._fine = load_network(model.with_suffix(".fine.onnx"), ("dense-features",), threads)
        self.digest = f"{self._coarse.digest}-{self._fine.digest}"
        self.name = f"learned-{self._coarse.digest}"

    def cells(self, picture: Picture) -> Array:
        return _output(self._coarse, picture, self.cell_px)

    def fine_cells(self, picture: Picture) -> Array:
        return _output(self._fine, picture, FINE_PX)

    def turned(self, cells: Array, turn_deg: float) -> Array:
        return cells


class Edges:
    name = "edges-1"
    cell_px = 5
    channels = 2
    power_floor = 0.02
    ms_per_pixel = 3e-5
    heading_step_deg = 3.6  # the frame's corners then move by less than a cell
    headings_per_run = 6
    scales: tuple[float, ...] = (2**-0.05, 2**0.05)

    def cells(self, picture: Picture) -> Array:
        return pooled(edge_field(picture), picture, self.cell_px)

    def turned(self, cells: Array, turn_deg: float) -> Array:
        return cv2.transform(cells, similarity(2 * turn_deg)[:2, :2])


def edge_field(picture: Picture) -> Array:
    """Each pixel's gradient at twice its angle, so that reversed contrast is the same; over its local strength."""
    dx = cv2.Sobel(picture.pixels, -1, 1, 0)
    dy = cv2.Sobel(picture.pixels, -1, 0, 1)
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


def fine_edges(picture: Picture, field: Array | None = None) -> Array:
    """Edges in cells of two pixels, worked out once for a picture. `field` is its edge field, if that is at hand."""
    if fine_edges not in picture.derived:
        picture.derived[fine_edges] = pooled(edge_field(picture) if field is None else field, picture, 2)
    return picture.derived[fine_edges]


def _output(network: Network, picture: Picture, stride: int) -> Array:
    rows, columns = (-(-side // stride) for side in picture.pixels.shape)
    planes = network(contrast_planes(picture.pixels, picture.valid))[0]
    return _masked(planes[:, :rows, :columns].transpose(1, 2, 0), picture, stride)


def _masked(cells: Array, picture: Picture, stride: int) -> Array:
    return np.ascontiguousarray(cells if picture.valid is None else cells * picture.valid[::stride, ::stride, None])
