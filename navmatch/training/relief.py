"""Flat imagery given a guessed height, so that it can be seen from the side, or under another sun.

The guess need not be right. It only has to raise the things that do lean and cast shadows: tree crowns and roofs.
Heights are shares of the tallest thing in the view.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.pixels import grey, magnitude
from navmatch.training.sensors import Rng, blotches, blur, log_uniform, noise, plants

ROOF_AREA_PX = 8, 2500
ROOF_MIN_FILL = 0.4  # of its bounding box; roads and kerbs fill less


def guess_height(bands: Array, rng: Rng) -> tuple[Array, Array]:
    """The heights of tree crowns, and of roofs."""
    image = grey(bands[..., :3])
    green = plants(bands) > rng.uniform(0.25, 0.6)
    crowns = (green & (image < rng.uniform(0.9, 1.3) * cv2.mean(image)[0])).astype(np.float32)
    stature = np.clip(0.65 + 0.25 * blotches(image.shape, rng, 8, 40), 0.15, 1)
    crowns = stature * np.clip(2 * blur(crowns, 1.2) - 0.8, 0, 1)
    return crowns, _roofs(image, green, rng)


def _roofs(image: Array, green: Array, rng: Rng) -> Array:
    """Patches that are smooth, bright, compact and not green."""
    slope = magnitude(cv2.Sobel(image, -1, 1, 0), cv2.Sobel(image, -1, 0, 1))
    smooth = slope < rng.uniform(0.7, 1.3) * cv2.mean(slope)[0]
    patches = smooth & ~green & (image > cv2.mean(image)[0])
    count, labels, stats, _ = cv2.connectedComponentsWithStats(patches.view(np.uint8), connectivity=4)
    area = stats[:, cv2.CC_STAT_AREA]
    fill = area / np.maximum(stats[:, cv2.CC_STAT_WIDTH] * stats[:, cv2.CC_STAT_HEIGHT], 1)
    is_roof = (area >= ROOF_AREA_PX[0]) & (area <= ROOF_AREA_PX[1]) & (fill > ROOF_MIN_FILL)
    is_roof[0] = False  # the background
    heights = np.where(is_roof, rng.uniform(0.15, 1, count) ** 1.5, 0).astype(np.float32)
    square = np.ones((3, 3))
    roofs = cv2.dilate(heights[np.asarray(labels, np.intp)], square)
    return cv2.morphologyEx(roofs, cv2.MORPH_CLOSE, square)


def shadowed(image: Array, height: Array, length_px: float, rng: Rng) -> Array:
    """Shadows from a sun in any direction, `length_px` long behind the tallest thing."""
    shade_top = np.zeros_like(height)
    for level, source, target in _layers(length_px, rng.uniform(0, 2 * math.pi)):
        np.maximum(shade_top[target], height[source] - level, out=shade_top[target])
    shade = blur((shade_top > height + 0.03).astype(np.float32), 0.6)
    return image * (1 - rng.uniform(0.3, 0.75) * shade)


def leaning(image: Array, crowns: Array, roofs: Array, lean_px: float, towards: float, rng: Rng) -> Array:
    """A levelled oblique view. The ground stays put, and the tallest thing leans `lean_px` at the angle `towards`.

    Walls and the sides of trees come into view, and hide the ground behind them.
    """
    height = np.maximum(crowns, roofs)
    wall_tone = cv2.mean(image)[0] * log_uniform(rng, 0.5, 1.6) * (1 + 0.2 * blotches(image.shape, rng, 5, 20))
    sides = np.where(roofs > crowns, wall_tone, image * rng.uniform(0.6, 1.05))
    storeys = 1 + rng.uniform(0, 0.15) * noise((math.ceil(lean_px) + 1,), rng)
    view = np.where(height > 0.05, sides, image)
    step = 1 / math.ceil(lean_px)
    for (level, source, target), tone in zip(_layers(lean_px, towards), storeys, strict=False):
        above = height[source] - level
        layer = np.where(above < step / 2, image[source], sides[source] * tone)
        np.copyto(view[target], layer, where=above > -step / 2)
    return view


def _layers(length_px: float, towards: float) -> Iterator[tuple[float, tuple[slice, ...], tuple[slice, ...]]]:
    """Levels from the ground up, about a pixel apart, each with the slices that move an image as far as it leans."""
    count = max(1, math.ceil(length_px))
    for index in range(1, count + 1):
        level = index / count
        moves = round(level * length_px * math.sin(towards)), round(level * length_px * math.cos(towards))
        yield level, tuple(_kept(-move) for move in moves), tuple(_kept(move) for move in moves)


def _kept(move_px: int) -> slice:
    return slice(move_px, None) if move_px >= 0 else slice(None, move_px)


def over_hills(image: Array, towards: float, rng: Rng) -> Array:
    """The parallax of uneven ground that was levelled as if flat."""
    parallax_px = rng.uniform(0, 1.8) * blotches(image.shape, rng, 35, 90)
    grid: Array = np.indices(image.shape, np.float32)
    xs = grid[1] + math.cos(towards) * parallax_px
    ys = grid[0] + math.sin(towards) * parallax_px
    return cv2.remap(image, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def foreshortened(image: Array, towards: float, rng: Rng) -> Array:
    """The far part of an oblique frame has few pixels along the line of sight, and levelling smears them."""
    ys, xs = np.mgrid[-3:4, -3:4]
    along = xs * math.cos(towards) + ys * math.sin(towards)
    across = ys * math.cos(towards) - xs * math.sin(towards)
    kernel = np.exp(-0.5 * ((along / rng.uniform(0.5, 1.8)) ** 2 + (across / 0.45) ** 2)).astype(np.float32)
    return cv2.filter2D(image, -1, kernel / kernel.sum())
