import json

import numpy as np
import pytest
import rasterio
import rasterio.warp
from rasterio.vrt import WarpedVRT

import navmatch
from navmatch import InputError, Locator, Prior
from navmatch.core.geometry import apply
from navmatch.io import output
from navmatch.maps import pieces

PRIOR = Prior(heading_deg=45, gsd_m=0.42)


@pytest.fixture
def tiles(raster, scene, world, tmp_path):
    """The west as it is; the east in Mercator and 16 bits."""
    (tmp_path / "tiles").mkdir()
    raster("tiles/west.tif", scene[:, :400, :3])
    east = raster(
        "east.tif",
        scene[:, 396:, :3].astype(np.uint16) * 40,
        transform=world.transform * rasterio.Affine.translation(396, 0),
    )
    with (
        rasterio.open(east) as source,
        WarpedVRT(source, crs="EPSG:3857", nodata=0, resampling=rasterio.enums.Resampling.cubic) as view,
    ):
        raster("tiles/east.tif", view.read().transpose(1, 2, 0), view.crs, view.transform, nodata=0)
    return tmp_path / "tiles"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def located(path, frame, prior=PRIOR):
    with navmatch.open_map(path) as reference:
        return Locator(reference).locate(frame, prior=prior)


@pytest.mark.parametrize("built", [False, True])
def test_a_frame_across_a_seam_of_two_crss(tiles, world, run, tmp_path, built):
    assert not built or run("map", "build", tiles, "-o", tmp_path / "lib").status == 0
    fix = located(tmp_path / "lib" if built else tiles, world.visible(420))
    assert world.miss_m(fix, 420) < 0.6
    with rasterio.open(fix.map_file) as file:
        place = file.transform * tuple(apply(np.array(fix.homography), np.array([143.5, 119.5])) + 0.5)
        assert np.ravel(rasterio.warp.transform(file.crs, "EPSG:4326", *zip(place))) == pytest.approx(
            [fix.lon, fix.lat], abs=1e-6
        )


def test_a_build_stopped_at_any_write_resumes_to_the_same_library(tiles, run, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "TILE_PX", 384)
    command = "map", "build", tiles, "--spans", "500,500", "-o"
    run(*command, tmp_path / "whole")
    check, writes = output.check_writable, []

    def failing(path):
        writes.append(path)
        if len(writes) % 3 == 0:
            (path.parent / ".partial-left.tif").write_text("half")
            raise KeyboardInterrupt
        check(path)

    monkeypatch.setattr(output, "check_writable", failing)
    assert run(*command, tmp_path / "lib").status == 130
    with pytest.raises(InputError, match="unfinished"):
        navmatch.open_map(tmp_path / "lib")
    assert any(run(*command, tmp_path / "lib").status == 0 for _ in contents(tmp_path / "whole"))
    assert contents(tmp_path / "lib") == contents(tmp_path / "whole")


def test_features_follow_the_pixels_and_survive_damage(raster, scene, other_scene, world, run, tmp_path):
    library, source = tmp_path / "lib", raster("source.tif", other_scene[..., :3])
    run("map", "build", source, "-o", library)
    assert not located(library, world.visible())
    run("map", "build", raster("source.tif", scene[..., :3]), "-o", library)
    assert len(list((library / "tiles").iterdir())) == len(list((library / "cache").iterdir())) == 1
    for path in library.rglob("*.npy"):
        path.write_bytes(path.read_bytes()[:200])
    assert world.miss_m(located(library, world.visible())) < 0.6


def test_a_corridor_keeps_only_the_ground_near_the_route(world, run, tmp_path):
    route = {
        "type": "Feature",
        "geometry": {"type": "LineString", "coordinates": [world.lon_lat(x, 330) for x in (-900, 2000)]},
    }
    (tmp_path / "route.geojson").write_text(json.dumps(route))
    run(
        "map",
        "build",
        world.path,
        "-o",
        tmp_path / "lib",
        "--area",
        tmp_path / "route.geojson",
        "--corridor",
        60,
        "--no-features",
    )
    with rasterio.open(next((tmp_path / "lib/tiles").iterdir())) as tile:
        rows = np.flatnonzero(tile.read_masks(1).all(axis=1))
    assert 330 - 120 - 64 < rows[0] <= 330 - 120 and 330 + 120 <= rows[-1] < 330 + 120 + 64
    assert 0.3 < run("map", "info", tmp_path / "lib", "--json").json[0]["gap_share"] < 0.7


def test_info_tells_land_from_water_and_stripes(raster, scene, world, run, tmp_path):
    image = scene[..., 1].copy()
    image[:, :256] = 60
    image[:, 256:512] = 120 + 60 * np.sin(np.arange(640) / 3)[:, None]
    facts = run("map", "info", raster("m.tif", image), "--span", 64, "--json", "--plot", tmp_path / "m.png").json[0]
    assert all(0.2 < share < 0.5 for share in facts["shares"].values()), facts
    assert facts["area_km2"] == pytest.approx(0.384 * 0.320, rel=0.01)
    assert facts["extent_deg"]["north"] == pytest.approx(world.lon_lat(767.5, -0.5)[1], abs=2e-4)
    assert (tmp_path / "m.png").stat().st_size > 10_000


def test_a_build_never_takes_over_another_folder(tiles, world, run):
    before = contents(tiles)
    run("map", "build", world.path, "-o", tiles).refused("not a library")
    assert contents(tiles) == before
