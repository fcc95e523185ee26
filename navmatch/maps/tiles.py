"""Web map tiles, from a folder or an MBTiles file: small pictures whose numbers say where they lie."""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyproj

from navmatch.core.clock import Clock
from navmatch.core.errors import InputError
from navmatch.core.geo import Georeference, Grid
from navmatch.core.geometry import shift
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import grey, resize
from navmatch.maps.cache import Cache
from navmatch.maps.damage import Damage
from navmatch.maps.sheet import Box, Part, no_data, paste
from navmatch.maps.sparse import islands, merged_cells

EQUATOR_M = 2 * math.pi * 6_378_137
MAX_ZOOM = 26
MIN_LAYER_ZOOM = 10  # 150 m a pixel. Coarser levels are there for a viewer to zoom out to
MAX_TILE_PX = 4096
MOST_SHRINK = 8  # which JPEG decodes directly


@dataclass(frozen=True)
class TileGrid:
    """Where the tiles of one level lie. Columns run east and rows south from a corner, in the CRS's units."""

    crs: str
    left: float
    top: float
    tile_width: float
    tile_height: float

    @classmethod
    def web_mercator(cls, zoom: int) -> "TileGrid":
        side_m = EQUATOR_M / 2**zoom
        return cls("EPSG:3857", -EQUATOR_M / 2, EQUATOR_M / 2, side_m, side_m)

    def georeference(self, tile_size: Size, origin: Array, size: Size) -> Georeference:
        """That of `size` pixels from the level's pixel `origin` on."""
        across, down = self.tile_width / tile_size[0], self.tile_height / tile_size[1]
        level = Grid(np.array([[across, 0, self.left], [0, -down, self.top], [0, 0, 1]]))
        return Georeference(_wkt(self.crs), level.starting_at(origin), size)

    def near(self, lon_lat: Array) -> Georeference:
        """The level with a pixel for each tile. Columns run on past the antimeridian on the side of `lon_lat`."""
        x, y = pyproj.Transformer.from_crs("EPSG:4326", self.crs, always_xy=True).transform(*lon_lat.tolist())
        if not (math.isfinite(x) and math.isfinite(y)):
            raise InputError(f"the area lies outside the tiles' CRS, {self.crs}")
        column, row = (x - self.left) / self.tile_width, (self.top - y) / self.tile_height
        # A georeference chooses its datum shift, and its turn of the Earth, at its middle.
        return self.georeference((1, 1), np.zeros(2), (round(2 * column), round(2 * row)))


@lru_cache(maxsize=8)
def _wkt(crs: str) -> str:
    return pyproj.CRS(crs).to_wkt()


@dataclass(frozen=True)
class Layout:
    """How the two numbers in a tile's name give its column and row."""

    row_first: bool = False  # z/y/x, as ArcGIS has it
    rows_northward: bool = False  # as TMS has it

    def cells(self, numbers: Array, zoom: int) -> Array:
        columns, rows = numbers.T[::-1] if self.row_first else numbers.T
        return np.column_stack([columns, 2**zoom - 1 - rows if self.rows_northward else rows])

    def numbers(self, column: int, row: int, zoom: int) -> tuple[int, int]:
        if self.rows_northward:
            row = 2**zoom - 1 - row
        return (row, column) if self.row_first else (column, row)


XYZ = Layout()
TMS = Layout(rows_northward=True)


class TileSet(ABC):
    """Tiles under the numbers that they are stored by. Threads may share it."""

    path: Path
    numbers: dict[int, Array]  # for each zoom level, N x 2

    @abstractmethod
    def content(self, zoom: int, first: int, second: int) -> bytes | None:
        """None where there is no such tile."""

    @abstractmethod
    def name(self, zoom: int, first: int, second: int) -> str:
        """For a message."""

    @abstractmethod
    def state(self, zoom: int, first: int, second: int) -> object:
        """Something that changes whenever the tile does."""

    @abstractmethod
    def file(self, zoom: int, first: int, second: int) -> tuple[Path, Georeference | None]:
        """The file that holds a tile, with its georeferencing unless the file is that tile alone."""

    @abstractmethod
    def close(self) -> None: ...

    def pixels(self, zoom: int, first: int, second: int, size: Size | None = None) -> Array | None:
        content = self.content(zoom, first, second)
        try:
            return None if content is None else decode_tile(content, size)
        except ValueError as error:
            name = self.name(zoom, first, second)
            raise InputError(f"{name}: this tile is damaged, or is not a picture; fetch it again") from error


def decode_tile(content: bytes, size: Size | None = None) -> Array:
    """Grey float32 on 0..255, NaN where transparent. Pillow refuses a cut-off JPEG, which OpenCV fills with grey."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "WEBP")) as picture:
            if max(picture.size) > MAX_TILE_PX:
                raise ValueError("too large for a tile")
            picture.draft(None, size)
            if picture.mode.startswith("I"):
                image = np.asarray(picture, np.float32) / 257
            elif picture.has_transparency_data:
                colours = np.asarray(picture.convert("RGBA"))
                image = np.where(colours[..., 3] > 127, grey(colours[..., :3]), np.float32(np.nan))
            else:
                image = grey(np.asarray(picture if picture.mode in ("L", "RGB") else picture.convert("RGB")))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("not a picture") from error
    return resize(image, size) if size else image


@dataclass(frozen=True, eq=False)
class Level:
    """One zoom level of a tile set, by column and row."""

    tiles: TileSet
    zoom: int
    layout: Layout
    grid: TileGrid

    @property
    def cells(self) -> Array:
        return self.layout.cells(self.tiles.numbers[self.zoom], self.zoom)

    def key(self, column: int, row: int) -> tuple[int, int, int]:
        return self.zoom, *self.layout.numbers(column, row, self.zoom)


class TileSheet(Part):
    """Tiles of one level that lie near each other. `damage` works as in `RasterSheet`."""

    dtype = "uint8"

    def __init__(
        self, level: Level, tile_size: Size, origin: Array, size: Size, pixels: Cache, damage: Damage | None
    ) -> None:
        super().__init__(level.tiles.path, size, level.grid.georeference(tile_size, origin, size), pixels)
        self.most_shrink = math.gcd(MOST_SHRINK, *tile_size)
        self._level = level
        self._tile_size = tile_size
        self._first_cell = origin // tile_size
        self._damage = damage
        self._named: dict[Path, Georeference] = {}

    def decode(self, box: Box, shrink: int, clock: Clock) -> Array:
        image = no_data(box)
        width, height = self._tile_size[0] // shrink, self._tile_size[1] // shrink
        for x, y, key in self._tiles_in(box, (width, height)):
            clock.check()
            try:
                tile = self._level.tiles.pixels(*key, (width, height))
            except InputError as error:
                if self._damage is None:
                    raise
                self._damage.add(error)
                continue
            if tile is not None:
                paste(image, tile, x - box[0], y - box[1])
        return image

    def file_at(self, pixel: Array, reach_px: float) -> tuple[Path, Array]:
        assert self.georeference
        inside = np.clip(pixel + 0.5, self.data_boxes[:, 0], self.data_boxes[:, 1] - 1)
        cell = (inside[np.abs(inside - pixel).sum(axis=1).argmin()] // self._tile_size).astype(int)
        file, place = self._level.tiles.file(*self._level.key(*(self._first_cell + cell).tolist()))
        if place is None:
            corner = cell * self._tile_size
            self._named[file] = self.georeference.window(corner, self._tile_size)
            return file, shift(*-corner)
        self._named[file] = place
        assert isinstance(place.grid, Grid) and isinstance(self.georeference.grid, Grid)
        between_corners = np.linalg.solve(place.grid.crs_from_corner, self.georeference.grid.crs_from_corner)
        return file, shift(-0.5, -0.5) @ between_corners @ shift(0.5, 0.5)

    def georeference_of(self, file: Path) -> Georeference | None:
        return self._named.get(file)

    def identity(self, box: Box) -> str:
        return ascii([(key, self._level.tiles.state(*key)) for _, _, key in self._tiles_in(box, self._tile_size)])

    def _tiles_in(self, box: Box, tile_size: Size) -> Iterator[tuple[int, int, tuple[int, int, int]]]:
        """The first pixel and the key of each tile that a box touches, where tiles are shrunk to `tile_size`."""
        left, top, right, bottom = box
        width, height = tile_size
        first_column, first_row = self._first_cell.tolist()
        for y in range(top - top % height, bottom, height):
            for x in range(left - left % width, right, width):
                yield x, y, self._level.key(first_column + x // width, first_row + y // height)


def useful_levels(tiles: TileSet, layout: Layout) -> list[Level]:
    """The finest level, and each coarser one that has ground of its own."""
    levels: list[Level] = []
    for zoom in sorted(tiles.numbers, reverse=True):
        level = Level(tiles, zoom, layout, TileGrid.web_mercator(zoom))
        if not levels:
            levels.append(level)
        elif zoom >= MIN_LAYER_ZOOM:
            covered = np.concatenate([finer.cells >> (finer.zoom - zoom) for finer in levels])
            if not np.isin(cell_codes(level.cells), cell_codes(covered)).all():
                levels.append(level)
    return levels


def cell_codes(cells: Array) -> Array:
    """One number for each pair."""
    return (cells[:, 0] << 32) + cells[:, 1]


def level_sheets(level: Level, pixels: Cache, damage: Damage | None) -> list[Part]:
    tile_size = _tile_size(level)
    sheets: list[Part] = []
    for origin, size, boxes in islands(merged_cells(level.cells) * tile_size):
        sheet = TileSheet(level, tile_size, origin, size, pixels, damage)
        sheet.data_boxes = boxes
        sheet.file_count = round(np.ptp(boxes, axis=1).prod(axis=1).sum() / math.prod(tile_size))
        sheets.append(sheet)
    return sheets


def _tile_size(level: Level) -> Size:
    """The largest of a few, since some servers send a single pixel for an empty tile."""
    numbers = level.tiles.numbers[level.zoom]
    sizes, refusal = [], None
    for first, second in numbers[:: max(1, len(numbers) // 5)].tolist():
        try:
            if (tile := level.tiles.pixels(level.zoom, first, second)) is not None:
                sizes.append((tile.shape[1], tile.shape[0]))
        except InputError as error:
            refusal = error
    if not sizes:
        raise refusal or InputError(f"{level.tiles.path}: its tiles cannot be read")
    return max(sizes)
