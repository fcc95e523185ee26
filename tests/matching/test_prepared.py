from dataclasses import replace

import pytest

import navmatch
from navmatch.imagery.pixels import Picture, grey
from navmatch.matching.dense.pyramid import Pyramid
from navmatch.matching.sift import keypoints, stored
from navmatch.models.runtime import SHIPPED


@pytest.fixture
def library(run, raster, scene, tmp_path):
    def build():
        source = raster("small.tif", scene[:400, :520, :3])
        assert run("map", "build", source, "-o", tmp_path / "library", "--spans", "140,420").status == 0
        return navmatch.open_map(tmp_path / "library")

    return build


def forbid_work_on_the_map(monkeypatch):
    for owner in (stored, Pyramid):
        monkeypatch.setattr(owner, "_make_block", lambda *arguments: pytest.fail(f"not stored: {arguments}"))


def test_packing_keeps_keypoints_all_but_exactly(scene):
    points = keypoints.detect(Picture(grey(scene[:200, :200, :3])), None)
    packed = stored.pack(points)
    again = stored.unpack(packed)
    assert packed.nbytes == 72 * points.shape[1] > 0
    assert again[:4] == pytest.approx(points[:4], abs=0.01)
    assert (again[4:] * points[4:]).sum(axis=0).min() > 0.99
    assert stored.unpack(stored.pack(points[:, :0])).shape == (132, 0)


def test_a_library_holds_all_that_the_default_method_needs(library, scene, other_scene, monkeypatch):
    with library() as reference:
        forbid_work_on_the_map(monkeypatch)
        for prior in (navmatch.Prior(heading_deg=0, gsd_m=0.5), navmatch.Prior(gsd_m=0.5)):
            assert not navmatch.Locator(reference).locate(other_scene[:240, :240, :3], prior=prior)
            assert navmatch.Locator(reference, "sift").locate(scene[100:340, 200:440, :3], prior=prior)


def test_build_names_a_model_of_the_wrong_kind_before_any_work(run, world, tmp_path):
    run("map", "build", world.path, "-o", tmp_path / "lib", "--features", SHIPPED / "deepfuse.onnx").refused(
        "dense-features"
    )
    assert not (tmp_path / "lib").exists()


def test_on_a_large_library_the_default_method_does_without_keypoints(library, other_scene, monkeypatch):
    monkeypatch.setattr(stored, "SIFT", replace(stored.SIFT, max_stored_megapixels=0.1))
    with library() as reference:
        assert not list(reference.path.rglob(f"{stored.NAME}*"))
        forbid_work_on_the_map(monkeypatch)
        prior = navmatch.Prior(heading_deg=0, gsd_m=0.5)
        assert not navmatch.Locator(reference).locate(other_scene[:240, :240, :3], prior=prior)
