"""What `benchmarks/fuzz.py` has found."""

import json
import shutil
from pathlib import Path

import pytest

LIBRARY = Path(__file__).parent / "maps/library-format-1"
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_an_endless_file_name_costs_only_its_own_row(run, sample):
    Path("t.csv").write_text(f"id,live,map,gsd,heading\na,x\\{'9' * 400},ref.tif,,\nb,ir.png,ref.tif,0.39,35\n")
    assert [(row["fix"], "error" in row) for row in run("batch", "t.csv").json] == [(False, True), (True, False)]


def test_an_endless_tile_name_is_a_missing_tile(run, sample):
    manifest = shutil.copytree(LIBRARY, sample / "library") / "library.json"
    manifest.write_text(manifest.read_text().replace("016c", "9" * 400))
    run("map", "info", "library").refused("tile of the library is missing")


def test_a_route_through_nan_is_refused(run, sample):
    Path("route.json").write_text('{"type": "LineString", "coordinates": [[8, NaN], [8.1, 0]]}')
    run("map", "build", "ref.tif", "-o", "library", "--area", "route.json").refused("route.json", "not degrees")


def test_a_tile_far_off_the_earth_is_damage(run, sample):
    manifest = shutil.copytree(LIBRARY, sample / "library") / "library.json"
    content = json.loads(manifest.read_text())
    for tile in content["tiles"]:
        tile["transform"][0][2] = 1e308
    manifest.write_text(json.dumps(content))
    run("map", "info", "library").refused("library.json", "damaged")
