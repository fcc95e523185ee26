"""A folder of imagery as places, each seen on one or more dates, split so that validation shares no ground."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.enums import Resampling
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_bounds
from rasterio.windows import Window
from rasterio.windows import bounds as window_bounds
from scipy.sparse.csgraph import connected_components

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.imagery.pixels import stretch, to_bytes
from navmatch.io.pairs import sensor_folders
from navmatch.io.rasters import infrared_band, open_raster, reading, visible_bands
from navmatch.training.recipe import VALIDATION_SHARE, Course, Recipe, Settings

SUFFIXES = {".tif", ".tiff", ".jp2", ".png", ".jpg", ".jpeg", ".webp"}
MIN_SIDE_PX = 128
TILE_PX = 768
MAX_PIXELS = 400_000_000  # of all dates together, at four bytes each
SAME_PLACE_OVERLAP = 0.8


@dataclass(frozen=True)
class Place:
    """One piece of ground. Each date is H x W x 4 bytes: red, green, blue and infrared, all on one grid."""

    dates: tuple[Array, ...]
    has_infrared: bool
    collection: Path
    bounds: tuple[float, ...]  # west, south, east, north; NaN without georeferencing


class Places:
    """Draws places. A sub-folder counts by the root of its area, so that a small one is not drowned."""

    def __init__(self, places: Sequence[Place]) -> None:
        self.places = list(places)
        areas = [place.dates[0].size for place in places]
        totals: Counter[Path] = Counter()
        for place, area in zip(places, areas, strict=True):
            totals[place.collection] += area
        weights = np.array(areas) / np.sqrt([totals[place.collection] for place in places])
        self._cumulative = np.cumsum(weights / weights.sum())

    def __len__(self) -> int:
        return len(self.places)

    def draw(self, rng: np.random.Generator) -> Place:
        return self.places[int(np.searchsorted(self._cumulative[:-1], rng.random()))]


def on_places(
    recipe_of: Callable[[Settings], Recipe], needs_infrared: bool = False
) -> Callable[[Path, Settings], Course]:
    """The course of a recipe that learns from places."""

    def course(folder: Path, settings: Settings) -> Course:
        recipe = recipe_of(settings)
        places = [place for place in load_places(folder) if place.has_infrared or not needs_infrared]
        if not places:
            hint = "; for labelled pairs, give --model detector" * bool(sensor_folders(folder))
            raise InputError(f"{folder}: {settings.model} needs rasters with an infrared band (R, G, B, NIR){hint}")
        digest = hashlib.sha256()
        for place in places:
            digest.update(place.dates[0].tobytes())
        return Course(recipe, *split(places, settings.seed), digest.hexdigest())

    return course


def load_places(folder: Path) -> list[Place]:
    """Read every raster under `folder`. Files that cover the same ground become dates of one place."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in SUFFIXES)
    headers = [_header(path) for path in paths]
    if (pixels := sum(size for _, size in headers)) > MAX_PIXELS:
        raise InputError(f"{folder}: holds {pixels:,} pixels, and training takes at most {MAX_PIXELS:,}")
    overlap = _overlaps(np.array([bounds for bounds, _ in headers]).reshape(-1, 4))
    same = np.minimum(overlap, overlap.T) >= SAME_PLACE_OVERLAP
    count, labels = connected_components(same, directed=False)
    groups = [[paths[index] for index in np.flatnonzero(labels == label)] for label in range(count)]
    places = [place for group in groups for place in _read_dates(group)]
    if not places:
        raise InputError(f"{folder}: holds no image of at least {MIN_SIDE_PX} px a side")
    return places


def split(places: Sequence[Place], seed: int) -> tuple[Places, Places]:
    """Training and validation places. Places that overlap stay on one side."""
    count, labels = connected_components(_overlaps(np.array([place.bounds for place in places])) > 0.01, directed=False)
    if count < 2:
        raise InputError(f"{places[0].collection}: shows one place only, and validation needs another")
    held = np.isin(labels, np.random.default_rng(seed).permutation(count)[: max(1, round(VALIDATION_SHARE * count))])
    training, validation = (Places([places[i] for i in np.flatnonzero(side).tolist()]) for side in (~held, held))
    return training, validation


def _header(path: Path) -> tuple[tuple[float, ...], int]:
    with open_raster(path) as dataset:
        return _lon_lat_bounds(dataset, Window(0, 0, dataset.width, dataset.height)), dataset.width * dataset.height


def _lon_lat_bounds(dataset: DatasetReader, window: Window) -> tuple[float, ...]:
    if not dataset.crs:
        return (np.nan,) * 4
    return tuple(transform_bounds(dataset.crs, "EPSG:4326", *window_bounds(window, dataset.transform)))


def _overlaps(bounds: Array) -> Array:
    """The share of box i that box j covers."""
    low, high = bounds[:, :2], bounds[:, 2:]
    shared = np.clip(np.minimum(high[:, None], high) - np.maximum(low[:, None], low), 0, None).prod(axis=2)
    return np.nan_to_num(shared / (high - low).prod(axis=1)[:, None])


def _read_dates(paths: Sequence[Path]) -> list[Place]:
    with ExitStack() as stack:
        datasets = [stack.enter_context(open_raster(path)) for path in paths]
        first = datasets[0]
        grid = {"crs": first.crs, "transform": first.transform, "width": first.width, "height": first.height}
        views = [first, *(stack.enter_context(WarpedVRT(d, resampling=Resampling.cubic, **grid)) for d in datasets[1:])]
        infrared = all(infrared_band(dataset) for dataset in datasets)
        places = []
        for window in _tiles(first.width, first.height):
            dates = _common_part([_read(*each, window) for each in zip(paths, datasets, views, strict=True)])
            if min(dates[0].shape[:2]) >= MIN_SIDE_PX and dates[0].any(axis=2).mean() > 0.9:
                places.append(Place(dates, infrared, paths[0].parent, _lon_lat_bounds(first, window)))
        return places


def _tiles(width: int, height: int) -> list[Window]:
    xs, ys = (np.linspace(0, side, -(-side // TILE_PX) + 1).astype(int) for side in (width, height))
    return [
        Window.from_slices(ys[j : j + 2].tolist(), xs[i : i + 2].tolist())
        for j, i in np.ndindex(len(ys) - 1, len(xs) - 1)
    ]


def _read(path: Path, dataset: DatasetReader, view: DatasetReader, window: Window) -> Array:
    colours = (visible_bands(dataset) * 3)[:3]
    with reading(path):
        bands = np.dstack([view.read(band, window=window) for band in (*colours, infrared_band(dataset) or colours[1])])
    if bands.dtype == np.uint8:
        return bands
    present = np.nan_to_num(bands).any(axis=2, keepdims=True)
    return np.dstack([np.maximum(to_bytes(stretch(part)), 1) for part in (bands[..., :3], bands[..., 3])]) * present


def _common_part(dates: list[Array]) -> tuple[Array, ...]:
    """Cut away the margin that some date does not cover."""
    covered = np.logical_and.reduce([date.any(axis=2) for date in dates])
    rows, columns = (np.flatnonzero(covered.mean(axis=axis) > 0.5) for axis in (1, 0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if rows.size and columns.size else np.s_[:0, :0]
    return tuple(np.ascontiguousarray(date[box]) for date in dates)
