from dataclasses import dataclass, replace

import numpy as np
import pytest

import navmatch
from navmatch import Locator, Prior, Tracker
from navmatch.core.geo import offsets_m
from navmatch.simulation.flight import Flight, fly
from navmatch.simulation.relief import Relief
from navmatch.simulation.scene import write_scene

FLIGHT = Flight(frames=24, span_px=200, side_px=200, speed_m_s=10, sway_deg=2)


@dataclass
class Flown:
    shots: list
    points: list
    truths: list
    tracker: Tracker

    @property
    def states(self):
        return "".join(point.state[0] for point in self.points)

    @property
    def offsets_m(self):
        """NaN where the tracker was lost."""
        places = np.array([(point.lon, point.lat) for point in self.points], float)
        return np.array([offsets_m(true, place) for true, place in zip(self.truths, places, strict=True)])

    @property
    def misses_m(self):
        return np.hypot(*self.offsets_m.T)

    @property
    def worst_sigmas(self):
        """The largest miss, in its own stated sigmas."""
        pairs = zip(self.offsets_m, self.points, strict=True)
        return max(np.sqrt(miss @ np.linalg.solve(point.cov_en_m2, miss)) for miss, point in pairs if point.lat)


@pytest.fixture(scope="session")
def hilly(world, scene, tmp_path_factory):
    """A map with tall buildings on it; the same on a later date; and its heights."""
    relief = Relief(hills_m=6)
    path = tmp_path_factory.mktemp("hilly") / "map.tif"
    write_scene(path, relief.built(scene)[0][..., :3])
    with navmatch.open_map(path) as reference:
        yield reference, *relief.built(world.later)


@pytest.fixture
def flown(world, reference):
    """Track a simulated flight. `change` alters its snapshots, `gnss` gives a receiver, and `on` is another map."""

    def track(change=None, gnss=None, ground=None, on=None, camera=True, infrared=False, options=None, **settings):
        flight = replace(FLIGHT, **settings)
        true_map, image, heights_m = ground or (reference, world.later, None)
        shots = list(fly(image, true_map.sheets[0].georeference, flight, heights_m))
        options = {"map_error_m": 2, "start": Prior(lon=shots[0].lon_lat[0], lat=shots[0].lon_lat[1], radius_m=60)} | (
            options or {}
        )
        locator = Locator(
            on or true_map,
            camera=flight.camera if camera else None,
            map_error_m=options.pop("map_error_m"),
            alignment=options.pop("alignment", None),
            dem=options.pop("dem", None),
        )
        points = []
        with Tracker(locator, **options) as tracker:
            for index, shot in enumerate(shots):
                seen = change(index, shots) if change else shot
                frames = seen.visible, seen.infrared if infrared else None
                points.append(
                    tracker.update(shot.time_s, *frames, seen.telemetry if camera else None, gnss=gnss and gnss(shot))
                )
        return Flown(shots, points, [shot.lon_lat if camera else shot.centre_lon_lat for shot in shots], tracker)

    return track
