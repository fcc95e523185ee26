"""Time the readers of maps, terrain and plans at a usual size and at ten times that, beside the library under each.

python benchmarks/map_readers.py [TILES MAP.tif]

The inputs are generated. With a z/x/y folder and a GeoTIFF of the same ground, it also compares the two.
"""

import http.server
import io
import json
import os
import sqlite3
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import rasterio
import urllib3
from PIL import Image

import navmatch
from navmatch.core.clock import Clock
from navmatch.maps.download import Download
from navmatch.maps.region import Region, read_region
from navmatch.maps.service import template_service
from navmatch.maps.web import Client
from navmatch.simulation.scene import make_scene

ZOOM, COLUMN, ROW = 18, 137_288, 91_770
SCENE = make_scene((1024, 1024), seed=3)[..., :3]


def encoded(column, row):
    buffer = io.BytesIO()
    Image.fromarray(SCENE[256 * row :, 256 * column :][:256, :256]).save(buffer, "JPEG", quality=80)
    return buffer.getvalue()


JPEGS = {(column, row): encoded(column, row) for column in range(4) for row in range(4)}


def cells(count):
    side = round(count**0.5)
    return [(column, row) for column in range(side) for row in range(side)]


def least_ms(work, runs=3):
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(1000 * (time.process_time() - start))
    return min(times)


def read_corner(path, side_px):
    with navmatch.open_map(path) as reference:
        return reference.sheets[0].window((0, 0, side_px, side_px), 1, Clock())


def write_folder(folder, count):
    for number, content in JPEGS.items():
        (folder / "{}-{}".format(*number)).write_bytes(content)
    for column, row in cells(count):
        path = folder / f"tiles/{ZOOM}/{COLUMN + column}/{ROW + row}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(folder / f"{column % 4}-{row % 4}", path)
    return folder / "tiles"


def open_folder(folder, count):
    tiles = write_folder(folder, count)
    return lambda: navmatch.open_map(tiles).close(), "os.walk", lambda: list(os.walk(tiles))


def read_folder(folder, count):
    tiles = write_folder(folder, count)
    paths = list(tiles.rglob("*.jpg"))
    side_px = 256 * round(count**0.5)
    return lambda: read_corner(tiles, side_px), "Pillow", lambda: [np.asarray(Image.open(path)) for path in paths]


def open_mbtiles(folder, count):
    path = folder / "world.mbtiles"
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE metadata (name, value); CREATE TABLE images (id INTEGER PRIMARY KEY, tile_data);"
            "CREATE TABLE map (zoom_level, tile_column, tile_row, id, UNIQUE (zoom_level, tile_column, tile_row));"
            "CREATE VIEW tiles AS SELECT zoom_level, tile_column, tile_row, tile_data FROM map JOIN images USING (id);"
            "INSERT INTO metadata VALUES ('format', 'jpg'), ('bounds', '-180,-85,180,85'), ('maxzoom', '18');"
        )
        database.executemany("INSERT INTO images VALUES (?, ?)", [(4 * x + y, JPEGS[x, y]) for x, y in JPEGS])
        rows = [(ZOOM, COLUMN + x, 2**ZOOM - 1 - ROW - y, 4 * (x % 4) + y % 4) for x, y in cells(count)]
        database.executemany("INSERT INTO map VALUES (?, ?, ?, ?)", rows)

    def plain():
        with rasterio.open(path), closing(sqlite3.connect(path)) as database:
            database.execute("SELECT zoom_level, tile_column, tile_row FROM tiles").fetchall()

    return lambda: navmatch.open_map(path).close(), "GDAL and SQLite", plain


def srtm_folder(folder, count):
    """Open it, and take 100 heights from one tile."""
    (folder / "heights").write_bytes(np.full((1201, 1201), 400, ">i2").tobytes())
    for lon, lat in cells(count):
        os.link(folder / "heights", folder / f"N{lat:02}E{lon:03}.hgt")
    points = np.random.default_rng(0).uniform(0.50, 0.51, (100, 2))

    def plain():
        with rasterio.open(folder / "N00E000.hgt") as file:
            list(file.sample(points))

    return lambda: navmatch.open_dem(folder).heights_m(points), "rasterio, one tile", plain


def geotiff_folder(folder, count):
    for lon, lat in cells(count):
        place = "EPSG:4326", rasterio.transform.from_origin(lon, lat + 1, 1 / 64, 1 / 64)
        with rasterio.open(folder / f"{lon}_{lat}.tif", "w", "GTiff", 64, 64, 1, *place, "float32") as file:
            file.write(np.full((1, 64, 64), 400, np.float32))
    return lambda: navmatch.open_dem(folder), "rasterio", lambda: [rasterio.open(path).crs for path in folder.iterdir()]


def plan(folder, count):
    places = [[47.4 + number * 1e-5, 8.5 + number % 2 * 1e-2, 50] for number in range(count)]
    items = [{"type": "SimpleItem", "command": 16, "frame": 3, "params": [0, 0, 0, None, *place]} for place in places]
    path = folder / "mission.plan"
    path.write_text(json.dumps({"fileType": "Plan", "mission": {"items": items}}))
    return lambda: read_region(path, 500), "json", lambda: json.loads(path.read_text())


class Tiles(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(JPEGS[0, 0])

    def log_message(self, *_):
        pass


def fetch(folder, count):
    """From a server on loopback, with no limit on the rate. Both times include the server's."""
    server = http.server.HTTPServer(("127.0.0.1", 0), Tiles)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    service = template_service(f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}", ZOOM)
    region = Region.around(47.4, 8.5, 103 * (count / np.pi) ** 0.5 - 60)
    wanted = Download(service, region, folder, 10**6).cells

    def ours():
        list(Download(service, region, Path(tempfile.mkdtemp(dir=folder)), 10**6).fetch(Client(1e9)))

    return ours, "urllib3", lambda: [urllib3.request("GET", service.url(*cell)) for cell in wanted]


READERS = {
    "open z/x/y, tiles": (open_folder, 5000),
    "read z/x/y, tiles": (read_folder, 64),
    "open MBTiles, tiles": (open_mbtiles, 5000),
    "open .hgt, files": (srtm_folder, 100),
    "open GeoTIFF terrain, files": (geotiff_folder, 25),
    "read a plan, waypoints": (plan, 500),
    "fetch, tiles": (fetch, 50),
}


def compare(tiles, geotiff):
    with navmatch.open_map(tiles) as first, navmatch.open_map(geotiff) as second:
        ours, theirs = first.sheets[0], second.sheets[0]
        corners = np.array([(0, 0), ours.size], float)
        apart_px = np.abs(theirs.georeference.pixels(ours.georeference.lon_lat(corners)) - corners).max()
        difference = np.abs(np.subtract(*(sheet.window((0, 0, *ours.size), 1, Clock()) for sheet in (ours, theirs))))
    print(f"{tiles}: {apart_px:.2g} px from {geotiff}; the greys differ by {np.nanmean(difference):.2f} on average")


def main(arguments):
    print(f"{'':28}{'size':>7}{'CPU ms':>9}{'beside':>9}")
    for name, (prepare, usual) in READERS.items():
        for count in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                ours, library, theirs = prepare(Path(folder), count)
                print(f"{name:28}{count:7}{least_ms(ours):9.1f}{least_ms(theirs):9.1f}  {library}", flush=True)
    if arguments:
        compare(*arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
