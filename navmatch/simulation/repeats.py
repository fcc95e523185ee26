"""Ground that repeats: orchards, solar farms, car parks, greenhouses and housing estates, laid over a landscape.

No two repeats are quite alike, and some change with the date, so that a wrong one may fit better than the true one.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.geometry import apply, centre, shift, similarity
from navmatch.core.types import Array, Size
from navmatch.simulation.scene import ROAD, ROOFS, TREE, Rng, make_scene, shadow_px, smooth_noise

SUBPIXEL_BITS = 4
ANTIALIASED = cv2.LINE_AA, SUBPIXEL_BITS
SOIL = np.array([150, 128, 96, 130])
GRASS = np.array([104, 128, 78, 180])
ASPHALT = np.array([84, 84, 88, 66])
PANEL = np.array([38, 48, 84, 40])
GLASS = np.array([206, 214, 214, 170])
PAINT = np.array([226, 226, 220, 200])
CARS = np.array([(230, 230, 228, 190), (40, 40, 44, 36), (160, 36, 34, 120), (150, 154, 160, 120), (44, 70, 140, 80)])


@dataclass(frozen=True, eq=False)
class _Plot:
    """Draws in the plot's own axes, along and across its rows."""

    image: Array
    image_from_plot: Array
    land: Rng
    season: Rng
    variation: float  # scales every difference between repeats
    sun: Array  # where a shadow falls, in the image's axes

    def lattice(self, step_x: float, step_y: float) -> Iterator[Array]:
        height, width = self.image.shape[:2]
        reach = math.hypot(width, height) / 2 + max(step_x, step_y)
        xs, ys = np.meshgrid(np.arange(-reach, reach, step_x), np.arange(-reach, reach, step_y))
        points = np.column_stack([xs.ravel(), ys.ravel()])
        from_middle = np.abs(apply(self.image_from_plot, points) - centre((width, height)))
        yield from points[(from_middle < np.array([width, height]) / 2 + math.hypot(step_x, step_y)).all(axis=1)]

    def varied(self, value: Array, share: float) -> Array:
        """A little off for this repeat, and a little more on this date."""
        return value * (1 + self.variation * share * (self.land.normal() + 0.5 * self.season.normal()))

    def happens(self, chance: float) -> bool:
        return bool(self.land.random() < chance * self.variation)

    def box(self, middle: Array, size: Array, colour: Array, shadow: float = 0.0) -> None:
        outline = apply(self.image_from_plot, middle + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * size / 2)
        if shadow:
            cv2.fillConvexPoly(self.image, _fixed(outline + shadow * self.sun), (30, 32, 36, 40), *ANTIALIASED)
        cv2.fillConvexPoly(self.image, _fixed(outline), colour.tolist(), *ANTIALIASED)

    def tree(self, middle: Array, radius: float) -> None:
        middle = apply(self.image_from_plot, middle + self.variation * self.land.normal(0, 0.4, 2))
        size = int(_fixed(np.maximum(self.varied(np.array(radius), 0.1), 0.5)))
        for offset, colour in ((self.sun, 0.5 * TREE), (0, self.varied(TREE, 0.1))):
            cv2.circle(self.image, _fixed(middle + offset).tolist(), size, colour.tolist(), -1, *ANTIALIASED)


def _fixed(values: Array) -> Array:
    return np.rint(values * 2**SUBPIXEL_BITS).astype(np.int32)


def _orchard(plot: _Plot) -> None:
    plot.image[:] = SOIL
    along = plot.land.uniform(8, 22)
    across = along * plot.land.uniform(1, 1.8)
    radius = along * plot.land.uniform(0.25, 0.42)
    for point in plot.lattice(along, across):
        if not plot.happens(0.02):
            plot.tree(point, radius)


def _solar_farm(plot: _Plot) -> None:
    plot.image[:] = GRASS
    table = plot.land.uniform([24, 5], [60, 9])
    gap = plot.land.uniform([2, 5], [7, 10])
    rows = int(plot.land.integers(3, 7))  # between two tracks
    step = table + gap
    for point in plot.lattice(step[0], rows * step[1] + 8):
        plot.box(point + np.array([0, rows * step[1] - 1]), np.array([step[0] + 1, 5]), SOIL)
        for row in range(rows):
            if not plot.happens(0.005):
                plot.box(point + np.array([0, row * step[1]]), table, plot.varied(PANEL, 0.06), shadow=0.5)


def _car_park(plot: _Plot) -> None:
    plot.image[:] = ASPHALT
    bays = int(plot.land.integers(6, 14))  # between two islands
    bay = plot.land.uniform(1, 1.5) * np.array([5, 10])
    filled = 0.35 * plot.variation * plot.season.random()
    for point in plot.lattice((bays + 2) * bay[0], 3.4 * bay[1]):
        plot.box(point + np.array([(bays - 1) / 2 * bay[0], 0]), np.array([bays * bay[0], 0.3]), PAINT)
        plot.box(point - np.array([1.5 * bay[0], 0]), bay * [1.4, 2], GRASS)
        plot.tree(point - np.array([1.5 * bay[0], 0.4 * bay[1]]), 0.8 * bay[0])
        for index in range(bays):
            plot.box(point + np.array([(index - 0.5) * bay[0], 0]), np.array([0.2, 2 * bay[1]]), PAINT)
            for side in np.flatnonzero(plot.season.random(2) < filled):
                colour = CARS[plot.season.integers(len(CARS))]
                plot.box(point + bay * [index, side - 0.5], bay * [0.6, 0.8], colour, shadow=0.3)


def _greenhouses(plot: _Plot) -> None:
    plot.image[:] = SOIL
    span = plot.land.uniform(8, 16)
    spans = int(plot.land.integers(2, 6))
    length = plot.land.uniform(40, 110)
    for point in plot.lattice(length + 9, spans * span + 8):
        glass = plot.varied(GLASS, 0.05)
        plot.box(point + np.array([0, (spans - 1) * span / 2]), np.array([length, spans * span]), glass, shadow=1)
        for index in range(spans):
            slope = point + np.array([0, (index + 0.25) * span])
            plot.box(slope, np.array([length, span / 2 - 1]), plot.varied(0.8 * glass, 0.04))
        plot.box(point + np.array([length / 2 + 4, 0]), np.array([4, 6]), ROOFS[2], shadow=0.6)


def _housing_estate(plot: _Plot) -> None:
    plot.image[:] = GRASS
    lot = plot.land.uniform([24, 34], [40, 52])
    house = lot * plot.land.uniform([0.45, 0.3], [0.65, 0.45])
    usual_roof = ROOFS[plot.land.integers(len(ROOFS))]
    for point in plot.lattice(lot[0], 2 * lot[1] + 10):
        plot.box(point, np.array([lot[0] + 1, 10]), np.array(ROAD))
        for side in (-1, 1):
            middle = point + np.array([0, side * (12 + house[1] / 2)])
            roof = ROOFS[plot.land.integers(len(ROOFS))] if plot.happens(0.15) else usual_roof
            plot.box(point + np.array([0.3 * house[0], side * 9]), np.array([4, 9]), np.array(ROAD))
            plot.box(middle, plot.varied(house, 0.03), plot.varied(roof, 0.06), shadow=1)
            plot.box(middle + np.array([0, house[1] / 4]), house * [1, 0.45], 0.8 * roof)
            if not plot.happens(0.25):
                plot.tree(middle + lot * [-0.3, side * 0.42], 4)


KINDS: dict[str, Callable[[_Plot], None]] = {
    "orchard": _orchard,
    "solar farm": _solar_farm,
    "car park": _car_park,
    "greenhouses": _greenhouses,
    "housing estate": _housing_estate,
}


def make_repeating(
    kind: str, size: Size, seed: int = 0, date: int = 0, variation: float = 1.0, margin_px: int = 0
) -> Array:
    """H x W x 4 bytes, as `make_scene` gives, with ordinary landscape in the margin.

    The seed sets the rows' direction and spacing. At a `variation` of 0, only the ground's grain tells repeats apart.
    """
    land = np.random.default_rng([seed, 2])
    season = np.random.default_rng([seed, 3, date])
    sun = shadow_px(season)
    image_from_plot = shift(*centre(size)) @ similarity(land.uniform(0, 360))
    plot = _Plot(np.empty((size[1], size[0], 4), np.uint8), image_from_plot, land, season, variation, sun)
    KINDS[kind](plot)
    grain = 1 + 0.02 * variation * smooth_noise(size, 12, land) + 0.02 * smooth_noise(size, 3, season)
    image = np.clip(cv2.GaussianBlur(plot.image, (0, 0), 0.6) * grain[..., None], 8, 255).astype(np.uint8)
    if not margin_px:
        return image
    scene = make_scene(size, seed, date)
    inner = np.s_[margin_px:-margin_px, margin_px:-margin_px]
    scene[inner] = image[inner]
    return scene
