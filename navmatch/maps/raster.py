"""A sheet that is one raster file, or one island of data in a sparse one."""

import os
import threading
from functools import cached_property
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from rasterio.enums import MaskFlags, Resampling
from rasterio.windows import Window

from navmatch.core.clock import Clock
from navmatch.core.datum import Operations
from navmatch.core.errors import InputError
from navmatch.core.geo import Georeference, offsets_m
from navmatch.core.geometry import corners, shift
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import grey, resize
from navmatch.io.rasters import infrared_band, open_raster, palette_of, public_name, reading, visible_bands
from navmatch.maps.cache import Cache
from navmatch.maps.damage import MEND, Damage, check_digest, missing_tile
from navmatch.maps.header import Header, georeference_of, raster_identity
from navmatch.maps.sheet import Box, Part, doubled, halved, no_data
from navmatch.maps.sparse import data_boxes, islands

OPEN_FILES = 48
STEP_PX = 1 << 20  # decoded between two looks at the clock
MOST_SHRINK = 8  # of the coarsest overview, in one read


class Bands:
    """An open raster, read as grey."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.dataset = open_raster(path)
        with reading(path):
            self._bands = visible_bands(self.dataset)
            flags = self.dataset.mask_flag_enums[self._bands[0] - 1]
            false_alpha = MaskFlags.alpha in flags and infrared_band(self.dataset) == 4
            self._overviews = self.dataset.overviews(self._bands[0])
        self._masked = MaskFlags.all_valid not in flags and not false_alpha
        self._palette = None
        if (colours := palette_of(self.dataset)) is not None:
            self._palette = np.where(colours[:, 3] > 0, grey(colours[None, :, :3])[0], np.float32(np.nan))

    def header(self, operations: Operations) -> Header:
        dtype = "uint8" if self._palette is not None else self.dataset.dtypes[self._bands[0] - 1]
        size = self.dataset.width, self.dataset.height
        georeference = georeference_of(self.dataset, public_name(self._path), operations)
        with reading(self._path):
            boxes = data_boxes(self.dataset, self._path) if georeference else None
            return Header(self._path, size, georeference, dtype, self._coarsest_overview(), boxes)

    def read(self, box: Box, shrink: int, origin: Array, clock: Clock) -> Array:
        """`box` is in shrunk pixels, counted from the full-size pixel `origin`."""
        left, top, right, bottom = box
        if shrink in (2, 4) and self._overviews:
            # Overviews are often made of every other pixel, which shifts them; the next finer one is shifted less.
            return resize(self._read(doubled(box), shrink // 2, origin), (right - left, bottom - top))
        if self._overviews:
            return self._read(box, shrink, origin)
        # A file in strips is decoded across its whole width, however narrow the box.
        decoded_width = max((right - left) * shrink, self.dataset.block_shapes[0][1])
        rows = max(1, STEP_PX // (decoded_width * shrink))
        strips = []
        for y in range(top, bottom, rows):
            clock.check()
            strips.append(self._read((left, y, right, min(y + rows, bottom)), shrink, origin))
        return np.vstack(strips)

    def _read(self, box: Box, shrink: int, origin: Array) -> Array:
        left, top, right, bottom = box
        width, height = right - left, bottom - top
        x, y = origin.tolist()
        window = Window(x + left * shrink, y + top * shrink, width * shrink, height * shrink)
        options = {"window": window, "out_shape": (len(self._bands), height, width)}
        resampling = Resampling.average if self._palette is None else Resampling.nearest
        with reading(self._path):
            bands = self.dataset.read(self._bands, resampling=resampling, **options)
            absent = ~self.dataset.read_masks(self._bands, **options).any(axis=0) if self._masked else None
        if np.iscomplexobj(bands):
            bands = np.abs(bands)
        with np.errstate(over="ignore", invalid="ignore"):  # nodata is often the largest float
            image = bands.mean(axis=0, dtype=np.float32) if self._palette is None else self._palette[bands[0]]
        if absent is not None:
            image[absent] = np.nan
        return image

    def _coarsest_overview(self) -> int:
        """A VRT reads its sources' overviews without listing them as its own."""
        factors = self._overviews
        if not factors and self.dataset.driver == "VRT" and len(self.dataset.files) > 1:
            try:
                with open_raster(Path(self.dataset.files[-1])) as source:
                    factors = source.overviews(1)
            except InputError:  # reading its pixels will say what is wrong
                pass
        return max(factors, default=1)


class Files:
    """The rasters of one map. Only some are open at a time, and one thread reads at a time, as GDAL requires."""

    def __init__(self) -> None:
        self.operations = Operations()
        self._open: LRUCache[Path, Bands] = LRUCache(OPEN_FILES)  # a dataset closes when it is dropped
        self._refused: dict[Path, str] = {}
        self._lock = threading.Lock()
        self.is_closed = False

    def header(self, path: Path) -> Header:
        with self._lock:
            self._open[path] = Bands(path)
            return self._open[path].header(self.operations)

    def read(self, header: Header, box: Box, shrink: int, origin: Array, clock: Clock) -> Array:
        with self._lock:
            return self._bands(header).read(box, shrink, origin, clock)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._open.clear()

    def _bands(self, header: Header) -> Bands:
        path = header.path
        if self.is_closed:
            raise InputError(f"{public_name(path)}: the map has been closed")
        if path in self._refused:
            raise InputError(self._refused[path])
        if path not in self._open:
            try:
                self._open[path] = self._checked(header) if header.in_library else Bands(path)
            except InputError as error:
                self._refused[path] = str(error)
                raise
        return self._open[path]

    def _checked(self, header: Header) -> Bands:
        """Format 1 has no digests, but each of its tiles says itself where it lies."""
        if not os.path.exists(header.path):
            raise missing_tile(header.path)
        if header.digest is not None:
            check_digest(header.path, header.digest)
            return Bands(header.path)
        bands = Bands(header.path)
        if not _same_place(header, bands.header(self.operations)):
            raise InputError(f"{header.path}: does not lie where library.json says, so one of them is damaged; {MEND}")
        return bands


def _same_place(listed: Header, found: Header) -> bool:
    if listed.size != found.size or listed.georeference is None or found.georeference is None:
        return False
    outline = corners(listed.size)
    pairs = zip(listed.georeference.lon_lat(outline), found.georeference.lon_lat(outline), strict=True)
    apart_m = max(np.hypot(*offsets_m(ours, theirs)) for ours, theirs in pairs)
    return bool(apart_m < 0.1 * listed.georeference.gsd_m(np.zeros(2)))


class RasterSheet(Part):
    """With `damage`, pixels that cannot be read are noted there and count as nodata. Without, they are an error."""

    def __init__(
        self, header: Header, origin: Array, size: Size, files: Files, pixels: Cache, damage: Damage | None
    ) -> None:
        georeference = header.georeference
        if georeference and size != header.size:
            georeference = georeference.window(origin, size)
        super().__init__(public_name(header.path), size, georeference, pixels)
        self.dtype = header.dtype
        self.coarsest_overview = header.coarsest_overview
        self.most_shrink = MOST_SHRINK * header.coarsest_overview
        self.may_have_collars = not header.in_library  # they were masked when it was built
        self._header = header
        self._origin = origin
        self._files = files
        self._damage = damage

    def decode(self, box: Box, shrink: int, clock: Clock) -> Array:
        try:
            return self._files.read(self._header, box, shrink, self._origin, clock)
        except InputError as error:
            if self._damage is None or self._files.is_closed:
                raise
            self._damage.add(error)
        if shrink == 1 or self._header.in_library:  # a library's tile is refused whole, by its digest
            return no_data(box)
        # One bad block fails a whole read, and a file that is cut short often loses its overviews first.
        return halved(self.window(doubled(box), shrink // 2, clock))

    def file_at(self, pixel: Array, reach_px: float) -> tuple[Path, Array]:
        return self.path, shift(*self._origin)

    def georeference_of(self, file: Path) -> Georeference | None:
        return self._header.georeference if file == self.path else None

    def identity(self, box: Box) -> str:
        return self._identity

    @cached_property
    def _identity(self) -> str:
        with open_raster(self._header.path) as dataset:
            return raster_identity(dataset, self._header.path)


def raster_sheets(header: Header, files: Files, pixels: Cache, damage: Damage | None) -> list[Part]:
    if header.data_boxes is None:
        return [RasterSheet(header, np.zeros(2, int), header.size, files, pixels, damage)]
    sheets: list[Part] = []
    for origin, size, boxes in islands(header.data_boxes):
        sheets.append(RasterSheet(header, origin, size, files, pixels, damage))
        sheets[-1].data_boxes = boxes
    return sheets
