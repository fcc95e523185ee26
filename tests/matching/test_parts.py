import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import navmatch
from navmatch.core.geometry import apply, centre, grid, shift, similarity
from navmatch.imagery.pixels import Picture
from navmatch.matching.dense import spectra
from navmatch.matching.fit import fit
from navmatch.matching.sift import keypoints
from navmatch.models.runtime import matrix_product


def test_spectral_correlation_is_the_direct_one():
    rng, product = np.random.default_rng(0), matrix_product(1)
    tile, templates = rng.standard_normal((80, 80, 2), np.float32), rng.standard_normal((28, 28, 2, 3), np.float32)
    scores = spectra.correlate(
        [spectra.tile_spectrum(tile, product)], spectra.template_spectra(templates, product), product
    )
    assert scores[:, :, 0, 2] == pytest.approx(
        cv2.matchTemplate(tile, templates[..., 2].copy(), cv2.TM_CCORR), abs=0.01
    )


def test_keypoints_have_no_sub_pixel_bias():
    ys, xs = np.mgrid[:128, :128]
    points = keypoints.detect(Picture(np.float32(np.exp(-((xs - 60) ** 2 + (ys - 70) ** 2) / 18))), 0)
    assert np.hypot(*(points[:2].T - (60, 70)).T).min() < 0.06


@given(st.floats(0, 360), st.floats(0.05, 20), st.integers(0, 99))
def test_the_fit_recovers_a_homography_among_outliers(turn_deg, scale, seed):
    rng, size = np.random.default_rng(seed), (300, 200)
    true = shift(5000, -300) @ similarity(turn_deg, scale) @ np.array([[1, 0, 0], [0, 1, 0], [1e-4, -1e-4, 1]])
    points = grid(size, 12)
    targets = apply(true, points) + rng.normal(0, 0.3 * scale, points.shape)
    targets[::4] += rng.uniform(10, 90, (36, 2)) * scale
    fitted = fit(points, targets, shift(scale, -scale) @ true, 2.5 * scale, size)
    assert np.array_equal(fitted.inlier, np.arange(144) % 4 > 0)
    assert apply(fitted.plane_from_frame, centre(size)) == pytest.approx(apply(true, centre(size)), abs=0.25 * scale)


def test_the_covariance_holds_when_neighbours_err_together():
    rng, size, inside = np.random.default_rng(0), (300, 300), []
    points = grid(size, 20)
    for _ in range(150):
        errors = cv2.resize(rng.normal(0, 0.7, (4, 4, 2)), (20, 20), interpolation=cv2.INTER_NEAREST).reshape(-1, 2)
        fitted = fit(points, points + errors, np.eye(3), 2.5, size)
        miss = apply(fitted.plane_from_frame, centre(size)) - centre(size)
        inside.append(miss @ np.linalg.solve(fitted.centre_cov_m2, miss) < 5.991)
    assert 0.9 <= np.mean(inside) < 1


@pytest.mark.parametrize(("heading_deg", "gsd_m"), [(43, 0.7), (220, 0.5)])
def test_align_finds_another_cameras_view_and_match_uses_it(world, reference, heading_deg, gsd_m):
    visible, infrared = world.visible(size=(400, 300)), world.frame(410, 324, heading_deg, gsd_m, (160, 160))[..., 3]
    alignment = navmatch.align([(visible, infrared)])
    true = np.linalg.inv(world.homography(400, 330, 40, 0.4, (400, 300))) @ world.homography(
        410, 324, heading_deg, gsd_m, (160, 160)
    )
    assert apply(alignment.visible_from_infrared, grid((160, 160), 3)) == pytest.approx(
        apply(true, grid((160, 160), 3)), abs=2
    )
    fix = navmatch.Locator(reference, alignment=alignment).locate(
        visible * 0, infrared, navmatch.Prior(heading_deg=40, gsd_m=0.4)
    )
    assert world.miss_m(fix) < 0.8


def test_align_refuses_frames_of_different_places(world, other_scene):
    with pytest.raises(navmatch.InputError, match="share too little"):
        navmatch.align([(world.visible(), other_scene[:240, :288, 3])])
