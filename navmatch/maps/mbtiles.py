"""Tiles in an MBTiles file. Its table says which exist; its metadata often claims the whole world."""

import sqlite3
import threading
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.geo import Georeference
from navmatch.io.rasters import open_raster
from navmatch.io.text import check_file
from navmatch.maps.header import georeference_of
from navmatch.maps.sparse import open_database
from navmatch.maps.tiles import MAX_ZOOM, TileSet

ON_THE_GRID = (
    f"zoom_level BETWEEN 0 AND {MAX_ZOOM} "
    "AND tile_column BETWEEN 0 AND (1 << zoom_level) - 1 AND tile_row BETWEEN 0 AND (1 << zoom_level) - 1"
)


class MBTiles(TileSet):
    def __init__(self, path: Path) -> None:
        check_file(path)
        self.path = path
        self._lock = threading.Lock()
        state = path.stat()
        self._state = state.st_size, state.st_mtime_ns
        try:
            self._database = open_database(path)
            query = f"SELECT DISTINCT zoom_level, tile_column, tile_row FROM tiles WHERE {ON_THE_GRID}"
            keys = np.array(self._database.execute(query).fetchall(), np.int64).reshape(-1, 3)
        except (sqlite3.Error, ValueError) as error:
            raise InputError(f"{path}: not an MBTiles file, or a damaged one") from error
        if not keys.size:
            raise InputError(f"{path}: holds no tiles")
        self.numbers = {zoom: keys[keys[:, 0] == zoom, 1:] for zoom in np.unique(keys[:, 0]).tolist()}
        with open_raster(path) as dataset:  # a fix's homography is given in the pixels that GDAL shows
            self._georeference = georeference_of(dataset, path)

    def content(self, zoom: int, first: int, second: int) -> bytes | None:
        query = "SELECT CAST(tile_data AS BLOB) FROM tiles WHERE zoom_level = ? AND tile_column = ? AND tile_row = ?"
        try:
            with self._lock:
                row = self._database.execute(query, (zoom, first, second)).fetchone()
        except (sqlite3.Error, ValueError) as error:
            raise InputError(f"{self.name(zoom, first, second)}: cannot be read; the file is damaged") from error
        return row[0] if row else None

    def name(self, zoom: int, first: int, second: int) -> str:
        return f"{self.path}, tile {zoom}/{first}/{second}"

    def state(self, zoom: int, first: int, second: int) -> object:
        return self._state

    def file(self, zoom: int, first: int, second: int) -> tuple[Path, Georeference | None]:
        return self.path, self._georeference

    def close(self) -> None:
        with self._lock:
            self._database.close()
