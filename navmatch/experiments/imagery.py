"""What `bench` takes: RIT-18, multi-band rasters, or folders of pairs; one image in memory at a time."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp
from rasterio.warp import transform_bounds
from rasterio.windows import Window
from rasterio.windows import bounds as window_bounds

from navmatch.core.errors import InputError
from navmatch.core.types import Array, Size
from navmatch.imagery.arrays import check_same_view, clean_grey
from navmatch.imagery.pixels import resize
from navmatch.io.images import SUFFIXES, orientation, read_header, read_image
from navmatch.io.pairs import SENSOR_FOLDERS, pairs_in, sensor_folders
from navmatch.io.rasters import BAND_NAMES, COLOURS, infrared_band, open_raster, reading, visible_bands
from navmatch.io.rit18 import read_rit18, variable
from navmatch.simulation.scene import make_scene

Cut = Callable[[slice, slice], tuple[Array, Array]]


@dataclass(frozen=True)
class Imagery:
    """`cut` gives H x W x 4 (red, green, blue, infrared) and where it is valid. Its slices may have a step."""

    name: str
    size: Size
    cut: Cut
    lon_lat_box: Callable[[slice, slice], tuple[float, ...]] | None = None


def find_imagery(path: Path | None, bands: str | None) -> list[Imagery]:
    if path is None:
        return [Imagery(f"synthetic scene {seed}", (1100, 1100), partial(_synthetic, seed)) for seed in range(2)]
    if path.suffix.lower() == ".mat":
        return [Imagery(*image) for image in read_rit18(path)]
    if not path.is_dir():
        return [_raster(path, path.name, bands)]
    if len(folders := sensor_folders(path)) == 2:
        return [_pair(*pair) for pair in pairs_in(*folders.values())]
    files = sorted(each for each in path.rglob("[!.]*") if each.suffix.lower() in {*SUFFIXES, ".vrt"})
    if not files:
        raise InputError(f"{path}: holds no rasters, and no folders named visible and infrared")
    return _pairs_by_name(files) or [_raster(file, file.relative_to(path).as_posix(), bands) for file in files]


def forget_imagery() -> None:
    for cached in (_scene, _pair_bands, variable):
        cached.cache_clear()


_scene = lru_cache(maxsize=1)(make_scene)


def _synthetic(seed: int, rows: slice, columns: slice) -> tuple[Array, Array]:
    bands = _scene((1100, 1100), seed)[rows, columns]
    return bands, np.ones(bands.shape[:2], bool)


def _raster(path: Path, name: str, bands: str | None) -> Imagery:
    with open_raster(path) as dataset, reading(path):
        size, crs, transform = (dataset.width, dataset.height), dataset.crs, dataset.transform
        numbers = (
            _named_bands(bands, dataset.count, path)
            if bands
            else [*(visible_bands(dataset) * 3)[:3], infrared_band(dataset)]
        )
        if None in numbers:
            raise InputError(
                f"{path}: has {dataset.count} band(s) and none is infrared; name them with --bands, as in r,g,b,nir"
            )
        false_alpha = any(dataset.colorinterp[number - 1] == ColorInterp.alpha for number in numbers if number)

    def window(rows: slice, columns: slice) -> Window:
        return Window.from_slices(rows, columns, height=size[1], width=size[0])

    def cut(rows: slice, columns: slice) -> tuple[Array, Array]:
        shape = 4, len(range(size[1])[rows]), len(range(size[0])[columns])
        with open_raster(path) as dataset, reading(path):
            planes = dataset.read(numbers, window=window(rows, columns), out_shape=shape, masked=not false_alpha)
        pixels = np.ma.getdata(planes)
        valid = ~np.ma.getmaskarray(planes).all(axis=0) & np.isfinite(pixels).all(axis=0) & pixels.any(axis=0)
        return pixels.transpose(1, 2, 0), np.asarray(valid)

    def box(rows: slice, columns: slice) -> tuple[float, ...]:
        return tuple(transform_bounds(crs, "EPSG:4326", *window_bounds(window(rows, columns), transform)))

    return Imagery(name, size, cut, box if crs and (crs.is_projected or crs.is_geographic) else None)


def _named_bands(text: str, count: int, path: Path) -> list[int | None]:
    """Names in the file's order, or four band numbers in ours."""
    words = [word.strip().lower() for word in text.split(",")]
    if len(words) == 4 and all(word.isdecimal() for word in words):
        numbers = [int(word) for word in words]
    else:
        names = [BAND_NAMES.get(word) for word in words]
        if missing := [name for name in (*COLOURS, "nir") if name not in names]:
            raise InputError(
                f"--bands: does not name {missing[0]}; list the bands in order, as in blue,green,red,-,nir"
            )
        numbers = [names.index(name) + 1 for name in (*COLOURS, "nir")]
    if not 0 < min(numbers) <= max(numbers) <= count:
        raise InputError(f"{path}: has bands 1 to {count}, and --bands asks for {', '.join(map(str, numbers))}")
    return [*numbers]


def _pairs_by_name(files: list[Path]) -> list[Imagery]:
    """One folder of names such as VIS7.png and IR7.png, or 7_rgb.png and 7_thermal.tif."""
    sides: list[dict[object, Path]] = [{}, {}]
    for file in files:
        for side, words in zip(sides, SENSOR_FOLDERS.values(), strict=True):
            rest, found = re.subn(rf"(?<![a-z])({'|'.join(words)})(?![a-z])", "", file.stem.lower())
            side |= {(file.parent, rest): file} if found else {}
    return [_pair(file, sides[1][key]) for key, file in sides[0].items() if key in sides[1]]


def _pair(visible: Path, infrared: Path) -> Imagery:
    def cut(rows: slice, columns: slice) -> tuple[Array, Array]:
        bands = _pair_bands(visible, infrared)[rows, columns]
        return bands, np.asarray(np.isfinite(bands).all(axis=2))

    header = read_header(visible)
    upright = header and orientation(header) == 1
    return Imagery(visible.name, header.size if header and upright else read_image(visible).shape[1::-1], cut)


@lru_cache(maxsize=1)
def _pair_bands(visible_path: Path, infrared_path: Path) -> Array:
    visible, infrared = read_image(visible_path), read_image(infrared_path)
    check_same_view(visible, infrared, str(infrared_path))
    colours = np.dstack([visible] * 3) if visible.ndim == 2 else visible[..., :3]
    bands = np.dstack([colours, resize(clean_grey(infrared), (visible.shape[1], visible.shape[0]))])
    return (
        np.clip(np.nan_to_num(bands) + 0.5, 0, 255).astype(np.uint8)
        if visible.dtype == infrared.dtype == np.uint8
        else bands
    )
