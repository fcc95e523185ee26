import socket
import weakref

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

import navmatch
from navmatch import InputError, Locator, Prior
from navmatch.maps.raster import Files

PRIOR = Prior(heading_deg=45, gsd_m=0.42)
WHOLE = 'xOff="0" yOff="0" xSize="100000" ySize="100000"'


def located(path, world, prior=PRIOR):
    with navmatch.open_map(path) as reference:
        return Locator(reference).locate(world.visible(), prior=prior)


@pytest.mark.parametrize(
    "kind", ["16-bit", "float with NaN", "nodata", "black margin", "palette", "infrared as alpha", "JPEG 2000", "GCPs"]
)
def test_kinds_of_raster(raster, scene, world, kind):
    grey, hole = scene[..., 1].copy(), np.s_[:, :330]
    if kind == "16-bit":
        path = raster("m.tif", 9000 + scene[..., :3].astype(np.uint16))
    elif kind in ("float with NaN", "nodata", "black margin"):
        image = grey / np.float32(255) if kind != "black margin" else grey
        image[hole] = {"float with NaN": np.nan, "nodata": -3e38, "black margin": 0}[kind]
        path = raster("m.tif", image, nodata=np.float32(-3e38) if kind == "nodata" else None)
    elif kind == "palette":
        order = np.random.default_rng(0).permutation(256).astype(np.uint8)
        with rasterio.open(path := raster("m.tif", order[grey], photometric="palette"), "r+") as file:
            file.write_colormap(1, {int(index): (value, value, value, 255) for value, index in enumerate(order)})
    elif kind == "infrared as alpha":
        path = raster(
            "m.tif", np.dstack([scene[..., :3], np.where(grey > 120, 0, scene[..., 3])]), alpha="yes", photometric="rgb"
        )
    elif kind == "JPEG 2000":
        path = raster("m.jp2", scene[..., :3], driver="JP2OpenJPEG")
    else:
        points = [
            GroundControlPoint(y, x, *(world.transform * (x, y))) for x in (0, 250, 500, 768) for y in (0, 300, 640)
        ]
        path = raster("m.tif", grey, transform=None, gcps=points)
    assert world.miss_m(located(path, world)) < 0.6


def test_a_huge_map_is_read_only_near_the_prior(world, tmp_path, monkeypatch):
    origin = world.transform * (-50_000, -50_000)
    text = f"""<VRTDataset rasterXSize="100000" rasterYSize="100000"><SRS>{world.crs}</SRS>
        <GeoTransform>{origin[0]}, 0.5, 0, {origin[1]}, 0, -0.5</GeoTransform><VRTRasterBand dataType="Byte"><SimpleSource>
        <SourceFilename>{world.path}</SourceFilename><SrcRect xOff="0" yOff="0" xSize="768" ySize="640"/>
        <DstRect xOff="50000" yOff="50000" xSize="768" ySize="640"/></SimpleSource></VRTRasterBand></VRTDataset>"""
    (tmp_path / "huge.vrt").write_text(text)
    sizes, read = [], Files.read
    monkeypatch.setattr(Files, "read", lambda *values: (image := read(*values), sizes.append(image.size))[0])
    lon, lat = world.lon_lat(380, 350)
    assert (
        world.miss_m(
            located(tmp_path / "huge.vrt", world, Prior(heading_deg=45, gsd_m=0.42, lat=lat, lon=lon, radius_m=60))
        )
        < 0.6
    )
    assert sum(sizes) < 6e6
    (tmp_path / "full.vrt").write_text(text.replace('xOff="50000" yOff="50000" xSize="768" ySize="640"', WHOLE))
    with pytest.raises(InputError, match="position prior"):
        located(tmp_path / "full.vrt", world)


def test_a_dropped_map_is_freed_at_once(world):
    reference = navmatch.open_map(world.path)
    assert Locator(reference).locate(world.visible(), prior=PRIOR)
    sheet = weakref.ref(reference.sheets[0])
    del reference
    assert sheet() is None


def test_maps_that_cannot_serve_say_why(raster, world):
    with pytest.raises(InputError, match="all nodata"):
        located(raster("empty.tif", np.zeros((400, 400), np.uint8), nodata=0), world)
    terms = [1.0] + [0.0] * 19
    with pytest.raises(InputError, match="orthorectify"):
        navmatch.open_map(
            raster(
                "raw.tif",
                np.ones((64, 64), np.uint8),
                None,
                None,
                rpcs=RPC(0, 1, 0, 1, terms, terms, 0, 1, 0, 1, terms, terms, 0, 1),
            )
        )


@pytest.mark.parametrize(
    "text",
    [
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand><SimpleSource><SourceFilename>/vsicurl/{url}</SourceFilename>'
        "</SimpleSource></VRTRasterBand></VRTDataset>",
        "<GDAL_WMTS><GetCapabilitiesUrl>{url}</GetCapabilitiesUrl></GDAL_WMTS>",
    ],
)
def test_a_local_file_never_reaches_the_network(tmp_path, text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        (tmp_path / "m.vrt").write_text(text.format(url=f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"))
        with pytest.raises(InputError):
            navmatch.open_map(tmp_path / "m.vrt")
        with pytest.raises(BlockingIOError):
            server.accept()
