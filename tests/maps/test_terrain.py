import shutil
import zipfile

import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin

import navmatch
from navmatch import InputError

HERE = np.array([8.005, 46.995])


def slope_m(lon, lat):
    return 500 + 2000 * (lon - 8) + 1000 * (lat - 47)


@pytest.fixture
def dem(raster):
    """The slope over 0.01 degrees each way from a north-western corner."""

    def write(name="dem.tif", west=8.0, north=47.0, crs="EPSG:4326", unit=None, unit_m=1.0, raised_m=0, **options):
        lats, lons = np.mgrid[0.5:20, 0.5:20] * 5e-4
        heights = (slope_m(west + lons, north - lats) + raised_m) / unit_m
        path = raster(name, heights.astype(np.float32), crs, from_origin(west, north, 5e-4, 5e-4), **options)
        if unit:
            with rasterio.open(path, "r+") as file:
                file.units = (unit,)
        return path

    return write


@pytest.mark.parametrize(
    ("unit", "unit_m"),
    [(None, 1), ("Metres", 1), ("m a.s.l.", 1), ("cm", 0.01), ("mm", 0.001), ("decimeter", 0.1), ("ft", 0.3048)]
    + [(name, 1200 / 3937) for name in ("ftUS", "Foot_US", "US survey foot", "us-ft", "US_survey_feet")],
)
def test_units_are_converted(dem, unit, unit_m):
    with navmatch.open_dem(dem(unit=unit, unit_m=unit_m)) as terrain:
        assert terrain.heights_m(HERE) == pytest.approx(slope_m(*HERE), abs=2e-4)


def test_units_that_are_unknown_or_in_doubt_are_refused(dem, raster):
    with pytest.raises(InputError, match=r"'fathom'.*gdal_edit"):
        navmatch.open_dem(dem(unit="fathom"))
    with pytest.raises(InputError, match="vertical CRS"):
        navmatch.open_dem(dem(crs="EPSG:4326+6360", unit="metre"))
    with pytest.raises(InputError, match="laid out in feet"):
        navmatch.open_dem(raster("feet.tif", np.ones((9, 9), np.float32), "EPSG:2229", from_origin(6.5e6, 1.8e6, 9, 9)))


@pytest.mark.parametrize(
    ("crs", "unit_m", "datum", "options"),
    [
        ("EPSG:4326", 1, "unknown", {}),
        ("EPSG:4326+3855", 1, "sea level", {}),
        ("EPSG:4326+5773", 1, "sea level", {"geotiff_version": "1.0"}),
        ("EPSG:4326+6360", 1200 / 3937, "sea level", {}),
        ("EPSG:4979", 1, "ellipsoid", {}),
    ],
)
def test_the_vertical_crs_gives_the_datum_and_the_unit(dem, crs, unit_m, datum, options):
    with navmatch.open_dem(dem(crs=crs, unit_m=unit_m, **options)) as terrain:
        assert terrain.datum == datum
        assert terrain.heights_m(HERE) == pytest.approx(slope_m(*HERE), abs=1e-3)
        assert terrain.covers(HERE) and not terrain.covers(HERE + 1)


def test_a_folder_is_one_model_with_no_step_at_its_seams(dem, raster, tmp_path):
    (tmp_path / "dem/east").mkdir(parents=True)
    dem("dem/west_DEM.tif")
    dem("dem/east/east_DEM.tif", west=8.01, unit="ft", unit_m=0.3048)
    dem("dem/west_AUX_HEM.tif", raised_m=-480)
    raster("dem/a_picture.tif", np.full((20, 20), 7, np.uint8), "EPSG:4326", from_origin(8, 47, 5e-4, 5e-4))
    points = np.column_stack([np.linspace(8.0, 8.02, 161), np.full(161, 46.9951)])
    with navmatch.open_dem(tmp_path / "dem") as terrain:
        assert terrain.heights_m(points) == pytest.approx(slope_m(*points.T), abs=1e-3)
        assert np.isnan(terrain.heights_m(np.array([[8.03, 46.995], [np.nan, 0]]))).all()


def test_srtm_tiles_zipped_or_not_and_a_damaged_one(tmp_path, caplog):
    rows, columns = np.mgrid[:1201, :1201]
    (tmp_path / "S01W001.hgt").write_bytes((rows + 2 * columns).astype(">i2").tobytes())
    with zipfile.ZipFile(tmp_path / "S01E000.SRTMGL3.hgt.zip", "w") as archive:
        archive.writestr("S01E000.hgt", np.full((1201, 1201), 77, ">i2").tobytes())
    (tmp_path / "S01E001.hgt").write_bytes(b"cut short")
    with navmatch.open_dem(tmp_path) as terrain:
        heights = terrain.heights_m(np.array([[-0.75, -0.5], [0.5, -0.5], [1.5, -0.5]]))
        assert terrain.datum == "sea level"
    assert heights == pytest.approx([600 + 2 * 300, 77, np.nan], nan_ok=True)
    assert "S01E001.hgt" in caplog.text


def test_a_folder_may_not_mix_datums(dem, tmp_path):
    dem("a.tif", crs="EPSG:4979")
    dem("b.tif", west=8.01, crs="EPSG:4326+3855")
    with pytest.raises(InputError, match="keep one kind"):
        navmatch.open_dem(tmp_path)


def test_a_library_carries_its_terrain(dem, raster, run, tmp_path):
    (tmp_path / "dem").mkdir()
    for name, west in (("west", 8.0), ("east", 8.01), ("far", 9.0)):
        dem(f"dem/{name}.tif", west, crs="EPSG:4326+6360", unit_m=1200 / 3937)
    picture = raster("m.tif", np.full((64, 64), 99, np.uint8), "EPSG:4326", from_origin(8.009, 46.996, 3e-5, 3e-5))
    build = "map", "build", picture, "-o", tmp_path / "lib", "--no-features", "--dem"
    run(*build, tmp_path / "dem/far.tif").refused("far.tif", "no heights under the map")
    assert "terrain under 100% of it (datum: sea level)" in run(*build, tmp_path / "dem").out
    shutil.rmtree(tmp_path / "dem")
    assert len(list((tmp_path / "lib/terrain").iterdir())) == 2
    run("map", "build", tmp_path / "lib", "-o", tmp_path / "copy", "--no-features")
    points = np.array([[8.0101, 46.995], [8.001, 46.991]])  # under the map, and 700 m from it
    with navmatch.open_map(tmp_path / "lib") as reference, navmatch.open_dem(tmp_path / "copy") as copied:
        for terrain in (navmatch.Locator(reference).dem, copied):
            assert terrain.datum == "sea level"
            assert terrain.heights_m(points) == pytest.approx(slope_m(*points.T), abs=1e-3)
    for path in (tmp_path / "lib/terrain").iterdir():
        path.write_bytes(path.read_bytes()[:-1] + b"x")
    with navmatch.open_map(tmp_path / "lib") as reference:
        assert not reference.terrain.covers(points)
        assert len(reference.damage) == 2
