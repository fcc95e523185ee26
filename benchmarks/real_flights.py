"""The two campus flights where they must give no fix, and with a receiver that is honest or dragged away.

python benchmarks/real_flights.py DATA wrong    # on another place's map, and on their own map mirrored
python benchmarks/real_flights.py DATA gnss
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import rasterio
from common import write

import navmatch
from navmatch.core.geo import moved, offsets_m

FLIGHTS = "campus-high", "campus-low"
DRAG_M_S, DRAG_FROM_S = 1.0, (30, 60, 90)


def replay(flight, map_path, receiver=None):
    """Each frame's point, with the truth. `receiver` gives its error east and north at a time."""
    telemetry, truth = (navmatch.read_telemetry(flight / name) for name in ("telemetry.csv", "truth.csv"))
    places = truth.lon_lat_at(telemetry.times_s)
    start = None if receiver else navmatch.Prior(lon=places[0, 0], lat=places[0, 1], radius_m=100)
    with navmatch.open_map(map_path) as reference:
        camera = navmatch.read_camera(flight / "camera.yaml")
        tracker = navmatch.Tracker(navmatch.Locator(reference, camera=camera, threads=1), start)
        for time_s, path, place in zip(telemetry.times_s, sorted((flight / "frames").iterdir()), places, strict=True):
            gnss = navmatch.Gnss(*moved(place, receiver(time_s))[::-1]) if receiver else None
            yield tracker.update(time_s, navmatch.read_image(path), None, telemetry.prior_at(time_s), gnss=gnss), place


def wrong(flights):
    with rasterio.open(flights / "campus.tif") as campus, rasterio.open(flights / "fields.tif") as fields:
        own, other = (each.read([1, 2, 3]).transpose(1, 2, 0) for each in (campus, fields))
        place = campus.crs, campus.transform
    repeats = -(-np.array(own.shape) // other.shape)
    maps = {
        "fields": np.tile(other, repeats)[: len(own), : own.shape[1]],
        "mirrored": own[:, ::-1],
        "flipped": own[::-1],
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, image in maps.items():
            path = write(Path(folder) / f"{name}.tif", image, *place)
            for flight in FLIGHTS:
                outcomes = Counter(point.reason or "fixed" for point, _ in replay(flights / flight, path))
                print(f"{flight:12}{name:9}{outcomes['fixed']} fixed; {dict(outcomes)}", flush=True)


def gnss(flights):
    for flight in FLIGHTS:
        flown = replay(flights / flight, flights / "campus.tif", lambda _: np.zeros(2))
        print(f"{flight:12}honest receiver: {dict(Counter(point.gnss for point, _ in flown))}", flush=True)
    for from_s, direction in zip(DRAG_FROM_S, np.array([(1, 0), (-1, 0), (0, 1)]), strict=True):

        def dragged(time_s, from_s=from_s, direction=direction):
            return direction * DRAG_M_S * max(0, time_s - from_s)

        flown = list(replay(flights / FLIGHTS[0], flights / "campus.tif", dragged))
        alarm_s = next((point.time_s for point, _ in flown if point.gnss == "rejected"), np.inf)
        misses_m = [np.hypot(*offsets_m(true, np.array([point.lon, point.lat]))) for point, true in flown[from_s:]]
        print(
            f"dragged toward {direction} from {from_s} s: alarm at {DRAG_M_S * (alarm_s - from_s):.0f} m;"
            f" the track is {np.median(misses_m):.1f} m off in the median, {max(misses_m):.1f} m at worst",
            flush=True,
        )


if __name__ == "__main__":
    {"wrong": wrong, "gnss": gnss}[sys.argv[2]](Path(sys.argv[1]) / "flights")
