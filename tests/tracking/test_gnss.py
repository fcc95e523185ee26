"""A flight that starts with a satellite receiver."""

import json
from dataclasses import replace

import numpy as np
import pytest
from rasterio import Affine

import navmatch
from navmatch import Gnss, InputError
from navmatch.core.geo import moved
from navmatch.core.results import Reason
from navmatch.tracking.fixes import corrector
from navmatch.tracking.learnt import read_learnt, write_learnt

SLOW = {"fps": 1, "speed_m_s": 8}


@pytest.fixture
def shifted(world, scene, raster):
    """The map, 7 m east of where it belongs."""
    with navmatch.open_map(
        raster("shifted.tif", scene[..., :3], transform=Affine.translation(7, 0) * world.transform)
    ) as opened:
        yield {"on": opened, "options": {"map_error_m": None}}


def receiver(off_m=lambda time_s: 0, until_s=np.inf, from_s=np.inf):
    def read(shot):
        lon, lat = moved(shot.lon_lat, np.array([0, off_m(shot.time_s)])).tolist()
        return Gnss(lat, lon, 1.5) if shot.time_s < until_s or shot.time_s >= from_s else None

    return read


def test_the_maps_offset_is_learnt_and_kept_for_the_next_flight(flown, shifted, tmp_path):
    without = flown(frames=12, **SLOW, **shifted)
    taught = flown(gnss=receiver(until_s=25), frames=40, **SLOW, **shifted)
    assert without.misses_m[-1] > 5
    assert taught.misses_m[-1] < 2.5
    assert taught.worst_sigmas < 3
    assert np.abs(np.diff(taught.offsets_m[23:27], axis=0)).max() < 1  # no jump when the receiver goes
    assert taught.points[-1].sigma_m < 0.6 * without.points[-1].sigma_m
    assert [point.gnss for point in taught.points[23:27]] == ["used", "used", None, None]

    write_learnt(tmp_path / "learnt.json", taught.tracker.learnt)
    learnt = read_learnt(tmp_path / "learnt.json")
    assert learnt.map_east_m == pytest.approx(7, abs=2.5)
    shifted["options"]["learnt"] = learnt
    assert flown(frames=12, seed=1, **SLOW, **shifted).misses_m[-1] < 3.5


@pytest.mark.parametrize(
    "off_m", [lambda time_s: max(0, time_s - 25), lambda time_s: 60 * (time_s > 25)], ids=["drag", "jump"]
)
def test_a_spoofed_receiver_is_rejected_and_not_learnt(flown, shifted, off_m):
    flight = flown(gnss=receiver(off_m), frames=60, **SLOW, **shifted)
    statuses = [point.gnss for point in flight.points]
    assert 25 < statuses.index("rejected") < 45
    assert set(statuses[45:]) == {"rejected"}
    assert flight.misses_m.max() < 15
    assert flight.misses_m[45:].max() < 5
    assert flight.tracker.learnt.map_north_m == pytest.approx(0, abs=2.5)


@pytest.mark.parametrize(("off_m", "last"), [(0, "used"), (80, "rejected")])
def test_a_receiver_that_returns_is_checked_first(flown, off_m, last):
    flight = flown(gnss=receiver(lambda time_s: off_m * (time_s > 10), until_s=8, from_s=16), frames=24, **SLOW)
    assert (flight.points[16].gnss, flight.points[-1].gnss) == ("checking", last)
    assert flight.worst_sigmas < 3


def test_a_receiver_that_is_wrong_from_the_start_is_found_out(flown):
    flight = flown(gnss=receiver(lambda time_s: 70), frames=20, **SLOW)
    assert flight.points[-1].gnss == "rejected"
    assert flight.misses_m[-1] < 4


def misreading(**readings):
    def change(index, shots):
        telemetry = shots[index].telemetry
        return replace(
            shots[index], telemetry=replace(telemetry, **{key: read(telemetry) for key, read in readings.items()})
        )

    return change


@pytest.mark.parametrize(
    ("change", "off_m"),
    [
        (misreading(heading_deg=lambda true: (true.heading_deg + 40) % 360), lambda time_s: 0),
        (misreading(height_m=lambda true: None, above_takeoff_m=lambda true: 30), lambda time_s: 0),
        (None, lambda time_s: 400 * (time_s == 0)),
    ],
    ids=["compass", "height", "first reading"],
)
def test_before_any_fix_a_guess_does_not_displace_the_receiver(flown, monkeypatch, change, off_m):
    monkeypatch.setattr(corrector, "search_map", lambda *_: Reason.NO_TEXTURE)
    flight = flown(change, receiver(off_m), frames=16, options={"start": None}, **SLOW)
    assert {point.gnss for point in flight.points} == {"used"}
    assert flight.misses_m[-5:].max() < 4
    assert flight.points[-1].gnss_miss_m is None


def test_cloud_does_not_clear_a_rejected_receiver(flown):
    def cloud(index, shots):
        return replace(shots[index], visible=None) if 12 <= index < 28 else shots[index]

    flight = flown(cloud, receiver(lambda time_s: 60 * (time_s >= 6)), frames=34, **SLOW)
    assert {point.gnss for point in flight.points[9:]} == {"rejected"}
    assert flight.worst_sigmas < 3
    assert flight.states[-1] == "f"


def test_with_no_camera_a_receiver_only_guides_the_search(flown):
    flight = flown(gnss=receiver(), camera=False, frames=12, fps=2, sway_deg=8, options={"start": None})
    assert {point.gnss for point in flight.points} == {None}
    assert flight.states[-1] == "f"
    assert flight.worst_sigmas < 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"navmatch_learnt": 2}, "later navmatch"),
        ({"map_sigma_m": -1}, "map_sigma_m"),
        ({"lat": "north"}, "not a file"),
    ],
)
def test_a_damaged_lesson_is_refused(flown, tmp_path, change, words):
    write_learnt(tmp_path / "learnt.json", flown(frames=3).tracker.learnt)
    (tmp_path / "learnt.json").write_text(json.dumps(json.loads((tmp_path / "learnt.json").read_text()) | change))
    with pytest.raises(InputError, match=words):
        read_learnt(tmp_path / "learnt.json")
