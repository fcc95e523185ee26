"""A folder of imagery as places, each seen on one or more dates, split so that validation shares no ground."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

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
from navmatch.io.rasters import infrared_band, open_raster, reading, visible_bands

SUFFIXES = {".tif", ".tiff", ".jp2", ".png", ".jpg", ".jpeg", ".webp"}
MIN_SIDE_PX = 128
TILE_PX = 768
MAX_PIXELS = 400_000_000  # of all dates together, at four bytes each
SAME_PLACE_OVERLAP = 0.8
SHARED_GROUND_OVERLAP = 0.01
VALIDATION_SHARE = 0.08
RADAR_FOLDER = "radar"


@dataclass(frozen=True, eq=False)
class Place:
    """One piece of ground. Each date is H x W x 4 bytes: red, green, blue and infrared, all on one grid."""

    path: Path  # of its first date
    dates: tuple[Array, ...]
    has_infrared: bool  # if not, the fourth band repeats green
    bounds: tuple[float, ...]  # west, south, east, north; NaN without georeferencing
    radar: Array | None = None  # H x W bytes, on the same grid

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def collection(self) -> Path:
        return self.path.parent


class _Header(NamedTuple):
    bounds: tuple[float, ...]
    pixels: int


def load_places(folder: Path) -> list[Place]:
    """Read every raster under `folder`. Files that cover the same ground become dates of one place."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in SUFFIXES)
    headers = {path: _header(path) for path in paths}
    pixels = sum(header.pixels for header in headers.values())
    if pixels > MAX_PIXELS:
        raise InputError(f"{folder}: holds {pixels:,} pixels, and training takes at most {MAX_PIXELS:,}")
    paired = [path for path in paths if path.absolute().parent.name.lower() == RADAR_FOLDER]
    optical = sorted(set(paths) - set(paired))
    overlap = _overlaps([headers[path].bounds for path in optical])
    places = []
    for group in _groups(np.minimum(overlap, overlap.T) >= SAME_PLACE_OVERLAP):
        places += _read_dates([optical[index] for index in group])
    for optical_path, radar_path in _radar_pairs(paired):
        places += _read_radar_pair(optical_path, radar_path)
    if not places:
        raise InputError(f"{folder}: holds no image of at least {MIN_SIDE_PX} px a side")
    return places


def split(places: Sequence[Place], seed: int = 0) -> tuple[list[Place], list[Place]]:
    """Training and validation places. Places that overlap, or are copies of each other, stay on one side.

    Places with radar are drawn apart from the others, so that both kinds are validated.
    """
    overlapping = _overlaps([place.bounds for place in places]) > SHARED_GROUND_OVERLAP
    digests = np.array([hashlib.sha256(place.dates[0].tobytes()).hexdigest() for place in places])
    groups = _groups(overlapping | (digests[:, None] == digests))
    if len(groups) < 2:
        raise InputError(f"{places[0].collection}: shows one place only, and validation needs another")
    with_radar = [group for group in groups if any(places[index].radar is not None for index in group)]
    without_radar = [group for group in groups if group not in with_radar]
    kinds = [kind for kind in (without_radar, with_radar) if len(kind) > 1] or [groups]
    held: set[int] = set()
    for kind in kinds:
        count = max(1, round(VALIDATION_SHARE * len(kind)))
        for choice in np.random.default_rng(seed).permutation(len(kind))[:count]:
            held.update(kind[choice])
    training = [place for index, place in enumerate(places) if index not in held]
    return training, [places[index] for index in sorted(held)]


def _groups(linked: Array) -> list[list[int]]:
    count, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]


def _radar_pairs(paths: Sequence[Path]) -> list[tuple[Path, Path]]:
    by_name = {path.with_suffix(""): path for path in paths}
    pairs = set()
    for path in paths:
        names = [path.with_name(path.stem[:-2] + ending) for ending in ("_1", "_2")]
        if path.with_suffix("") not in names or not all(name in by_name for name in names):
            raise InputError(f"{path}: has no partner; a radar folder holds NAME_1 (optical) and NAME_2 (radar)")
        pairs.add((by_name[names[0]], by_name[names[1]]))
    return sorted(pairs)


def _read_radar_pair(optical_path: Path, radar_path: Path) -> list[Place]:
    with open_raster(optical_path) as optical, open_raster(radar_path) as radar:
        if optical.shape != radar.shape:
            raise InputError(f"{radar_path}: is not the size of {optical_path.name}; a pair must lie on one grid")
        places = []
        for window in _tiles(optical.width, optical.height):
            bands = _read(optical_path, optical, optical, window)
            if _is_usable(bands):
                echoes = _read(radar_path, radar, radar, window)[..., 0].copy()
                bounds = _lon_lat_bounds(optical, window)
                places.append(Place(optical_path, (bands,), bool(infrared_band(optical)), bounds, echoes))
        return places


def _header(path: Path) -> _Header:
    with open_raster(path) as dataset:
        whole = Window(0, 0, dataset.width, dataset.height)
        return _Header(_lon_lat_bounds(dataset, whole), dataset.width * dataset.height)


def _lon_lat_bounds(dataset: DatasetReader, window: Window) -> tuple[float, ...]:
    if not dataset.crs:
        return (np.nan,) * 4
    return tuple(transform_bounds(dataset.crs, "EPSG:4326", *window_bounds(window, dataset.transform)))


def _overlaps(boxes: Sequence[tuple[float, ...]]) -> Array:
    """The share of box i that box j covers."""
    bounds = np.array(boxes).reshape(-1, 4)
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
            if _is_usable(dates[0]):
                places.append(Place(paths[0], dates, infrared, _lon_lat_bounds(first, window)))
        return places


def _is_usable(bands: Array) -> bool:
    return min(bands.shape[:2]) >= MIN_SIDE_PX and bool(bands.any(axis=2).mean() > 0.9)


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
