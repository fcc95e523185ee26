"""Where a raster really has pixels. Its bounds may claim the world, and cost must follow what is there."""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from rasterio.io import DatasetReader

from navmatch.core.geometry import apply, bounds
from navmatch.core.types import Array, Size
from navmatch.io.rasters import url_of

SMALL_PX = 4096**2  # a raster up to this size is quicker read than examined
GAP_PX = 1024  # data that is farther apart becomes separate sheets
BLANK_RATIO = 50  # a block of one value compresses at least so well


def merged_cells(cells: Array) -> Array:
    """Few boxes (N x 2 x 2) that cover exactly these cells of a grid (M x 2: column and row, none twice)."""
    columns, rows = cells[np.lexsort(cells.T)].T
    starts = np.flatnonzero(np.r_[True, (np.diff(columns) != 1) | (np.diff(rows) != 0)])
    ends = np.r_[starts[1:], len(columns)] - 1
    runs = np.column_stack([rows[starts], columns[starts], columns[ends] + 1])
    rows, lefts, rights = runs[np.lexsort(runs.T)].T
    starts = np.flatnonzero(np.r_[True, (np.diff(rows) != 1) | (np.diff(lefts) != 0) | (np.diff(rights) != 0)])
    ends = np.r_[starts[1:], len(rows)] - 1
    return np.column_stack([lefts[starts], rows[starts], rights[starts], rows[ends] + 1]).reshape(-1, 2, 2)


def islands(boxes: Array) -> Iterator[tuple[Array, Size, Array]]:
    """Groups of boxes that lie near each other: each group's origin, its size, and its boxes from that origin."""
    for members in _groups(boxes):
        origin, end = bounds(boxes[members].reshape(-1, 2)).astype(int)
        width, height = (end - origin).tolist()
        yield origin, (width, height), (boxes[members] - origin).astype(float)


def _groups(boxes: Array) -> Iterator[list[int]]:
    if len(boxes) == 1:
        yield [0]
        return
    import shapely

    grown = shapely.box(*(boxes + np.array([[0], [GAP_PX]])).reshape(-1, 4).T)
    ours, theirs = shapely.STRtree(grown).query(grown)
    neighbours = np.split(theirs, np.flatnonzero(np.diff(ours)) + 1)  # each box is its own neighbour too
    free = np.ones(len(boxes), bool)
    for first in range(len(boxes)):
        if not free[first]:
            continue
        free[first] = False
        group = [first]
        for member in group:  # grows while it is walked
            found = neighbours[member][free[neighbours[member]]]
            free[found] = False
            group += found.tolist()
        yield group


def data_boxes(dataset: DatasetReader, path: Path) -> Array | None:
    """Boxes of pixels outside which a large raster is empty. None where that is not known, or saves little."""
    finders = {"GTiff": _geotiff_boxes, "GPKG": _geopackage_boxes, "VRT": _vrt_boxes}
    pixels = dataset.width * dataset.height
    if pixels <= SMALL_PX or dataset.driver not in finders or url_of(path):
        return None
    if (boxes := finders[dataset.driver](dataset, path)) is None:
        return None
    boxes = np.clip(np.round(boxes), 0, (dataset.width, dataset.height)).astype(float)
    areas = (boxes[:, 1] - boxes[:, 0]).prod(axis=1)
    return boxes[areas > 0] if 0 < areas.sum() < pixels / 2 else None


def open_database(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False)


def _geotiff_boxes(dataset: DatasetReader, path: Path) -> Array | None:
    """An empty block is either left out of the file, or takes the same few bytes as all the other empty ones."""
    height, width = dataset.block_shapes[0]
    shape = -(-dataset.height // height), -(-dataset.width // width)
    sizes = _block_sizes(path)
    if not sizes.size or sizes.size % (shape[0] * shape[1]):
        return None
    sizes = sizes.reshape(-1, *shape).max(axis=0)  # over the bands, where each has its own blocks
    if not sizes.any():
        return None
    filled = sizes > 0
    least = sizes[filled].min()
    raw_bytes = width * height * dataset.count * np.dtype(dataset.dtypes[0].replace("complex_", "")).itemsize
    if least * BLANK_RATIO < raw_bytes and (sizes == least).mean() > 0.25:
        filled = sizes > least
    return merged_cells(np.argwhere(filled)[:, ::-1]) * (width, height) if filled.any() else None


def _block_sizes(path: Path) -> Array:
    """The bytes of each block. GDAL gives them only one at a time, which takes seconds for a million."""
    from PIL.TiffImagePlugin import STRIPBYTECOUNTS, TILEBYTECOUNTS, ImageFileDirectory_v2

    with suppress(OSError, SyntaxError, ValueError, struct.error), path.open("rb") as file:
        start = file.read(16)
        is_big = start[2] == 43
        tags = ImageFileDirectory_v2(start if is_big else start[:8])
        file.seek(tags.next)
        tags.load(file)
        return np.array(tags.get(TILEBYTECOUNTS) or tags.get(STRIPBYTECOUNTS, ()), np.int64)
    return np.empty(0, np.int64)


def _geopackage_boxes(dataset: DatasetReader, path: Path) -> Array | None:
    with suppress(sqlite3.Error, TypeError, ValueError), closing(open_database(path)) as database:
        [(table, left, top)] = database.execute("SELECT table_name, min_x, max_y FROM gpkg_tile_matrix_set")
        quoted = '"{}"'.format(table.replace('"', '""'))
        [(level,)] = database.execute(f"SELECT max(zoom_level) FROM {quoted}")
        [(width, height)] = database.execute(
            "SELECT tile_width * pixel_x_size, tile_height * pixel_y_size FROM gpkg_tile_matrix WHERE zoom_level = ?",
            (level,),
        )
        cells = database.execute(f"SELECT tile_column, tile_row FROM {quoted} WHERE zoom_level = ?", (level,))
        places = merged_cells(np.array(cells.fetchall(), np.int64)) * (width, -height) + (left, top)
        return apply(np.reshape(tuple(~dataset.transform), (3, 3)), places)
    return None


def _vrt_boxes(dataset: DatasetReader, path: Path) -> Array | None:
    from defusedxml import ElementTree

    boxes = []
    for source in dataset.tags(1, ns="vrt_sources").values():
        if (target := ElementTree.fromstring(source).find("DstRect")) is None:
            return None
        x, y, width, height = (float(target.attrib[name]) for name in ("xOff", "yOff", "xSize", "ySize"))
        boxes.append([(x, y), (x + width, y + height)])
    return np.array(boxes) if boxes else None
