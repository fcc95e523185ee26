"""A generated landscape in red, green, blue and near-infrared, on any number of dates."""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from rasterio.transform import from_origin

from navmatch.core.types import Array, Size
from navmatch.io.georeferenced import write_geotiff

Rng = np.random.Generator
CRS = "EPSG:32632"
ORIGIN_M = 465_000, 5_250_000
GSD_M = 0.5
CROPS = np.array(
    [(92, 122, 66, 190), (150, 134, 98, 128), (176, 164, 112, 168), (70, 104, 58, 210), (124, 102, 80, 104)]
)
ROOFS = np.array(
    [(168, 84, 66, 120), (196, 196, 190, 170), (84, 86, 96, 70), (228, 224, 214, 200), (136, 110, 92, 112)]
)
ROAD = 168, 166, 160, 120
WATER = 44, 72, 88, 18
TREE = np.array([46, 78, 44, 176])


def make_scene(size: Size, seed: int = 0, date: int = 0) -> Array:
    """H x W x 4 bytes. The seed lays out the land; the date changes the crops, the sun and some houses and trees."""
    land = np.random.default_rng([seed, 0])
    season = np.random.default_rng([seed, 1, date])
    area = size[0] * size[1] / 512**2
    image = _fields(size, area, land, season)
    rivers = [_path(size, land, 0.3) for _ in range(round(0.3 * area**0.5 + 0.3))]
    roads = [_path(size, land, 0.1) for _ in range(round(4 * area**0.5))]
    taken = np.zeros(size[::-1], np.uint8)
    for paths, colour, width in ((rivers, WATER, 15), (roads, ROAD, 5)):
        cv2.polylines(image, [(path * 16).astype(np.int32) for path in paths], False, colour, width, cv2.LINE_AA, 4)
        cv2.polylines(taken, [path.astype(np.int32) for path in paths], False, (1,), width + 5)
    sun = shadow_px(season)
    _trees(image, taken, area, sun, land, season)
    for start, end in (pair for road in roads for pair in pairwise(road)):
        _houses(image, start, end, sun, land, season)
    grain = 1 + 0.045 * smooth_noise(size, 2.5, land) + 0.035 * smooth_noise(size, 9, land)
    grain += 0.03 * smooth_noise(size, 3, season)
    return np.clip(cv2.GaussianBlur(image, (0, 0), 0.6) * grain[..., None], 8, 255).astype(np.uint8)


def shadow_px(season: Rng) -> Array:
    """Where the shadow of a tree or a house falls on one date."""
    length_px = season.uniform(1.5, 3.5)
    angle = season.uniform(3.6, 5.8)
    return length_px * np.array([np.cos(angle), np.sin(angle)])


def smooth_noise(size: Size, cell_px: float, rng: Rng) -> Array:
    cells = rng.standard_normal((int(size[1] / cell_px) + 2, int(size[0] / cell_px) + 2), np.float32)
    return cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC)


def _fields(size: Size, area: float, land: Rng, season: Rng) -> Array:
    seeds = np.ones(size[::-1], np.uint8)
    seeds[tuple(land.integers(size[::-1], size=(round(45 * area) + 2, 2)).T)] = 0
    labels = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    count = labels.max() + 1
    crops = np.where(
        season.random(count) < 0.3, season.integers(len(CROPS), size=count), land.integers(len(CROPS), size=count)
    )
    image = (CROPS[crops] * land.uniform(0.85, 1.15, (count, 1))).astype(np.uint8)[labels]
    edges = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    image[edges] = 0.75 * image[edges]
    return np.ascontiguousarray(image)


def _path(size: Size, rng: Rng, winding: float) -> Array:
    steps = int(max(size) / 14)
    headings = rng.uniform(0, np.pi) + np.cumsum(rng.normal(0, winding, steps))
    points = np.cumsum(22 * np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
    return points - points[steps // 2] + rng.uniform(0, size)


def _trees(image: Array, taken: Array, area: float, sun: Array, land: Rng, season: Rng) -> None:
    size = image.shape[1], image.shape[0]
    woods = smooth_noise(size, 90, land)
    xs, ys = land.integers(size, size=(round(5000 * area), 2)).T
    radii = land.uniform(2, 5, len(xs))
    shades = land.uniform(0.75, 1.35, len(xs))
    grows = (
        ((woods[ys, xs] > 0.85) | (land.random(len(xs)) < 0.06))
        & (taken[ys, xs] == 0)
        & (season.random(len(xs)) < 0.93)
    )
    for x, y, radius, shade in zip(xs[grows], ys[grows], radii[grows], shades[grows], strict=True):
        for offset, colour in ((sun, 0.55 * TREE), (np.zeros(2), shade * TREE)):
            middle = (16 * (np.array([x, y]) + offset)).astype(int).tolist()
            cv2.circle(image, middle, int(16 * radius), colour.tolist(), -1, cv2.LINE_AA, 4)


def _houses(image: Array, start: Array, end: Array, sun: Array, land: Rng, season: Rng) -> None:
    along = (end - start) / np.linalg.norm(end - start)
    for side in (-1, 1):
        middle = start + along * land.uniform(0, 10) + side * land.uniform(12, 19) * along[::-1] * [1, -1]
        box = cv2.boxPoints(
            (middle.tolist(), land.uniform(6, 17, 2).tolist(), float(np.degrees(np.arctan2(*along[::-1]))))
        )
        roof = ROOFS[land.integers(len(ROOFS))]
        if land.random() < 0.4 and season.random() < 0.9:
            half = np.vstack([box[:2], (box[1] + box[2]) / 2, (box[0] + box[3]) / 2])
            for shape, colour in ((box + sun, 0.3 * roof), (box, roof), (half, 0.8 * roof)):
                cv2.fillConvexPoly(image, (shape * 16).astype(np.int32), colour.tolist(), cv2.LINE_AA, 4)


def write_scene(path: Path, bands: Array, origin_m: tuple[float, float] = ORIGIN_M, **options: object) -> None:
    """A GeoTIFF, placed at a made-up spot."""
    place = {"width": bands.shape[1], "height": bands.shape[0], "crs": CRS}
    place["transform"] = from_origin(*origin_m, GSD_M, GSD_M)
    note = "A synthetic scene made by navmatch. It shows no real place."
    write_geotiff(path, bands, place | options, names=("red", "green", "blue", "nir")[: bands.shape[2]], note=note)
