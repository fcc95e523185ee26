from dataclasses import replace

import numpy as np
import pytest

from navmatch import InputError, Locator, Prior, Tracker
from navmatch.core.geo import offsets_m
from navmatch.simulation.flight import Flight, fly, miss_m
from navmatch.tracking.widening import looks
from navmatch.verify.integrity import NOT_ON_MAP

FLIGHT = Flight(frames=24, span_px=200, side_px=200, speed_m_s=10, sway_deg=2)


@pytest.fixture
def flown(world, reference):
    """Track a simulated flight, whose snapshots `change` may alter."""

    def track(flight=FLIGHT, change=lambda index, shots: shots[index], camera=True, **options):
        shots = list(fly(world.later, reference.sheets[0].georeference, flight))
        locator = Locator(reference, camera=flight.camera if camera else None, map_error_m=2)
        tracker = Tracker(locator, Prior(lon=shots[0].lon_lat[0], lat=shots[0].lon_lat[1], radius_m=60), **options)
        seen = [change(index, shots) for index in range(len(shots))]
        points = [
            tracker.update(shot.time_s, each.visible, each.infrared, shot.telemetry if camera else None)
            for shot, each in zip(shots, seen, strict=True)
        ]
        truths = [shot.lon_lat if camera else shot.centre_lon_lat for shot in shots]
        misses_m = [
            None if point.lat is None else miss_m(point, true) for point, true in zip(points, truths, strict=True)
        ]
        return "".join(point.state[0] for point in points), points, misses_m, shots

    return track


@pytest.mark.parametrize("camera", [True, False])
def test_a_flight_is_followed_from_its_start_position(flown, camera):
    states, points, misses_m, shots = flown(camera=camera)
    assert states[0] + states[2:] == "l" + "f" * 22
    assert max(misses_m[2:]) < 4
    velocity = offsets_m(shots[-2].lon_lat, shots[-1].lon_lat) * 5
    assert points[-1].velocity_en_m_s == pytest.approx(velocity, abs=5)
    assert min(point.sigma_m for point in points[2:]) > 2  # the map's error stays


@pytest.mark.parametrize("at", [0, 1, 10])
def test_one_false_fix_never_reaches_the_output(flown, monkeypatch, at):
    locate, calls = Locator.locate, []

    def falsified(*values, **named):
        calls.append(fix := locate(*values, **named))
        return replace(fix, camera=replace(fix.camera, lat=fix.camera.lat + 2e-4)) if len(calls) == at + 1 else fix

    monkeypatch.setattr(Locator, "locate", falsified)
    states, _, misses_m, _ = flown(replace(FLIGHT, frames=16))
    assert states[at] != "f"
    assert states[-3:] == "fff"
    assert max(miss for miss in misses_m if miss is not None) < 5


def test_it_coasts_is_lost_and_recovers(flown):
    states, points, misses_m, _ = flown(replace(FLIGHT, frames=70, blackouts=[range(8, 58)]))
    assert (states[8:12], states[50:58], states[64:]) == ("cccc", "l" * 8, "f" * 6)
    assert points[11].sigma_m > points[7].sigma_m
    assert (points[55].lat, points[55].reason) == (None, "no_texture")
    assert max(misses_m[64:]) < 4


def test_a_flight_that_starts_in_cloud_is_found_past_its_start_radius(flown):
    states, _, misses_m, shots = flown(replace(FLIGHT, frames=36, speed_m_s=20, blackouts=[range(30)]))
    assert np.hypot(*offsets_m(shots[0].lon_lat, shots[30].lon_lat)) > 60
    assert states[:30] + states[33:] == "l" * 30 + "fff"
    assert misses_m[-1] < 5


def test_it_recovers_from_a_jump(flown):
    states, points, misses_m, _ = flown(replace(FLIGHT, jumps=[10]))
    assert states[18:] == "f" * 6
    assert max(miss for miss, state in zip(misses_m, states, strict=True) if state == "f") < 5
    assert points[-1].resets == 1


def test_motion_between_frames_bridges_ground_that_is_not_on_the_map(flown, monkeypatch):
    locate, calls = Locator.locate, []

    def failing_later(*values, **options):
        calls.append(None)
        return locate(*values, **options) if len(calls) <= 6 else NOT_ON_MAP

    monkeypatch.setattr(Locator, "locate", failing_later)
    states, points, misses_m, _ = flown(replace(FLIGHT, frames=40))
    assert states[6:] == "c" * 34
    assert misses_m[-1] < min(7, 3 * points[-1].sigma_m)


@pytest.mark.parametrize("dark", [False, True])
def test_a_frozen_thermal_stream_does_not_mislead(flown, dark):
    rng = np.random.default_rng(0)

    def frozen(index, shots):
        visible = rng.integers(4, 14, (200, 200, 3), np.uint8) if dark else shots[index].visible
        return replace(shots[index], visible=visible, infrared=shots[7 if 8 <= index < 16 else index].infrared)

    states, _, misses_m, _ = flown(change=frozen)
    assert states[8:16] == ("c" if dark else "f") * 8
    assert states[19:] == "f" * 5
    assert max(miss for miss, state in zip(misses_m, states, strict=True) if state == "f") < 6  # it froze for 16 m


def test_time_must_advance(reference):
    tracker = Tracker(Locator(reference))
    assert tracker.update(1.0, None).state == "lost"
    with pytest.raises(InputError, match="backwards"):
        tracker.update(0.5, None)


def test_the_widening_search_leaves_no_hole():
    centres = np.array([look.offset for _, look in zip(range(60), looks(), strict=False)])
    points = np.random.default_rng(0).uniform(-2.4, 2.4, (500, 1, 2))
    assert np.linalg.norm(points - centres, axis=2).min(axis=1).max() < 1
