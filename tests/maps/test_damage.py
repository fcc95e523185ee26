"""A library shows its damage, goes on past it, and is mended by its build."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.warp
from PIL import Image

import navmatch
from navmatch import InputError, Locator, Prior
from navmatch.core.clock import Clock
from navmatch.maps import pieces
from navmatch.maps.build import Build

HERE = Path(__file__).parent
PRIOR = Prior(heading_deg=45, gsd_m=0.42)
MIDDLE = np.ravel(rasterio.warp.transform("EPSG:32632", "EPSG:4326", [465_000 + 80], [5_250_000 - 64]))


@pytest.fixture
def built(world, run, tmp_path, monkeypatch):
    """A library of four tiles, and the command that built it."""
    monkeypatch.setattr(pieces, "TILE_PX", 384)
    command = "map", "build", world.path, "-o", tmp_path / "lib", "--no-features"
    assert run(*command).status == 0
    return tmp_path / "lib", command


def tile_at(library, x, y):
    with navmatch.open_map(library) as reference:
        return reference.sheets[0].file_at(np.array([x, y]), 1)[0]


def whole_map(library):
    with navmatch.open_map(library) as reference:
        sheet = reference.sheets[0]
        return sheet.window((0, 0, *sheet.size), 1, Clock()), reference.damage


def flip_a_bit(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_libraries_open_whole(tmp_path, run, version):
    library = shutil.copytree(HERE / f"library-format-{version}", tmp_path / "lib")
    with navmatch.open_map(library) as reference:
        frame = navmatch.read_image(HERE / "library-format-1/frame.png")
        fix = Locator(reference).locate(frame, prior=Prior(heading_deg=0, gsd_m=0.5))
        assert (fix.lon, fix.lat) == pytest.approx(MIDDLE, abs=5e-6)
        assert version == 1 or reference.terrain.heights_m(MIDDLE) == pytest.approx(411.5)
    pixels, damage = whole_map(library)
    tiles = [rasterio.open(path) for path in (library / "tiles").iterdir()]
    stored = [tile.read(1, masked=True) for tile in sorted(tiles, key=lambda tile: tile.bounds.left)]
    assert np.array_equal(pixels, np.ma.hstack(stored).astype(float).filled(np.nan), equal_nan=True) and not damage
    assert run("map", "verify", library).status == 0
    manifest = library / "library.json"
    manifest.write_text(manifest.read_text().replace(f'"navmatch_library": {version}', '"navmatch_library": 99'))
    with pytest.raises(InputError, match="later navmatch"):
        navmatch.open_map(library)


def test_no_digit_of_a_manifest_changes_unnoticed(tmp_path):
    library = shutil.copytree(HERE / "library-format-2", tmp_path / "lib")
    text = (library / "library.json").read_text()
    for digit in list(re.finditer(r"\d", text))[::3]:
        other = "1" if digit[0] != "1" else "2"
        (library / "library.json").write_text(text[: digit.start()] + other + text[digit.end() :])
        with pytest.raises(InputError, match="map build"):
            navmatch.open_map(library)


@pytest.mark.parametrize("change", [("465080.0", "465180.0"), ("465000.0", "465001.0"), ("[160, 256]", "[160, 250]")])
def test_format_1_is_held_against_its_own_tiles(tmp_path, run, change):
    library = shutil.copytree(HERE / "library-format-1", tmp_path / "lib")
    manifest = library / "library.json"
    manifest.write_text(manifest.read_text().replace(*change, 1))
    outcome = run("map", "verify", library)
    assert outcome.status == 2 and outcome.out.count("does not lie where library.json says") == 1
    with navmatch.open_map(library) as reference:
        images = [sheet.window((0, 0, *sheet.size), 1, Clock()) for sheet in reference.sheets]
    assert sum(np.isfinite(image).sum() for image in images) == pytest.approx(160 * 256, rel=0.02)


@pytest.mark.parametrize("harm", ["cut off", "one bit", "missing", "another tile"])
def test_a_bad_tile_is_a_gap_until_it_is_mended(built, world, run, caplog, harm):
    library, command = built
    bad, good = tile_at(library, 600, 500), tile_at(library, 100, 500)
    before, written = whole_map(library)[0], good.stat().st_mtime_ns
    if harm == "cut off":
        bad.write_bytes(bad.read_bytes()[:5000])
    elif harm == "one bit":
        flip_a_bit(bad, -20)
    elif harm == "missing":
        bad.unlink()
    else:
        shutil.copy(good, bad)
    pixels, damage = whole_map(library)
    assert np.isnan(pixels[384:, 384:]).all() and np.isfinite(pixels).sum() == 768 * 640 - 384 * 256
    assert len(damage) == 1 and bad.name in damage[0]
    outcome = run("map", "verify", library)
    assert outcome.status == 2 and bad.name in outcome.out and good.name not in outcome.out
    assert run(*command).status == run("map", "verify", library).status == 0
    assert np.array_equal(whole_map(library)[0], before)
    assert good.stat().st_mtime_ns == written


def test_a_search_goes_on_past_a_bad_tile_and_stores_no_features_with_a_hole(built, world, run, caplog):
    library, _ = built
    bad = tile_at(library, 600, 500)
    flip_a_bit(bad, 900)
    with navmatch.open_map(library) as reference:
        assert world.miss_m(Locator(reference).locate(world.visible(250, 220), prior=PRIOR), 250, 220) < 0.6
        assert reference.features(reference.planes[0], ("test", 1), lambda: np.ones(3), Clock(), keep=True).size == 3
    assert caplog.text.count(bad.name) == 1
    assert not list(library.rglob("test/*"))
    run("map", "info", library).refused(bad.name, "damaged")


def test_a_frame_over_a_bad_tile_is_bad_input_and_not_no_fix(built, world, run, tmp_path):
    library, _ = built
    bad = tile_at(library, 100, 100)
    bad.write_bytes(bad.read_bytes()[:5000])
    Image.fromarray(world.visible(180, 180)).save(tmp_path / "frame.png")
    priors = "--heading", 40, "--gsd", 0.4, "--method", "dense"
    run("match", tmp_path / "frame.png", library, *priors).refused(bad.name, "map build")


def test_a_flight_goes_on_past_a_bad_tile(built, world, run, tmp_path):
    library, _ = built
    bad = tile_at(library, 600, 500)
    bad.write_bytes(b"")
    (tmp_path / "frames").mkdir()
    for number in range(4):
        Image.fromarray(world.visible(280 - 8 * number, 260)).save(tmp_path / f"frames/{number}.png")
    outcome = run("track", tmp_path / "frames", library, "--fps", 1, "--gsd", 0.4, "--heading", 40, "--threads", 1)
    assert outcome.status == 0 and outcome.err.count(bad.name) == 1
    assert [line["state"] for line in outcome.json][2:] == ["fixed", "fixed"]


def test_a_flight_goes_on_past_the_end_of_a_truncated_raster(raster, scene, world, run, tmp_path):
    path = raster("cut.tif", scene[..., :3])
    path.write_bytes(path.read_bytes()[: int(0.85 * path.stat().st_size)])
    (tmp_path / "frames").mkdir()
    for number in range(4):
        Image.fromarray(world.visible(280 - 8 * number, 260)).save(tmp_path / f"frames/{number}.png")
    outcome = run("track", tmp_path / "frames", path, "--fps", 1, "--gsd", 0.4, "--heading", 40, "--threads", 1)
    assert outcome.status == 0 and outcome.err.count("cut.tif") == 1
    assert outcome.json[-1]["state"] == "fixed"


def test_lost_overviews_are_found_by_verify_and_leave_no_gap(raster, scene, run):
    path = raster("cut.tif", scene[..., :3], tiled=True, compress="deflate")
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4, 8])
    assert run("map", "verify", path).status == 0
    path.write_bytes(path.read_bytes()[:-2000])
    assert run("map", "verify", path).status == 2
    with navmatch.open_map(path) as reference:
        coarse = reference.sheets[0].window((0, 0, 96, 80), 8, Clock())
        assert np.isfinite(coarse).all() and reference.damage


def test_damaged_features_are_worked_out_again(built, run):
    library, command = built

    def features(name, value):
        with navmatch.open_map(library) as reference:
            return reference.features(
                reference.planes[0], ("test", name), lambda: np.full(9, value), Clock(), keep=True
            )

    assert features("a", 1)[0] == features("a", 2)[0] == 1
    features("b", 9)
    first, second = sorted(library.rglob("*.npy"))
    for value, position in enumerate([0, 8, 25, 60, 130, -1], 3):  # in the header, the values and the digest
        flip_a_bit(first, position)
        assert features("a", value).tolist() == [value] * 9
    shutil.copy(second, first)
    assert first.name in run("map", "verify", library).out
    assert run(*command).status == run("map", "verify", library).status == 0
    assert features("b", 0)[0] == 9


@pytest.mark.parametrize("content", [None, "", '{"navmatch_library": 2, "til'])
def test_a_lost_manifest_is_mended(built, run, content):
    library, command = built
    whole = (library / "library.json").read_text()
    if content is None:
        (library / "library.json").unlink()
    else:
        (library / "library.json").write_text(content)
    run("map", "verify", library).refused("map build")
    assert run(*command).status == 0
    assert (library / "library.json").read_text() == whole


def test_two_builds_of_one_library_exclude_each_other(built, world, run):
    library, command = built
    with Build([world.path], library, None).locked():
        run(*command).refused("another `navmatch map build`")
    assert "did not finish" in run("map", "verify", library).out
    assert run(*command).status == run("map", "verify", library).status == 0
