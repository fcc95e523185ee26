import cv2
import numpy as np
import pytest
import rasterio

import navmatch
from navmatch.fusion import attention, resnet_zca, tiles
from navmatch.fusion.methods import METHODS
from navmatch.imagery.pixels import Picture
from navmatch.metrics.fusion import ssim
from navmatch.models.runtime import load_network

OFFLINE = [name for name in METHODS if name != "resnet-zca"]


def correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


@pytest.mark.parametrize("method", OFFLINE)
def test_each_method_keeps_what_only_one_frame_shows(scene, method):
    """The left has detail only in the visible frame, and the right only in the infrared one."""
    truth = scene[:151, :203, 1]
    visible, infrared = truth.copy(), truth.copy()
    visible[:, 100:], infrared[:, :100] = 60, 60
    fused = navmatch.fuse(visible, infrared, method)
    assert (fused.shape, fused.dtype) == (truth.shape, np.uint8)
    fused, truth = (cv2.Laplacian(cv2.GaussianBlur(image, (0, 0), 1.5), cv2.CV_32F) for image in (fused, truth))
    assert correlation(fused[:, :90], truth[:, :90]) > 0.4
    assert correlation(fused[:, 110:], truth[:, 110:]) > 0.3


@pytest.mark.parametrize("method", ["resnet34", "fpnfuse", "densefuse", "fpnfuse-nuclear"])
def test_an_autoencoder_gives_back_an_image_fused_with_itself(scene, method):
    image = scene[:200, :200, 1]
    assert ssim(image, navmatch.fuse(image, image, method)) > 0.97


@pytest.mark.parametrize("shape", [(1, 1), (5, 33), (31, 2)])
@pytest.mark.parametrize("method", ["resnet34", "resnet34-nav", "fpnfuse", "ccafusion", "cbf", "gtf", "curvelet"])
def test_tiny_frames_work(shape, method):
    assert navmatch.fuse(np.full(shape, 90, np.uint8), np.zeros(shape), method).shape == shape


def test_attention_by_a_case_worked_on_paper():
    first, second = np.array([3.0, 1]).reshape(1, 1, 1, 2), np.array([1.0, 1]).reshape(1, 1, 1, 2)
    assert attention.attend(first, second, sharpness=1).ravel() == pytest.approx(
        [1 + 2 * (3 / 4 + 2 / 3) / 2, 1], abs=1e-3
    )
    assert attention.nuclear_pool(np.diag([3.0, -4]).reshape(1, 1, 2, 2)).item() == pytest.approx(7)


def test_the_halves_of_an_autoencoder_are_the_whole(scene):
    planes = [scene[None, :64, :96, band] / 255 for band in (1, 3)]
    whole, encoder, decoder = (load_network(name, None) for name in ("fpnfuse", "fpnfuse.encoder", "fpnfuse.decoder"))
    levels = [attention.attend(a[None], b[None])[0] for a, b in zip(*map(encoder, planes), strict=True)]
    assert decoder(*levels)[0] == pytest.approx(whole(*planes)[0], abs=1e-3)


def test_zca_whitens_the_rows():
    white = resnet_zca.whitened(np.random.default_rng(0).normal(size=(2, 4, 9)))
    assert white[1] @ white[1].T == pytest.approx(np.eye(4), abs=1e-3)


def test_depth_and_colour_are_the_first_frames(scene):
    visible, infrared = scene[:120, :160, :3], cv2.resize(scene[:120, :160, 3], (80, 60))
    deep = navmatch.fuse(7400 + 3 * visible.astype(np.uint16), infrared)
    assert deep.dtype == np.uint16
    assert 7400 < deep.mean() < 8200
    before, after = (
        cv2.cvtColor(np.float32(image), cv2.COLOR_RGB2HSV)
        for image in (visible, navmatch.fuse(visible, infrared, color=True))
    )
    assert np.median(np.abs(after - before)[..., 0]) < 2
    assert np.abs(after - before)[..., 1].max() < 0.06


def test_tiles_leave_no_seam():
    ramp = Picture(np.tile(np.linspace(0, 1, 2100, dtype=np.float32), (700, 1)))
    assert tiles.in_tiles(lambda a, b: a.pixels, ramp, ramp) == pytest.approx(ramp.pixels, abs=1e-6)
    by_tile = tiles.in_tiles(lambda a, b: np.full_like(a.pixels, a.pixels.mean()), ramp, ramp)
    assert np.abs(np.diff(by_tile)).max() < 1 / 255


def test_a_focus_stack_of_three_in_colour(scene, run, tmp_path):
    sharp = scene[:200, :300, :3]
    for index in range(3):
        image = cv2.GaussianBlur(sharp, (0, 0), 2.5)
        image[:, 100 * index : 100 * index + 100] = sharp[:, 100 * index : 100 * index + 100]
        cv2.imwrite(tmp_path / f"{index}.png", image[..., ::-1])
    files = [tmp_path / f"{index}.png" for index in range(3)]
    assert (
        run(
            "fuse", *files, "-o", tmp_path / "out.png", "--method", "multifocus", "--decision", tmp_path / "d.png"
        ).status
        == 0
    )
    assert np.abs(navmatch.read_image(tmp_path / "out.png") - sharp.astype(int)).mean() < 0.5
    assert navmatch.read_image(tmp_path / "d.png")[100, [50, 150, 250]].tolist() == [0, 127, 254]


@pytest.mark.parametrize("name", ["out.tif", "out.png"])
def test_georeferencing_is_kept_and_checked(scene, raster, world, run, tmp_path, name):
    first = raster("a.tif", scene[:100, :120, :3].astype(np.uint16) * 200)
    second = raster("b.tif", scene[:100:2, :120:2, 3], transform=world.transform * rasterio.Affine.scale(2))
    (tmp_path / f"{name}.aux.xml").write_text("<PAMDataset><GeoTransform>9, 1, 0, 9, 0, -1</GeoTransform></PAMDataset>")
    assert run("fuse", first, second, "-o", tmp_path / name).status == 0
    with rasterio.open(tmp_path / name) as fused:
        assert (fused.transform, fused.crs, fused.dtypes) == (world.transform, world.crs, ("uint16",))
    moved = raster("c.tif", scene[:100, :120, 3], transform=world.transform * rasterio.Affine.translation(30, 0))
    run("fuse", first, moved, "-o", tmp_path / name).refused("c.tif", "30 px", "gdalwarp")


def test_two_folders_fuse_pair_by_pair(scene, run, tmp_path):
    for side, band in (("a", 1), ("b", 3)):
        (tmp_path / side).mkdir()
        for number in (1, 2):
            cv2.imwrite(tmp_path / side / f"{side}{number}.png", scene[: 50 * number, :64, band])
    assert run("fuse", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "out", "--method", "average").status == 0
    assert navmatch.read_image(tmp_path / "out/a2.png") == pytest.approx(scene[:100, :64, 1::2].mean(axis=2), abs=0.51)
    run("fuse", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "a").refused("also an input")
