"""`map build` from a tile server of the test's own, on loopback. Pauses pass on a made-up clock."""

import http.server
import logging
import re
import shlex
import threading
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyproj
import pytest

import navmatch
from navmatch.cli import map as cli
from navmatch.maps import web
from navmatch.maps.download import Download
from navmatch.maps.region import Region
from navmatch.maps.service import template_service
from navmatch.maps.wmts import parse_service

KEY = "s3cr3tK3y"
CAPABILITIES = """<Capabilities xmlns="http://www.opengis.net/wmts/1.0" xmlns:ows="http://www.opengis.net/ows/1.1"
 xmlns:xlink="http://www.w3.org/1999/xlink"><ows:OperationsMetadata><ows:Operation name="GetTile"><ows:DCP><ows:HTTP>
 <ows:Get xlink:href="{url}/wmts?"/></ows:HTTP></ows:DCP></ows:Operation></ows:OperationsMetadata><Contents>
 <Layer><ows:Identifier>roads</ows:Identifier></Layer>
 <Layer><ows:Identifier>photo</ows:Identifier><Style isDefault="true"><ows:Identifier>plain</ows:Identifier></Style>
  <Format>image/png</Format><Format>image/jpeg</Format>{resource}
  <Dimension><ows:Identifier>Time</ows:Identifier><Default>2024</Default></Dimension>
  <TileMatrixSetLink><TileMatrixSet>grid</TileMatrixSet></TileMatrixSetLink></Layer>
 <TileMatrixSet><ows:Identifier>grid</ows:Identifier><ows:SupportedCRS>urn:ogc:def:crs:EPSG::{crs}</ows:SupportedCRS>
 {matrices}</TileMatrixSet></Contents></Capabilities>"""
MATRIX = """<TileMatrix><ows:Identifier>L{}</ows:Identifier><ScaleDenominator>{}</ScaleDenominator><TopLeftCorner>{}
 </TopLeftCorner><TileWidth>256</TileWidth><TileHeight>256</TileHeight><MatrixWidth>{}</MatrixWidth>
 <MatrixHeight>{}</MatrixHeight></TileMatrix>"""
RESOURCE = '<ResourceURL format="image/jpeg" resourceType="tile" template="{}/{{Style}}/{{Time}}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.jpg"/>'


@dataclass
class Server:
    tiled: object
    url: str = ""
    now_s: float = 0.0
    capabilities: str = ""
    faults: dict = field(default_factory=dict)  # for a column and row: the answers that come before the good one
    asked: list = field(default_factory=list)  # when, and for what

    def answer(self, path):
        self.asked.append((self.now_s, path))
        if KEY not in path:
            return 401
        if "apabilities" in path:
            return self.capabilities.encode()
        if found := re.search(r"TILEMATRIX=L18&.*TILEROW=(\d+)&TILECOL=(\d+)", path):
            cell = int(found[2]), int(found[1])
        elif found := re.search(r"18/(\d+)/(\d+)\.jpg", path):
            cell = int(found[1]), 2**18 - 1 - int(found[2]) if "/tms/" in path else int(found[2])
        else:
            return 404
        if self.faults.get(cell):
            return self.faults[cell].pop(0)
        return self.tiled.encoded(cell) if cell in self.tiled.pictures else 404


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.model.answer(self.path)
        if answer == "hang up":
            return
        body = answer if isinstance(answer, bytes) else b"partial"
        self.send_response(answer if isinstance(answer, int) else 200)
        self.send_header("Content-Length", 9000 if answer == "cut short" else len(body))
        if answer == 429:
            self.send_header("Retry-After", "30")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tiled, monkeypatch):
    model = Server(tiled)

    def sleep(seconds):
        model.now_s += seconds

    monkeypatch.setattr(web, "time", SimpleNamespace(monotonic=lambda: model.now_s, sleep=sleep))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.model, model.url = model, f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield model
        listener.shutdown()


@pytest.fixture
def build(server, tiled, run, tmp_path):
    """Within 80 m of the middle of the six tiles."""
    lon, lat = tiled.world.lon_lat(384, 256)

    def command(path="/{z}/{x}/{y}.jpg?key=" + KEY, *more):
        place = "--near", f"{lat},{lon}", "--radius", 80
        outcome = run("map", "build", server.url + path, "-o", tmp_path / "lib", "--no-features", *place, *more)
        assert KEY not in outcome.out + outcome.err
        return outcome

    return command


def assert_is_the_scene(library, tiled, pixels_of, scene):
    with navmatch.open_map(library) as reference:
        corner = reference.sheets[0].georeference.lon_lat(np.array([-0.5, -0.5]))
    assert corner == pytest.approx(tiled.world.lon_lat(-0.5, -0.5), abs=1e-9)
    difference = np.abs(pixels_of(library) - scene[:512, :, :3].mean(axis=2))
    assert difference[120:390, 250:520].mean() < 2.5


@pytest.mark.parametrize("path", ["/{z}/{x}/{y}.jpg?key=", "/tms/%7Bz%7D/${x}/{-y}.jpg?access_token="])
def test_a_library_from_a_template(build, server, tiled, tmp_path, pixels_of, scene, path):
    assert "6 tile(s), 6 still to fetch" in build(path + KEY, "--dry-run").out
    assert not server.asked and not (tmp_path / "lib").exists()
    outcome = build(path + KEY, "--rate", 2)
    assert outcome.status == 0 and outcome.err.startswith("127.0.0.1: 6 tile(s), 6 still to fetch in 3 s")
    assert np.diff([when for when, _ in server.asked]).tolist() == [0.5] * 5
    assert_is_the_scene(tmp_path / "lib", tiled, pixels_of, scene)
    assert "0 still to fetch" in build(path + "renewed").err
    assert len(server.asked) == 6


def test_a_key_is_neither_stored_nor_logged(build, server, tiled, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    server.faults[min(tiled.pictures)] = ["hang up", 404]
    assert build(f"/{KEY}/{{z}}/{{x}}/{{y}}.jpg").status == 0
    assert KEY not in caplog.text
    for path in (tmp_path / "lib").rglob("*"):
        assert KEY not in path.name and (path.is_dir() or KEY.encode() not in path.read_bytes())


def test_passing_faults_are_retried_after_a_pause(build, server, tiled, tmp_path, pixels_of, scene):
    first, second, *_ = tiled.pictures
    server.faults = {first: [503, "hang up", "cut short"], second: [429]}
    assert build().status == 0
    assert_is_the_scene(tmp_path / "lib", tiled, pixels_of, scene)
    times = {cell: [when for when, path in server.asked if "{}/{}".format(*cell) in path] for cell in (first, second)}
    assert np.diff(times[first]).tolist() == [0.5, 1, 2]
    assert np.diff(times[second]).tolist() == [30]


def test_missing_tiles_are_reported_and_filled_in_by_the_next_run(build, server, tiled, tmp_path, pixels_of, scene):
    absent, failing, not_a_picture, damaged, *_ = tiled.pictures
    server.faults = {absent: [404], failing: [500] * 4, not_a_picture: [b"<html>quota</html>"]}
    outcome = build()
    assert outcome.status == 2 and "3 of 6 tile(s) are missing" in outcome.err and "2 tile(s) are holes" in outcome.err
    [listed] = (tmp_path / "lib").rglob("missing.csv")
    lon, lat = tiled.world.lon_lat(127.5, 127.5)
    assert f"{absent[0]},{absent[1]},{lat:.6f},{lon:.6f},not on the server" in listed.read_text()
    (listed.parent / "{}/{}.tile".format(*damaged)).write_bytes(tiled.encoded(damaged)[:900])
    server.asked.clear()
    assert build().status == 0
    assert len(server.asked) == 4 and not listed.exists()
    assert_is_the_scene(tmp_path / "lib", tiled, pixels_of, scene)


@pytest.mark.parametrize(
    ("path", "more", "words", "most_requests"),
    [
        ("/{z}/{x}/{y}.jpg?key=wrong", ("--radius", 3000), "check the address's key", 5),
        (f"/tms/{{z}}/{{x}}/{{y}}.jpg?key={KEY}", ("--radius", 3000), "{-y} for a TMS server", 30),
        (f"/{{z}}/{{x}}/{{y}}.jpg?key={KEY}", ("--radius", 900_000), "--max-tiles", 0),
        (f"/{{z}}/{{x}}/{{y}}.jpg?key={{{KEY}}}", (), "fill that in", 0),
        (f"/{{z}}/{{x}}.jpg?key={KEY}", (), "needs {z}, {x} and {y}", 0),
        (f"/wmts?key={KEY}", (), "not a WMTS capabilities document", 1),
    ],
)
def test_a_wrong_address_is_given_up_soon(build, server, path, more, words, most_requests):
    outcome = build(path, *more)
    assert outcome.status == 2 and words in outcome.err.splitlines()[-1]
    assert len(server.asked) <= most_requests


def test_a_server_needs_an_area(server, run, tmp_path):
    run("map", "build", server.url + "/{z}/{x}/{y}.jpg", "-o", tmp_path / "lib").refused("--area")


@pytest.mark.parametrize("restful", [True, False])
def test_a_library_from_wmts(build, server, tiled, tmp_path, pixels_of, scene, restful):
    corner = "-20037508.34 20037508.34"
    matrices = "".join(MATRIX.format(z, f"{559082264.03 / 2**z:.6g}", corner, 2**z, 2**z) for z in (17, 18, 19))
    resource = RESOURCE.format(server.url) if restful else ""
    server.capabilities = CAPABILITIES.format(url=server.url, crs=3857, matrices=matrices, resource=resource)
    address = f"/1.0.0/WMTSCapabilities.xml?key={KEY}" if restful else f"/wmts?key={KEY}"
    build(address).refused("--layer", "roads, photo")
    assert build(address, "--layer", "photo").status == 0
    assert_is_the_scene(tmp_path / "lib", tiled, pixels_of, scene)
    assert ("/plain/2024/L18/" if restful else "&TIME=2024&") in server.asked[-1][1]


@pytest.mark.parametrize(
    ("crs", "corner", "scale", "left", "top", "side"),
    [
        (4326, "90 -180", 2132.729583849784, -180, 90, 360 / 2**18),  # latitude first
        (2056, "2420000 1350000", 0.5 / 0.00028, 2_420_000, 1_350_000, 128),
    ],
)
def test_wmts_grids_in_other_systems(tmp_path, crs, corner, scale, left, top, side):
    lon, lat = 8.54, 47.4
    matrices = "".join(MATRIX.format(n, scale * 4**n, corner, 2**19, 2**18) for n in (-1, 0, 1))
    elsewhere = RESOURCE.format("http://localhost:9")
    text = CAPABILITIES.format(url="", crs=crs, matrices=matrices, resource=elsewhere)
    service = parse_service(text.encode(), f"http://127.0.0.1/wmts?key={KEY}", "photo", 18, np.array([lon, lat]))
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat)
    [cell] = Download(service, Region.around(lat, lon, 1), tmp_path, 100).cells
    assert cell == ((x - left) // side, (top - y) // side)
    assert service.url(*cell) == "http://localhost:9/plain/2024/L0/{}/{}.jpg".format(*cell)  # the key stays at home


def test_quadkeys_and_the_antimeridian(tmp_path):
    assert template_service("http://{switch:localhost,b}/{q}{r}.png", 3).url(3, 5) == "http://localhost/213.png"
    service = template_service("http://localhost/{z}/{x}/{y}", 10)
    cells = Download(service, Region.around(-16.8, 179.999, 1000), tmp_path, 100).cells
    assert [service.url(*cell) for cell in cells] == ["http://localhost/10/1023/560", "http://localhost/10/0/560"]


def test_the_manuals_build_commands_parse():
    manual = (Path(__file__).parents[2] / "docs/maps.md").read_text("utf-8")
    lines = re.findall(r"^navmatch map build (.*)", manual, re.MULTILINE)
    assert len(lines) > 3
    for line in lines:
        assert cli.build.make_context("build", shlex.split(line)).params["sources"]
