"""Pictures that could mislead a tracker."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import navmatch
from navmatch.simulation.scene import write_scene


def recompressed(image, rng):
    noisy = np.clip(image + rng.normal(0, 3, image.shape), 0, 255).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], cv2.IMREAD_COLOR)


@pytest.mark.parametrize("at", [0, 1, 10])
def test_one_false_frame_never_reaches_the_output(flown, at):
    far = flown(frames=2, jumps=[1]).shots[1]
    flight = flown(lambda index, shots: far if index == at else shots[index], frames=18)
    assert flight.states[at] != "f"
    assert flight.states[-3:] == "fff"
    assert np.nanmax(flight.misses_m) < 5


@pytest.mark.parametrize("mirrored", [False, True])
def test_no_frame_is_fixed_on_the_wrong_map(flown, world, scene, other_scene, raster, mirrored):
    with navmatch.open_map(raster("wrong.tif", scene[:, ::-1, :3] if mirrored else other_scene[..., :3])) as wrong:
        assert flown(on=wrong, frames=16, fps=2).states == "l" * 16


def test_a_fix_must_lie_where_the_aircraft_can_have_got_to(flown, world, scene, other_scene, tmp_path):
    """After the cloud, the ground below has changed, and 400 m away the map shows its double."""
    write_scene(tmp_path / "map.tif", np.hstack([scene, other_scene])[..., :3])
    with navmatch.open_map(tmp_path / "map.tif") as wide:
        elsewhere = flown(ground=(wide, other_scene, None), frames=30).shots

        def doubled(index, shots):
            return replace(shots[index], visible=elsewhere[index].visible) if index >= 14 else shots[index]

        flight = flown(doubled, ground=(wide, world.later, None), frames=30, blackouts=[range(8, 14)])
    assert flight.states[7] == "f"
    assert "f" not in flight.states[8:]


def test_ground_that_repeats_gives_no_far_fix_after_cloud(flown, scene, tmp_path):
    ground = np.tile(scene[200:320, 40:160], (6, 7, 1))[:640, :768]  # a block every 60 m
    start_px = flown(frames=1).shots[0].centre_px
    near_start = np.hypot(*(np.dstack(np.mgrid[:640, :768][::-1]) - start_px).T).T < 110
    ground[near_start] = scene[near_start]
    write_scene(tmp_path / "map.tif", ground[..., :3])
    with navmatch.open_map(tmp_path / "map.tif") as reference:
        flight = flown(ground=(reference, ground, None), frames=50, fps=2, blackouts=[range(8, 24)])
    assert flight.states[7] == "f"
    assert "ambiguous" in {point.reason for point in flight.points[24:]}
    assert flight.worst_sigmas < 3.5


def test_text_on_the_screen_is_not_taken_for_a_hover(flown):
    rng = np.random.default_rng(0)

    def overlaid(index, shots):
        mist = 200 + 12 * cv2.resize(rng.normal(size=(5, 5, 1)), (200, 200), interpolation=cv2.INTER_CUBIC)
        image = np.dstack([mist] * 3).astype(np.uint8) if index >= 16 else shots[index].visible.copy()
        for row, text in ((20, f"ALT 100 T {index:03}"), (105, "-+-      HDG"), (190, "SAT 0  REC 4K")):
            cv2.putText(image, text, (8, row), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (10, 10, 10), 2)
        return replace(shots[index], visible=image)

    flight = flown(overlaid, frames=36)
    assert flight.states[10:] == "f" * 6 + "c" * 20
    assert flight.worst_sigmas < 3
    assert np.hypot(*flight.points[-1].velocity_en_m_s) > 8
    assert 0.05 < flight.tracker._streams.overlays["visible"].mask.mean() < 0.45


@pytest.mark.parametrize("length", [1, 4], ids=["frozen", "looping"])
def test_a_picture_that_repeats_with_new_noise_is_not_fixed(flown, length):
    rng = np.random.default_rng(0)

    def repeating(index, shots):
        shown = 10 - length + (index - 10) % length if 10 <= index < 26 else index
        return replace(shots[index], visible=recompressed(shots[shown].visible, rng))

    flight = flown(repeating, frames=32)
    assert [point.reason for point in flight.points[10:26]] == ["frozen"] * 16
    assert flight.states[-3:] == "fff"
    assert flight.worst_sigmas < 3


def test_a_true_hover_stays_fixed_until_the_telemetry_moves_under_it(flown):
    def frozen_later(index, shots):
        climbing = replace(shots[index].telemetry, above_takeoff_m=100 + max(0, index - 32))
        return replace(shots[index], visible=shots[min(index, 24)].visible, telemetry=climbing)

    flight = flown(frozen_later, frames=40, speed_m_s=5, sway_deg=0, hovers=[range(6, 40)])
    assert flight.states[2:34] == "f" * 32
    assert np.hypot(*flight.points[30].velocity_en_m_s) < 0.3
    assert flight.points[-1].reason == "frozen"


@pytest.mark.parametrize("dark", [False, True])
def test_a_frozen_thermal_stream_does_not_mislead(flown, dark):
    rng = np.random.default_rng(0)

    def frozen(index, shots):
        visible = rng.integers(4, 14, (200, 200, 3), np.uint8) if dark else shots[index].visible
        return replace(shots[index], visible=visible, infrared=shots[7 if 8 <= index < 16 else index].infrared)

    flight = flown(frozen, infrared=True)
    assert flight.states[8:] == ("c" if dark else "f") * 8 + "f" * 8
    assert flight.worst_sigmas < 3


def test_an_infrared_stream_that_lags_is_corrected_once_it_must_carry_the_flight(flown):
    def lagging(index, shots):
        visible = np.zeros((200, 200, 3), np.uint8) if index >= 14 else shots[index].visible
        return replace(shots[index], visible=visible, infrared=shots[max(0, index - 4)].infrared)

    flight = flown(lagging, infrared=True, frames=30, speed_m_s=14, sway_deg=0.5)
    assert flight.states[-5:] == "f" * 5
    assert np.nanmax(flight.misses_m[-5:]) < 5  # 0.8 s of lag is 11 m
