from pathlib import Path

import cv2
import numpy as np
import pytest

from navmatch.core.geometry import apply, shift, similarity
from navmatch.io.places import Place
from navmatch.training import relief, views
from navmatch.training.crops import Pyramids


def texture(seed, planes):
    noise = np.random.default_rng(seed).standard_normal((400, 400, planes), np.float32)
    return np.clip(128 + 450 * cv2.GaussianBlur(noise, (0, 0), 3), 0, 255).astype(np.uint8)


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize("zoom_out", [0.7, 1.3, 1.5, 2.1, 3.4])
def test_a_view_from_the_pyramid_lies_where_it_was_asked_for(zoom_out):
    coordinates = np.dstack(np.mgrid[:400, :300][::-1]).astype(np.float32)
    place_from_view = shift(140.3, 210.6) @ similarity(35, zoom_out) @ shift(-16, -16)
    view = 255 * Pyramids().cut(coordinates, place_from_view, 32)
    error_px = view - apply(place_from_view, np.dstack(np.mgrid[:32, :32][::-1]))
    assert np.abs(error_px.mean(axis=(0, 1))).max() < 0.03
    assert np.abs(error_px).max() < 0.2


@pytest.mark.parametrize("kind", sorted(views.KINDS | views.RADAR_PLACE_KINDS))
def test_every_kind_of_pair_is_finite_and_follows_from_the_seed(kind):
    place = Place(Path("place.tif"), (texture(0, 4), texture(1, 4)), True, (np.nan,) * 4, texture(2, 1))
    for seed in range(8):
        pair, again = (views.frame_and_map(place, Pyramids(), np.random.default_rng(seed), kind) for _ in range(2))
        assert pair.frame.dtype == pair.map.dtype == np.float32
        assert np.isfinite(pair.frame).all() and np.isfinite(pair.map).all()
        assert np.array_equal(pair.frame, again.frame)


def test_a_real_radar_frame_is_cut_from_the_radar_image_at_the_stated_pose():
    ground = texture(0, 1)
    place = Place(Path("place.tif"), (np.dstack([ground] * 4),), False, (np.nan,) * 4, 255 - ground)
    correlations = []
    for seed in range(9):
        pair = views.frame_and_map(place, Pyramids(), np.random.default_rng(seed), "real radar")
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        under = cv2.warpAffine(pair.map, pair.map_from_frame[:2], pair.frame.shape, flags=flags)
        correlations.append(correlation(pair.frame, under))
    assert np.median(correlations) < -0.85


def test_a_roof_leans_by_its_height_and_the_ground_stays_put():
    image = np.random.default_rng(0).random((40, 40), np.float32)
    roofs = np.zeros_like(image)
    roofs[10:20, 10:20] = 0.5
    view = relief.leaning(image, np.zeros_like(image), roofs, 12, 0, np.random.default_rng(0))
    assert np.array_equal(view[10:20, 16:26], image[10:20, 10:20])
    changed = np.zeros(image.shape, bool)
    changed[10:20, 10:26] = True
    assert np.array_equal(view != image, changed)


def test_a_shadow_falls_beside_what_casts_it():
    image = np.ones((60, 60), np.float32)
    height = np.zeros_like(image)
    height[25:35, 25:35] = 1
    shade = relief.shadowed(image, height, 10, np.random.default_rng(0)) < 0.85
    assert not shade[26:34, 26:34].any()
    assert 70 < shade.sum() < 170  # a side of 10 px, or a diagonal of 14, by 10 px
