"""Web map tiles of the generated scene, numbered by the slippy-map formula alone."""

import io
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image
from rasterio.transform import from_origin

import navmatch
from navmatch.core.clock import Clock

HALF_M = 20037508.342789244
ZOOM, COLUMN, ROW = 18, 137_288, 91_770  # in Switzerland, where a pixel is 0.4 m


@dataclass
class Tiled:
    """Three columns and two rows of tiles, and the world that they show."""

    world: object
    pictures: dict
    zoom: int = ZOOM

    def encoded(self, cell, kind="JPEG", side=256):
        buffer = io.BytesIO()
        Image.fromarray(self.pictures[cell]).resize((side, side)).save(buffer, kind, quality=92)
        return buffer.getvalue()

    def write(self, folder, pattern="{z}/{x}/{y}.jpg", side=256, cells=None):
        for x, y in cells or self.pictures:
            path = folder / pattern.format(z=ZOOM, x=x, y=y, tms=2**ZOOM - 1 - y)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                self.encoded((x, y), "PNG" if ".png" in pattern else "WEBP" if ".webp" in pattern else "JPEG", side)
            )
        return folder

    def write_mbtiles(self, path, **metadata):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE metadata (name text, value text)")
            database.execute("CREATE TABLE tiles (zoom_level int, tile_column int, tile_row int, tile_data blob)")
            database.executemany("INSERT INTO metadata VALUES (?, ?)", ({"format": "jpg"} | metadata).items())
            rows = [(ZOOM, x, 2**ZOOM - 1 - y, self.encoded((x, y))) for x, y in self.pictures]
            database.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", rows)
        return path

    def locate(self, path, x=400, y=260):
        with navmatch.open_map(path) as reference:
            prior = navmatch.Prior(heading_deg=42, gsd_m=0.35)
            return navmatch.Locator(reference, threads=1).locate(self.world.visible(x, y, gsd_m=0.35), prior=prior)


@pytest.fixture
def tiled(scene, world_on):
    side_m = 2 * HALF_M / 2**ZOOM
    world = world_on("EPSG:3857", from_origin(COLUMN * side_m - HALF_M, HALF_M - ROW * side_m, *[side_m / 256] * 2))
    pictures = {
        (COLUMN + i, ROW + j): np.ascontiguousarray(scene[256 * j : 256 * j + 256, 256 * i : 256 * i + 256, :3])
        for i in range(3)
        for j in range(2)
    }
    return Tiled(world, pictures)


@pytest.fixture
def pixels_of():
    """A map's first sheet, whole."""

    def read(path, shrink=1):
        with navmatch.open_map(path) as reference:
            sheet = reference.sheets[0]
            return sheet.window((0, 0, sheet.size[0] // shrink, sheet.size[1] // shrink), shrink, Clock())

    return read
