"""A map's own errors: its datum and its control points."""

import numpy as np
import pyproj
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from rasterio.transform import from_origin

import navmatch
from navmatch import InputError, Locator, Prior
from navmatch.maps.control import fit_control

GEOD = pyproj.Geod(ellps="WGS84")
GREY = np.full((64, 64), 100, np.uint8)
SIZE = 768, 640
CORNERS = [(0, 0), (768, 0), (0, 640), (768, 640)]


def georeference(path):
    with navmatch.open_map(path) as reference:
        return reference.sheets[0].georeference


def grid_at(crs, lon, lat):
    return from_origin(*pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(lon, lat), 0.5, 0.5)


@pytest.mark.parametrize(
    ("crs", "lon", "lat", "words"),
    [
        ("+proj=utm +zone=32 +ellps=intl", 8.5, 47.4, "names no datum"),
        ("+proj=utm +zone=32 +ellps=bessel +towgs84=0,0,0", 8.5, 47.4, "names no datum"),
        ("+proj=tmerc +lon_0=24 +x_0=500000 +k=0.9996 +ellps=GRS80", 23.7, 38, "names no datum"),  # Greece's
        ("EPSG:2384", 117, 34, "Xian 1980"),
        ("EPSG:21420", 116.4, 40, "Beijing 1954"),  # which has shifts, but for other places
    ],
)
def test_a_crs_that_only_a_ballpark_shift_serves_is_refused(raster, run, tmp_path, crs, lon, lat, words):
    path = raster("m.tif", GREY, crs, grid_at(crs, lon, lat))
    run("map", "build", path, "-o", tmp_path / "lib").refused("m.tif", words, "gdal_edit")
    assert not (tmp_path / "lib").exists()
    with pytest.raises(InputError, match=words):
        navmatch.open_dem(path)


@pytest.mark.parametrize(
    ("crs", "lon", "lat", "least_m", "most_m"),
    [
        ("EPSG:32632", 8.5, 47.4, 0, 0),
        ("EPSG:25832", 8.5, 50, 1, 1),
        ("EPSG:25832+7837", 8.5, 50, 1, 1),
        ("EPSG:27700", -1, 52, 1, 2),  # the less if its grid is installed
        ("EPSG:26711", -118, 34, 2, 7),
        ("EPSG:27572", 2, 47, 1, 2),  # in grads from Paris
        ("EPSG:4547", 114, 30, 2, 2),
        (pyproj.CRS("+proj=utm +zone=35 +ellps=GRS80").to_wkt().replace("Unknown based on", "EUREF-FIN"), 25, 62, 2, 2),
        ("+proj=utm +zone=32 +ellps=WGS84", 8.5, 47.4, 2, 2),
        ("+proj=utm +zone=32 +ellps=intl +towgs84=-87,-98,-121", 8.5, 47.4, 10, 10),
    ],
)
def test_the_shifts_accuracy_is_the_maps_error(raster, crs, lon, lat, least_m, most_m):
    place = georeference(raster("m.tif", GREY, crs, grid_at(crs, lon, lat)))
    assert least_m <= place.error_m <= most_m
    corner = place.lon_lat(np.array([-0.5, -0.5]))
    assert GEOD.inv(*corner, lon, lat)[2] < 0.01 + 1.5 * place.error_m
    assert place.pixels(corner) == pytest.approx([-0.5, -0.5], abs=0.05)


def test_one_operation_serves_a_map_that_lies_across_the_border_of_two(raster, tmp_path):
    """Along this parallel, PROJ's own choice for NAD27 changes, and its answers jump by metres."""
    lons = np.linspace(-92, -86, 601)
    own_choice = np.array(pyproj.Transformer.from_crs(4267, 4326, always_xy=True).transform(lons, np.full(601, 38.0)))
    (tmp_path / "tiles").mkdir()
    for number in range(6):
        raster(f"tiles/{number}.tif", GREY, "EPSG:4267", from_origin(number - 92, 38.5, 1 / 64, 1 / 64))
    place = georeference(tmp_path / "tiles")
    ours = place.lon_lat(place.grid.from_crs(np.column_stack([lons, np.full(601, 38.0)]))).T
    assert np.abs(np.diff(ours, 2)).max() < 1e-7 < 1e-5 < np.abs(np.diff(own_choice, 2)).max()
    assert np.abs(ours - own_choice).max() * 1e5 < 3 * place.error_m


def test_the_error_reaches_the_fix_through_a_library(world_on, run, tmp_path):
    crs = "+proj=utm +zone=32 +ellps=intl +towgs84=-87,-98,-121"
    world = world_on(crs, from_origin(465_000, 5_250_000, 0.5, 0.5))
    run("map", "build", world.path, "-o", tmp_path / "lib", "--no-features")
    with navmatch.open_map(tmp_path / "lib") as reference:
        fix = Locator(reference, map_error_m=1).locate(world.visible(), prior=Prior(heading_deg=40, gsd_m=0.4))
    assert world.miss_m(fix) < 0.5
    assert fix.sigma_m == pytest.approx(np.hypot(10, 1), abs=0.1)


def true_places(pixels, bend=0.0):
    x, y = np.transpose(pixels)
    return np.column_stack([5e5 + 0.4 * x + 0.3 * y + bend * x * y, 5e6 + 0.3 * x - 0.4 * y + bend * x * x])


def worst_miss_px(control, bend=0.0):
    pixels = np.array([*CORNERS, (384, 320)], float)
    return np.hypot(*(control.placement.to_crs(pixels - 0.5) - true_places(pixels, bend)).T).max() / 0.5


@given(st.integers(0, 10**6), st.integers(3, 30), st.integers(0, 3), st.sampled_from([0, 1e-4]))
def test_control_points_are_right_within_their_error_or_refused(seed, count, blunders, bend):
    rng = np.random.default_rng(seed)
    pixels = np.vstack([CORNERS, rng.uniform(0, 1, (26, 2)) * SIZE])[:count]
    places = true_places(pixels, bend) + rng.normal(0, 0.1, (count, 2))
    bad = rng.permutation(count)[: min(blunders, count // 3)]
    places[bad] += rng.choice([-1, 1], (len(bad), 2)) * rng.uniform(5, 300, (len(bad), 2))
    try:
        control = fit_control(np.hstack([pixels, places]), SIZE, in_degrees=False)
    except ValueError as error:
        assert "disagree" in str(error)
        assert count < 16 and (len(bad) or bend)
        return
    assert worst_miss_px(control, bend) < 4 * control.error_px + 2


@pytest.mark.parametrize("bad", range(6))
def test_one_blunder_among_six_is_dropped(bad):
    pixels = np.array([*CORNERS, (300, 320), (384, 40)], float)
    places = true_places(pixels)
    places[bad, 0] += 200
    control = fit_control(np.hstack([pixels, places]), SIZE, in_degrees=False)
    assert control.dropped == (bad + 1,)
    assert worst_miss_px(control) < 0.01


def test_a_blunder_that_two_points_could_be_is_refused():
    pixels = np.array([*CORNERS, (384, 320)], float)  # either end of a diagonal agrees with the other three
    places = true_places(pixels)
    places[0] += 150
    with pytest.raises(ValueError, match="disagree"):
        fit_control(np.hstack([pixels, places]), SIZE, in_degrees=False)


@pytest.mark.parametrize("rows", [(0, 640), (0, 200, 400, 640)])
def test_curved_rasters_and_two_rows_of_points_in_a_library(raster, run, tmp_path, rows):
    bend = 1e-4 if len(rows) > 2 else 0
    pixels = np.array([(x, y) for x in (0, 250, 500, 768) for y in rows], float)
    places = true_places(pixels, bend)
    points = [GroundControlPoint(y, x, *place) for (x, y), place in zip(pixels, places, strict=True)]
    points.append(GroundControlPoint(rows[1], 100, 5e5, 5e6))
    path = raster("m.tif", np.full(SIZE[::-1], 99, np.uint8), transform=None, gcps=points)
    assert f"point(s) {len(points)}," in run("map", "build", path, "-o", tmp_path / "lib", "--no-features").err
    for place in (georeference(path), georeference(tmp_path / "lib")):
        found = place.grid.to_crs(np.array([70.0, 200]))
        assert found == pytest.approx(true_places([(70.5, 200.5)], bend)[0], abs=1e-3)
        assert place.grid.from_crs(found) == pytest.approx([70, 200], abs=0.05)
        assert place.error_m < 0.01


def test_scatter_in_control_points_is_the_maps_error_and_a_mosaics(raster, run, tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "tiles").mkdir()
    pixels = rng.uniform(0, 1, (60, 2)) * SIZE
    places = np.array([5e5, 5e6]) + pixels * (0.5, -0.5) + rng.normal(0, 3, (60, 2))
    points = [GroundControlPoint(y, x, *place) for (x, y), place in zip(pixels, places, strict=True)]
    raster("tiles/b.tif", np.full(SIZE[::-1], 99, np.uint8), transform=None, gcps=points)
    raster("tiles/a.tif", GREY, transform=rasterio.Affine(0.5, 0, 5e5 - 30, 0, -0.5, 5e6))
    run("map", "build", tmp_path / "tiles", "-o", tmp_path / "lib", "--no-features")
    assert (
        georeference(tmp_path / "tiles").error_m == georeference(tmp_path / "lib").error_m == pytest.approx(3, rel=0.2)
    )
