"""Folders of web map tiles, MBTiles, and other maps whose bounds claim more than they hold."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.warp
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window

import navmatch
from navmatch import InputError
from navmatch.core import clock
from navmatch.core.geometry import apply
from navmatch.io.rasters import infrared_band, open_raster, public_name
from navmatch.maps.raster import Bands
from navmatch.maps.sparse import islands, merged_cells

FRAME_CENTRE = np.array([143.5, 119.5])


def assert_shows_the_scene(path, tiled, pixels_of, scene, side=256):
    with navmatch.open_map(path) as reference:
        [sheet] = reference.sheets
        assert sheet.georeference.lon_lat(np.array([-0.5, -0.5])) == pytest.approx(
            tiled.world.lon_lat(-0.5, -0.5), abs=1e-9
        )
        assert sheet.size == (3 * side, 2 * side)
    assert np.nanmean(np.abs(pixels_of(path, side // 256) - scene[:512, :, :3].mean(axis=2))) < 2.5


@pytest.mark.parametrize(
    ("pattern", "side"),
    [
        ("{z}/{x}/{y}.jpg", 256),
        ("{z}/{x}/{tms}.png", 256),
        ("layer/{z}/{y}/{x}.JPEG", 256),
        ("{z}/{x}/{y}@2x.jpg", 512),
        ("{z}/{x}/{y}.png.tile", 256),
        ("{z}_{x}_{y}.webp", 256),
        ("tile-{z}-{x}-{tms}.jpg", 256),
    ],
)
def test_layouts_are_told_apart_by_their_seams(tiled, tmp_path, pixels_of, scene, pattern, side):
    folder = tiled.write(tmp_path / "tiles", pattern, side)
    (folder / "metadata.json").write_text('{"scheme": "tms"}')  # as exporters copy it, right or not
    (folder / "preview.jpg").write_bytes(tiled.encoded(min(tiled.pictures)))
    assert_shows_the_scene(folder, tiled, pixels_of, scene, side)


def test_a_fix_names_the_tile_under_it(tiled, tmp_path):
    fix = tiled.locate(tiled.write(tmp_path / "tiles") / "18", 420, 290)
    assert tiled.world.miss_m(fix, 420, 290) < 0.2
    assert fix.map_file == str(tmp_path / "tiles/18/137289/91771.jpg")
    assert apply(np.array(fix.homography), FRAME_CENTRE) == pytest.approx([420 - 256, 290 - 256], abs=0.5)


def test_a_library_of_tiles_follows_a_changed_tile(tiled, tmp_path, run, pixels_of, scene):
    folder = tiled.write(tmp_path / "tiles")
    changed = folder / "18/137290/91771.jpg"
    changed.unlink()
    run("map", "build", folder, "-o", tmp_path / "lib", "--no-features")
    assert np.isnan(pixels_of(tmp_path / "lib")).mean() == pytest.approx(1 / 6, abs=0.001)
    run("map", "build", tiled.write(folder), "-o", tmp_path / "lib", "--no-features")
    assert np.isnan(pixels_of(tmp_path / "lib")).mean() < 0.001
    assert_shows_the_scene(tmp_path / "lib", tiled, pixels_of, scene)


def test_tiles_that_cannot_be_placed_are_refused(tiled, tmp_path, run):
    row = tiled.write(tmp_path / "row", cells=[cell for cell in tiled.pictures if cell[1] == 91_770])
    run("map", "info", row).refused("north or the south", "metadata.json")
    (row / "metadata.json").write_text('{"scheme": "xyz"}')
    with navmatch.open_map(row) as reference:
        assert reference.planes[0].middle_lon_lat[1] > 47
    (row / "tilemapresource.xml").write_text('<TileMap><SRS>EPSG:4326</SRS><TileSets profile="geodetic"/></TileMap>')
    run("map", "info", row).refused("tilemapresource.xml", "another grid")
    run("map", "info", tiled.write(tmp_path / "low", "12/{x}/{y}.jpg")).refused("too large for zoom level 12")
    tiled.world.path.unlink()
    run("map", "info", tmp_path).refused("more than one set")


def test_a_coarser_level_counts_only_where_it_has_ground_of_its_own(tiled, tmp_path):
    folder = tiled.write(tmp_path / "tiles")

    def sizes_with(*names):
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / "18/137288/91770.jpg", folder / name)
        with navmatch.open_map(folder) as reference:
            return [sheet.size for sheet in reference.sheets]

    assert sizes_with("17/68644/45885.jpg", "17/68645/45885.jpg", "1/0/0.jpg") == [(768, 512)]
    assert sizes_with("17/68646/45885.jpg") == [(1536, 512)]
    assert sizes_with("18/1000/1000.jpg") == [(256, 256), (1536, 512)]


def test_a_search_goes_on_past_a_cut_off_tile(tiled, tmp_path, run, caplog):
    bad = tiled.write(tmp_path / "tiles") / "18/137288/91770.jpg"
    bad.write_bytes(bad.read_bytes()[:3000])
    assert tiled.world.miss_m(tiled.locate(tmp_path / "tiles", 500), 500, 260) < 0.3
    assert caplog.text.count("91770.jpg") == 1
    outcome = run("map", "verify", tmp_path / "tiles")
    assert outcome.status == 2 and str(bad) in outcome.out
    run("map", "build", tmp_path / "tiles", "-o", tmp_path / "lib").refused("91770.jpg", "damaged")


@pytest.mark.parametrize("metadata", [{}, {"bounds": "-180,-85,180,85", "minzoom": "0", "maxzoom": "20"}])
def test_mbtiles_are_as_large_as_their_tiles(tiled, tmp_path, pixels_of, scene, metadata):
    path = tiled.write_mbtiles(tmp_path / "m.mbtiles", **metadata)
    assert_shows_the_scene(path, tiled, pixels_of, scene)
    assert np.isfinite(pixels_of(path, 32)).all()
    fix = tiled.locate(path)
    with rasterio.open(fix.map_file) as file:
        x, y = file.transform * tuple(apply(np.array(fix.homography), FRAME_CENTRE) + 0.5)
    assert (x, y) == pytest.approx(tiled.world.transform * (400.5, 260.5), abs=0.3)


@pytest.mark.parametrize(
    ("name", "side", "options"),
    [
        ("m.tif", 60_000, {"tiled": True, "sparse_ok": True, "bigtiff": "yes"}),
        ("m.tif", 6_000, {"tiled": True, "compress": "deflate", "nodata": 0}),
        ("m.gpkg", 20_000, {"tile_format": "PNG"}),
    ],
)
def test_a_sparse_raster_is_as_large_as_its_data(world, scene, tmp_path, pixels_of, name, side, options):
    transform = world.transform * rasterio.Affine.translation(-2048, -4096)
    profile = {"width": side, "height": side, "count": 1, "dtype": "uint8", "crs": world.crs, "transform": transform}
    with rasterio.open(tmp_path / name, "w", **profile, **options) as file:
        file.write(scene[None, :512, :, 1], window=Window(2048, 4096, 768, 512))
    with navmatch.open_map(tmp_path / name) as reference:
        [sheet] = reference.sheets
        assert sheet.size == (768, 512)
        assert sheet.georeference.lon_lat(np.array([9.0, 7])) == pytest.approx(world.lon_lat(9, 7), abs=1e-9)
        assert apply(sheet.file_at(np.zeros(2), 1)[1], np.zeros(2)).tolist() == [2048, 4096]
    assert np.nanmax(np.abs(pixels_of(tmp_path / name) - scene[:512, :, 1])) == 0


@pytest.mark.parametrize("tiles", [True, False])
def test_a_deadline_holds_while_a_raster_without_overviews_is_shrunk(raster, monkeypatch, tiles):
    """Each decoded megapixel takes one second of a made-up clock."""
    path = raster("m.tif", np.full((4096, 4096), 99, np.uint8), tiled=tiles)
    now_s, read = [0.0], Bands._read

    def timed(bands, box, shrink, origin):
        now_s[0] += (box[2] - box[0]) * (box[3] - box[1]) * shrink**2 / 2**20
        return read(bands, box, shrink, origin)

    monkeypatch.setattr(Bands, "_read", timed)
    monkeypatch.setattr(clock, "perf_counter", lambda: now_s[0])
    with navmatch.open_map(path) as reference:
        for attempt in itertools.count(1):  # what one attempt has read serves the next
            start_s = now_s[0]
            try:
                assert (reference.sheets[0].window((0, 0, 128, 128), 32, clock.Clock(4500)) == 99).all()
                break
            except clock.OutOfTime:
                assert now_s[0] - start_s <= 5.5 and attempt < 4
    assert attempt > 1


@pytest.mark.parametrize("is_infrared", [True, False])
def test_a_large_rasters_fourth_band_is_judged_from_a_sample(raster, is_infrared):
    image = np.full((4200, 4100, 4), 255, np.uint8)
    image[..., 3] = np.arange(4100) % 256 if is_infrared else 255 * (np.arange(4100) > 900)
    with open_raster(raster("m.tif", image, alpha="yes", photometric="rgb", tiled=True)) as dataset:
        assert infrared_band(dataset) == (4 if is_infrared else None)


def test_a_white_roof_on_a_blocks_edge_is_no_collar(raster, scene, pixels_of):
    image = np.clip(scene[..., 1], 20, 230)
    image[230:280, 230:280] = 255
    image[490:530, 300:340] = 0
    image[:, 500:] = 255
    pixels = pixels_of(raster("m.tif", image))
    assert np.isfinite(pixels[:, :495]).all() and np.isnan(pixels[:, 500:]).all()


@given(st.sets(st.tuples(st.integers(0, 14), st.integers(0, 14)), min_size=1))
def test_boxes_cover_each_cell_once(cells):
    counts = np.zeros((15, 15), int)
    for origin, _, boxes in islands(merged_cells(np.array(list(cells))) * 512):
        for (left, top), (right, bottom) in ((boxes + origin) // 512).astype(int):
            counts[left:right, top:bottom] += 1
    assert counts.max() == 1 and set(map(tuple, np.argwhere(counts).tolist())) == cells


def test_a_rasters_url_is_shown_without_its_secrets():
    assert public_name(Path("https://me:hush@localhost/a@2x.tif?sig=hush/more")) == Path("https://localhost/a@2x.tif")


def test_tiles_beside_rasters_are_not_left_out_in_silence(tiled, tmp_path, caplog):
    tiled.write(tmp_path / "tiles")
    with navmatch.open_map(tmp_path) as reference:
        assert [sheet.path for sheet in reference.sheets] == [tiled.world.path]
    assert "give their own folder" in caplog.text


def test_a_tile_url_is_not_a_map():
    with pytest.raises(InputError, match="map build") as refusal:
        navmatch.open_map("http://127.0.0.1/{z}/{x}/{y}.png?key=hush")
    assert "hush" not in str(refusal.value)
