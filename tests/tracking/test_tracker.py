"""Whole flights that go as they should."""

import time
from dataclasses import replace

import numpy as np
import pytest
from rasterio import Affine

from navmatch import Alignment, InputError, Locator, Prior, Tracker, open_dem
from navmatch.core.geo import moved
from navmatch.core.results import Reason
from navmatch.simulation.flight import Flight, miss_m
from navmatch.tracking.fixes import corrector


@pytest.mark.parametrize("camera", [True, False])
def test_a_flight_is_followed_from_its_start_position(flown, camera):
    flight = flown(camera=camera)
    assert flight.states == "l" + "f" * 23
    assert np.nanmax(flight.misses_m) < 4
    assert flight.points[-1].velocity_en_m_s == pytest.approx(flight.shots[-1].velocity_en_m_s, abs=1)
    assert min(point.sigma_m for point in flight.points[1:]) > 2  # the map's error stays


def test_the_same_frames_give_the_same_track(flown):
    first, second = ([replace(point, time_ms=0) for point in flown(frames=8).points] for _ in range(2))
    assert first == second


def test_a_low_oblique_flight_with_no_heading_among_tall_buildings(flown, hilly):
    spin = {"hovers": [range(26, 38)], "spins": [range(31, 35)]}
    flight = flown(ground=hilly, frames=48, fps=2, gimbal_deg=45, span_px=110, side_px=256, speed_m_s=6, **spin)
    assert "l" not in flight.states[14:]
    assert flight.states[-1] == "f"
    assert np.nanmedian(flight.misses_m) < 3
    assert flight.worst_sigmas < 3.5
    last = flight.points[-1]
    assert last.heading_deg is None  # a gimbal's heading is not the aircraft's
    assert last.camera_heading_deg is not None


def test_odometry_alone_drifts_little_and_says_how_much(flown, hilly, monkeypatch):
    search_map, calls = corrector.search_map, []

    def failing_later(*values):
        calls.append(None)
        return search_map(*values) if len(calls) <= 3 else Reason.NOT_ON_MAP

    monkeypatch.setattr(corrector, "search_map", failing_later)
    flight = flown(ground=hilly, frames=160, fps=10, side_px=256)
    last_fix = flight.states.rindex("f")
    assert flight.states[last_fix + 1 :] == "c" * (159 - last_fix)
    assert np.hypot(*(flight.offsets_m[-1] - flight.offsets_m[last_fix])) < 0.02 * (159 - last_fix)
    assert flight.worst_sigmas < 2.45
    assert flight.points[-1].sigma_m > flight.points[last_fix].sigma_m
    wrong_m_s = [
        np.hypot(*(point.velocity_en_m_s - shot.velocity_en_m_s))
        for point, shot in zip(flight.points[9:], flight.shots[9:], strict=True)
    ]
    assert np.median(wrong_m_s) < 0.5


def test_a_climb_keeps_its_error_honest(flown):
    flight = flown(frames=50, climb_s=7, span_px=240)
    assert flight.states[-10:] == "f" * 10
    assert flight.worst_sigmas < 3
    assert flight.points[-1].height_m == pytest.approx(127, rel=0.04)


def test_it_coasts_is_lost_and_recovers(flown):
    flight = flown(frames=46, fps=2, speed_m_s=6, blackouts=[range(6, 36)])
    assert (flight.states[6:24], flight.states[32:36], flight.states[42:]) == ("c" * 18, "l" * 4, "f" * 4)
    assert (flight.points[34].lat, flight.points[34].reason) == (None, "no_texture")
    assert flight.worst_sigmas < 3


def test_a_flight_that_starts_in_cloud_is_found_past_its_start_radius(flown):
    flight = flown(frames=38, speed_m_s=20, blackouts=[range(30)])
    assert flight.states[:30] + flight.states[35:] == "l" * 30 + "fff"
    assert flight.misses_m[-1] < 5


def test_a_dropped_frame_does_not_break_odometry(flown):
    flight = flown(lambda index, shots: replace(shots[index], visible=None) if index == 9 else shots[index], frames=12)
    assert flight.states[8:] == "fcff"
    assert flight.points[9].reason == "no_frame"


def test_it_recovers_from_a_cut_in_the_recording(flown):
    flight = flown(jumps=[10], frames=26)
    assert flight.states[20:] == "f" * 6
    assert max(miss for miss, state in zip(flight.misses_m, flight.states, strict=True) if state == "f") < 5
    assert flight.points[-1].resets == 1


def test_a_known_takeoff_point_is_a_position_while_the_aircraft_stands(reference, world):
    lon, lat = world.lon_lat(400, 330)
    tracker = Tracker(Locator(reference), Prior(lon=lon, lat=lat, radius_m=4))
    points = [tracker.update(time_s, None, prior=Prior(above_takeoff_m=0)) for time_s in range(60)]
    assert (points[-1].state, points[-1].lat, points[-1].sigma_m) == ("coasting", pytest.approx(lat), pytest.approx(2))
    assert points[-1].speed_sigma_m_s < 0.2


def test_the_infrared_frame_is_used_when_the_visible_one_is_lost(flown):
    def narrower(index, shots):
        return replace(shots[index], visible=None, infrared=shots[index].infrared[10:, 30:])

    rig = Alignment(np.array([[1.0, 0, 30], [0, 1, 10], [0, 0, 1]]), (200, 200), (170, 190))
    flight = flown(narrower, infrared=True, frames=8, options={"alignment": rig})
    assert flight.states[-4:] == "ffff"
    assert flight.misses_m[-1] < 4


def test_a_terrain_model_gives_the_altitude_or_is_said_to_miss(flown, raster, world, caplog):
    heights_m = np.full((64, 77), 400, np.float32)
    coarse = world.transform * Affine.scale(10)
    with open_dem(raster("dem.tif", heights_m, transform=coarse)) as dem:
        last = flown(frames=6, options={"dem": dem}).points[-1]
    assert (last.height_m, last.altitude_m) == pytest.approx((100.7, 500.7), abs=2)
    assert not caplog.text
    with open_dem(raster("far.tif", heights_m, transform=Affine.translation(9000, 0) * coarse)) as dem:
        assert flown(frames=6, options={"dem": dem}).points[-1].altitude_m is None
    assert caplog.text.count("far.tif: has no height") == 1


def test_stills_too_far_apart_for_odometry_are_fixed_by_the_map_alone(flown):
    flight = flown(frames=6, fps=0.2, speed_m_s=16, span_px=170)
    assert flight.states[2:] == "ffff"
    assert flight.worst_sigmas < 3


def test_no_frame_waits_for_a_search_in_the_background(flown, monkeypatch):
    search_map, released = corrector.search_map, []

    def held_up(*values):
        while not released:
            time.sleep(0.01)
        return search_map(*values)

    def release_later(index, shots):
        if index >= 10:
            released.append(None)
            trackers[0]._pending.answer.result() if trackers[0]._pending else None
        return shots[index]

    trackers, begin = [], corrector.Corrector.__init__
    monkeypatch.setattr(
        corrector.Corrector, "__init__", lambda self, *values: trackers.append(self) or begin(self, *values)
    )
    monkeypatch.setattr(corrector, "search_map", held_up)
    flight = flown(release_later, frames=18, options={"background": True})
    assert flight.states[:10] + flight.states[-3:] == "l" * 10 + "fff"
    assert np.nanmax(flight.misses_m) < 4  # the first frame's match is applied 20 m later


def test_time_must_advance(reference):
    tracker = Tracker(Locator(reference))
    assert tracker.update(1.0, None).state == "lost"
    with pytest.raises(InputError, match="backwards"):
        tracker.update(0.5, None)


def test_one_match_does_not_move_a_track_however_strong(flown, monkeypatch):
    search_map, lies = corrector.search_map, []

    def lying(*values):
        match = search_map(*values)
        if not lies:
            return match
        lon, lat = moved(np.array([match.fix.lon, match.fix.lat]), np.array([lies.pop(), 0]))
        return replace(match, fix=replace(match.fix, lon=lon, lat=lat))

    def gap(index, shots):
        if index == 12:
            lies.append(60)
        return replace(shots[index], visible=None) if 10 <= index < 13 else shots[index]

    monkeypatch.setattr(corrector, "search_map", lying)
    flight = flown(gap, frames=28, fps=2)
    assert not lies
    assert np.nanmax(flight.misses_m) < 10
    assert flight.states[-1] == "f"


@pytest.mark.parametrize("jump_s", [-0.5 + 1e-6, 100, 1.8e9])
def test_frames_stamped_in_a_burst_or_after_a_clock_jump_are_fixed(reference, flown, jump_s):
    shots = flown(frames=14, fps=2).shots
    times_s = [shot.time_s + jump_s * (index > 2) for index, shot in enumerate(shots)]
    tracker = Tracker(Locator(reference, camera=Flight(span_px=200, side_px=200).camera))
    points = [
        tracker.update(time_s, shot.visible, prior=shot.telemetry) for time_s, shot in zip(times_s, shots, strict=True)
    ]
    assert points[-1].state == "fixed"
    assert np.isfinite(points[-1].acceleration_sigma_m_s2)
    assert miss_m(points[-1], shots[-1].lon_lat) < 10
