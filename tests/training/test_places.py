import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import navmatch
from navmatch.io.places import Place, load_places, split
from navmatch.models.runtime import load_network
from navmatch.simulation.scene import make_scene, write_scene
from navmatch.training.radar_alignment import aligned


def write_pair(folder, name, side=128, seed=0):
    folder.mkdir(exist_ok=True)
    optical, radar = np.random.default_rng(seed).integers(1, 256, (2, side, side), np.uint8)
    cv2.imwrite(str(folder / f"{name}_1.png"), np.dstack([optical] * 3))
    cv2.imwrite(str(folder / f"{name}_2.png"), radar)
    return optical, radar


def write_places(folder, eastings_m, dates=1):
    for index, easting_m in enumerate(eastings_m):
        for date in range(dates):
            scene = make_scene((128, 128), index, date)
            write_scene(folder / f"{index}_{date}.tif", scene, (465_000 + easting_m, 5_250_000))


def names(places):
    return {place.name for place in places}


def test_files_of_the_same_ground_are_dates_of_one_place(tmp_path):
    write_places(tmp_path, [0, 1000], dates=2)
    assert [len(place.dates) for place in load_places(tmp_path)] == [2, 2]


def test_places_that_overlap_stay_on_one_side_of_the_split(tmp_path):
    write_places(tmp_path, [0, 40, 1000])
    places = load_places(tmp_path)
    held = {frozenset(names(split(places, seed)[1])) for seed in range(10)}
    assert held == {frozenset({"0_0", "1_0"}), frozenset({"2_0"})}


def test_a_radar_pair_is_one_place_and_its_radar_is_no_date(tmp_path):
    optical, radar = write_pair(tmp_path / "radar", "coast")
    (place,) = load_places(tmp_path)
    assert len(place.dates) == 1
    assert np.array_equal(place.dates[0][..., 0], optical)
    assert np.array_equal(place.radar, radar)


def test_radar_places_are_validated_too_and_leave_the_others_split_as_it_was(tmp_path):
    write_places(tmp_path, [0, 1000, 2000, 3000])
    before = names(split(load_places(tmp_path))[1])
    for seed in range(3):
        write_pair(tmp_path / "radar", f"pair{seed}", seed=seed)
    training, validation = split(load_places(tmp_path))
    assert names(place for place in validation if place.radar is None) == before
    assert sum(place.radar is not None for place in validation) == 1
    assert not names(training) & names(validation)


def test_copies_with_no_georeferencing_stay_on_one_side_of_the_split(tmp_path):
    for name, seed in (("first", 0), ("copy", 0), ("other", 1)):
        write_pair(tmp_path / "radar", name, seed=seed)
    places = load_places(tmp_path)
    held = {frozenset(names(split(places, seed)[1])) for seed in range(10)}
    assert held == {frozenset({"first_1", "copy_1"}), frozenset({"other_1"})}


def test_a_radar_image_that_relief_has_bent_is_laid_back_on_its_partner():
    bands = make_scene((320, 320), 0, 0)
    echoes = 255 - bands[..., 1]
    ys, xs = np.indices(echoes.shape, np.float32)
    hill_px = 11 * np.exp(-((xs - 150) ** 2 + (ys - 170) ** 2) / (2 * 130**2))
    bent = cv2.remap(echoes, xs + hill_px, ys + 0.3 * hill_px, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    place = Place(Path("hill_1.png"), (bands,), True, (np.nan,) * 4, bent)
    mended = aligned(place, load_network("dense", None, 1)).radar

    def offset_px(image, x, y):
        scores = cv2.matchTemplate(
            echoes[y - 15 : y + 79, x - 15 : x + 79], image[y : y + 64, x : x + 64], cv2.TM_CCOEFF_NORMED
        )
        return np.abs(np.array(cv2.minMaxLoc(scores)[3]) - 15).max()

    windows = [(120, 140), (40, 60), (210, 200)]
    assert min(offset_px(bent, *window) for window in windows) >= 5
    assert max(offset_px(mended, *window) for window in windows) <= 1


def test_a_radar_file_without_its_partner_or_of_another_size_is_refused(tmp_path):
    write_pair(tmp_path / "radar", "coast")
    cv2.imwrite(str(tmp_path / "radar/coast_2.png"), np.ones((130, 128), np.uint8))
    with pytest.raises(navmatch.InputError, match=r"coast_2\.png: is not the size of coast_1\.png"):
        load_places(tmp_path)
    (tmp_path / "radar/coast_2.png").unlink()
    with pytest.raises(navmatch.InputError, match=r"coast_1\.png: has no partner"):
        load_places(tmp_path)


def test_places_and_their_views_need_no_torch():
    code = "import sys, navmatch.io.places, navmatch.training.views; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
