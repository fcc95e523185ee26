"""Fetching the tiles of a region into a library's folder. What is there already is not asked for again."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely

from navmatch.core.datum import UnknownDatumError
from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.io.output import make_folder, replacing, write_text
from navmatch.maps.region import Region
from navmatch.maps.service import Service
from navmatch.maps.tile_folder import TileFolder
from navmatch.maps.tile_layout import layout_by_seams
from navmatch.maps.tiles import EQUATOR_M, XYZ, Level, decode_tile
from navmatch.maps.web import Client, FetchError

DOWNLOADS = "downloads"
SAMPLE = 24  # tiles from all over the region are asked for first; if none exists, the address or the zoom is wrong
MOST_FAILURES = 5  # in a row
QUARTERS = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])

Cell = tuple[int, int]


class Download:
    def __init__(self, service: Service, region: Region, library: Path, most_tiles: int) -> None:
        self.service = service
        self.folder = library / DOWNLOADS / service.fingerprint
        self.cells: list[Cell] = [(column, row) for column, row in _cells(service, region, most_tiles).tolist()]
        self.held = {cell for cell in self.cells if self._is_whole(cell)}
        self.absent: list[Cell] = []  # the server has none
        self.failed: list[Cell] = []
        self.last_failure = ""

    @property
    def missing_list(self) -> Path:
        return self.folder / "missing.csv"

    def fetch(self, client: Client) -> Iterator[Cell]:
        """Yields each tile that was not held yet, once it has been asked for."""
        wanted = [cell for cell in self.cells if cell not in self.held]
        sample = wanted[:: max(1, len(wanted) // SAMPLE)]
        failures = 0
        for cell in dict.fromkeys(sample + wanted):
            try:
                self._fetch(cell, client)
                failures = 0
            except FetchError as error:
                self.failed.append(cell)
                self.last_failure = str(error)
                failures += 1
            if failures >= MOST_FAILURES:
                raise InputError(f"{self.last_failure}. The same command goes on from the {len(self.held)} tiles held")
            if not self.held and len(self.absent) + len(self.failed) >= len(sample):
                raise InputError(self.last_failure or self._nothing_there())
            yield cell
        self._list_missing()

    def level(self) -> Level:
        zoom = self.service.zoom
        tiles = TileFolder(
            Path(self.service.host), {(zoom, *cell): str(self._path(cell)) for cell in sorted(self.held)}
        )
        if layout_by_seams(tiles) not in (None, XYZ):
            raise InputError(
                f"{self.service.host}: its tiles do not join as the address numbers them; "
                "try {-y} for {y} or the reverse, or exchange {x} and {y}"
            )
        return Level(tiles, zoom, XYZ, self.service.grid)

    def _fetch(self, cell: Cell, client: Client) -> None:
        content = client.get(self.service.url(*cell))
        if not content:
            self.absent.append(cell)
            return
        try:
            decode_tile(content)
        except ValueError:
            raise FetchError(f"{self.service.host}: its answer is not a whole JPEG, PNG or WebP picture") from None
        make_folder(self._path(cell).parent)
        with replacing(self._path(cell)) as partial:
            partial.write_bytes(content)
        self.held.add(cell)

    def _path(self, cell: Cell) -> Path:
        return self.folder / str(cell[0]) / f"{cell[1]}.tile"

    def _is_whole(self, cell: Cell) -> bool:
        with suppress(OSError, ValueError):
            decode_tile(self._path(cell).read_bytes(), (32, 32))
            return True
        return False

    def _nothing_there(self) -> str:
        return (
            f"{self.service.host}: has none of {len(self.absent)} tiles from all over the area; "
            "check the address ({-y} for a TMS server), or try a lower --zoom"
        )

    def _list_missing(self) -> None:
        lines = []
        for cause, cells in (("not on the server", self.absent), ("failed", self.failed)):
            for cell in sorted(cells):
                lon, lat = self.service.grid.georeference((1, 1), np.array(cell), (1, 1)).lon_lat(np.zeros(2))
                lines.append(f"{cell[0]},{cell[1]},{lat:.6f},{lon:.6f},{cause}\n")
        if lines:
            write_text(self.missing_list, "column,row,lat,lon,cause\n" + "".join(lines))
        else:
            self.missing_list.unlink(missing_ok=True)


def _cells(service: Service, region: Region, most_tiles: int) -> Array:
    """The column and row of each tile that touches the region, found by halving squares, so that a refusal is quick."""
    try:
        outline = region.outline_px(service.grid.near(region.start_lon_lat))
    except UnknownDatumError as error:
        raise InputError(f"{service.host}: {error}") from error
    # Past the antimeridian, the columns of a grid that goes round the Earth run on.
    goes_round = math.isclose(service.columns * service.grid.tile_width, EQUATOR_M)
    extra = service.columns // 2 if goes_round else 0
    outline = outline.intersection(
        shapely.box(-extra - 0.499, -0.499, service.columns + extra - 0.501, service.rows - 0.501)
    )
    if outline.is_empty:
        raise InputError(f"{service.host}: its tiles do not reach the area")
    shapely.prepare(outline)
    least, greatest = np.floor(np.reshape(outline.bounds, (2, 2)) + 0.5).astype(np.int64)
    side = 1 << int((greatest - least).max()).bit_length()
    corners = least[None]
    while side > 1:
        side //= 2
        corners = (corners[:, None] + side * QUARTERS).reshape(-1, 2)
        corners = corners[shapely.intersects(outline, shapely.box(*(corners - 0.5).T, *(corners + side - 0.5).T))]
        if len(corners) > most_tiles:
            count = max(len(corners), round(outline.area))
            raise InputError(
                f"{service.host}: the area takes about {count:,} tiles, and the limit is {most_tiles:,}; "
                "choose a smaller area or a lower --zoom, or raise --max-tiles"
            )
    return corners[np.lexsort(corners.T)]
