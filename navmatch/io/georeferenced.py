"""Keeping an image's place on the Earth through fusion."""

import html
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import rasterio
from rasterio.errors import RasterioError

from navmatch.core.errors import InputError, OutputError
from navmatch.core.types import Array
from navmatch.io.output import replacing, write_text
from navmatch.io.rasters import open_raster

Place = dict[str, Any]
TOLERANCE_PX = 1.5


def read_place(path: Path) -> Place | None:
    """A file's georeferencing and size, as rasterio takes them."""
    try:
        dataset = open_raster(path)
    except InputError:  # the image's reader has the word on that
        return None
    with dataset:
        size = {"width": dataset.width, "height": dataset.height}
        if dataset.crs and not dataset.transform.is_identity:
            return size | {"crs": dataset.crs, "transform": dataset.transform}
        return size | {"gcps": dataset.gcps[0], "crs": dataset.gcps[1]} if dataset.gcps[1] else None


def check_same_ground(first: Place, second: Place, name: Path) -> None:
    if "transform" not in first or "transform" not in second:
        return
    unit = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
    theirs = second["transform"] * tuple(unit * [[second["width"]], [second["height"]]])
    try:
        ours = pyproj.Transformer.from_crs(second["crs"], first["crs"], always_xy=True).transform(
            theirs[0], theirs[1], errcheck=True
        )
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"{name}: its CRS cannot be related to the first image's") from error
    pixels = np.array(~first["transform"] * ours)
    off_px = np.abs(pixels - unit * [[first["width"]], [first["height"]]]).max()
    if not off_px <= TOLERANCE_PX * max(1.0, first["width"] / second["width"]):
        raise InputError(
            f"{name}: its georeferencing lies {off_px:.0f} px from the first image's; gdalwarp it to that grid"
        )


def on_grid(place: Place, size: tuple[int, int]) -> Place | None:
    """The same ground under another number of pixels."""
    if size == (place["width"], place["height"]):
        return place
    if "transform" not in place:
        return None
    scale = rasterio.Affine.scale(place["width"] / size[0], place["height"] / size[1])
    return place | {"width": size[0], "height": size[1], "transform": place["transform"] * scale}


def write_sidecar(path: Path, place: Place | None) -> None:
    """A PNG or JPEG holds no georeferencing; GDAL and QGIS read it from this file beside it."""
    for stale in ("ovr", "msk"):  # of the image that was here before
        path.with_name(f"{path.name}.{stale}").unlink(missing_ok=True)
    sidecar = path.with_name(f"{path.name}.aux.xml")
    if place and "transform" in place:
        numbers = ", ".join(map(repr, place["transform"].to_gdal()))
        write_text(
            sidecar,
            f"<PAMDataset><SRS>{html.escape(place['crs'].to_wkt())}</SRS><GeoTransform>{numbers}</GeoTransform></PAMDataset>",
        )
    else:
        sidecar.unlink(missing_ok=True)  # it would put the new image where the old one lay


def write_geotiff(
    path: Path,
    image: Array,
    place: Place,
    valid: Array | None = None,
    overviews: bool = False,
    names: tuple[str, ...] = (),
    note: str = "",
) -> None:
    """Built in memory, since GDAL does not always report a full disk."""
    planes = image[None] if image.ndim == 2 else image.transpose(2, 0, 1)
    options = {"tiled": True, "compress": "deflate", "zlevel": 3, "predictor": 3 if image.dtype.kind == "f" else 2}
    options |= {"photometric": "rgb"} if len(planes) == 3 else {}
    try:
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.MemoryFile() as memory:
            with memory.open(driver="GTiff", count=len(planes), dtype=image.dtype, **options | place) as file:
                file.write(planes)
                if names:
                    file.descriptions = names
                    file.update_tags(TIFFTAG_IMAGEDESCRIPTION=note)
                if valid is not None:
                    file.write_mask(valid)
                if overviews and (factors := [2**level for level in range(1, 12) if max(image.shape) >> level >= 64]):
                    file.build_overviews(factors, rasterio.enums.Resampling.average)
            with replacing(path) as partial:
                partial.write_bytes(memory.getbuffer())
    except RasterioError as error:
        raise OutputError(f"{path}: cannot be written: {error}") from error
