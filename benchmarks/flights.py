"""Simulated flights over the later image of each two-date pair, given hills and buildings, on a map of the earlier.

python benchmarks/flights.py DATA routes [SEED]        # with cloud, blackouts, cuts, climbs, hovers and fast turns
python benchmarks/flights.py DATA drift [SEED]         # 10 frames a second; the map ends after five seconds
python benchmarks/flights.py DATA wrong [FIRST LAST]   # flights 0 to 99, each on another place's map
python benchmarks/flights.py DATA memory               # 20,000 frames
"""

import resource
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import write

import navmatch
from navmatch.core.geo import offsets_m
from navmatch.core.results import Reason
from navmatch.simulation.flight import Flight, fly
from navmatch.simulation.relief import Relief
from navmatch.simulation.shots import exposed
from navmatch.tracking.fixes import corrector

USUAL = Flight(80, fps=4, span_px=200, side_px=320)
KINDS = {
    "level": USUAL,
    "cloud": replace(USUAL, cloud_cover=0.15, lakes=1),
    "blackout": replace(USUAL, blackouts=[range(20, 60)]),
    "cut": replace(USUAL, jumps=[40]),
    "oblique": replace(
        USUAL, fps=2, span_px=130, gimbal_deg=45, speed_m_s=8, climb_s=6, hovers=[range(44, 58)], spins=[range(50, 55)]
    ),
}
CHI2_95, WRONG_M, WRONG_CHI2 = 5.991, 30, 25
FOLDER = tempfile.TemporaryDirectory()


def places(data):
    return sorted((data / "two-date").glob("*_1.jpg"))


def begin(path, flight, map_from=None):
    """A tracker, and the snapshots of its flight."""
    relief = Relief(hills_m=6, buildings_m=0, trees_m=0, seed=flight.seed)
    later, heights_m = relief.built(navmatch.read_image(path.with_name(path.name.replace("_1.", "_2."))))
    earlier = navmatch.read_image(map_from or path)
    if map_from is None:  # the same tall buildings on both dates
        relief = replace(relief, buildings_m=20)
        (earlier, _), (later, heights_m) = relief.built(earlier), relief.built(later)
    reference = navmatch.open_map(write(Path(FOLDER.name) / f"{flight.seed}.tif", earlier))
    shots = list(fly(later, reference.sheets[0].georeference, flight, heights_m))
    start = navmatch.Prior(lon=shots[0].lon_lat[0], lat=shots[0].lon_lat[1], radius_m=100)
    return navmatch.Tracker(navmatch.Locator(reference, camera=flight.camera, map_error_m=1, threads=1), start), shots


def errors(point, shot):
    """The miss in metres, its chi-squared, and the velocity's miss."""
    offset_m = offsets_m(shot.lon_lat, np.array([point.lon, point.lat]))
    chi2 = offset_m @ np.linalg.solve(point.cov_en_m2, offset_m)
    return np.hypot(*offset_m), chi2, np.hypot(*(point.velocity_en_m_s - shot.velocity_en_m_s))


def routes(data, seed=0):
    counts, rows = {kind: Counter() for kind in KINDS}, {kind: [] for kind in KINDS}
    for number, path in enumerate(places(data)):
        kind = list(KINDS)[number % len(KINDS)]
        tracker, shots = begin(path, replace(KINDS[kind], seed=100 * int(seed) + number))
        points = [tracker.update(shot.time_s, shot.visible, None, shot.telemetry) for shot in shots]
        print(f"{path.stem:14}{kind:9}{''.join(point.state[0] for point in points)}", flush=True)
        for point, shot in zip(points, shots, strict=True):
            counts[kind].update({"clear": shot.clear_share > 0.9, "fixed": point.state == "fixed"})
            if point.state != "lost":
                rows[kind].append((*errors(point, shot), point.state == "fixed"))
    for kind, each in rows.items():
        misses_m, chi2, _, fixed = np.array(each).T
        wrong = (misses_m > WRONG_M) & (chi2 > WRONG_CHI2)
        print(
            f"{kind:9}{dict(counts[kind])}, median {np.median(misses_m):.1f} m, inside {np.mean(chi2 < CHI2_95):.0%},"
            f" wrong: {(wrong & (fixed > 0)).sum()} fixed, {(wrong & (fixed == 0)).sum()} coasting"
        )


def drift(data, seed=0):
    rows, shares = [], []
    for number, path in enumerate(places(data)[::2]):
        tracker, shots = begin(path, replace(USUAL, frames=350, fps=10, seed=100 * int(seed) + number))
        points = [tracker.update(shot.time_s, shot.visible, None, shot.telemetry) for shot in shots[:50]]
        if points[-1].state != "fixed":
            print(f"{path.stem:14}had no fix to drift from")
            continue
        with patch.object(corrector, "search_map", lambda *_: Reason.NOT_ON_MAP):
            points += [tracker.update(shot.time_s, shot.visible, None, shot.telemetry) for shot in shots[50:]]
        first, last = (offsets_m(shots[at].lon_lat, np.array([points[at].lon, points[at].lat])) for at in (49, -1))
        shares.append(np.hypot(*(last - first)) / (30 * USUAL.speed_m_s))
        rows += [errors(point, shot) for point, shot in zip(points[50:], shots[50:], strict=True)]
        print(f"{path.stem:14}drift {shares[-1]:.2%}, sigma {points[-1].sigma_m:.1f} m", flush=True)
    _, chi2, speeds_m_s = np.array(rows).T
    print(f"drift: median {np.median(shares):.2%}, worst {max(shares):.2%}; inside {np.mean(chi2 < CHI2_95):.0%}")
    print("velocity off by {:.2f} m/s in the median, {:.2f} at 95%".format(*np.percentile(speeds_m_s, [50, 95])))


def wrong(data, first=0, last=100):
    """Each map is of the next place in the same collection, and so of the same kind of ground."""
    counts, paths = Counter(), places(data)
    for number in range(int(first), int(last)):
        path = paths[number % len(paths)]
        alike = [each for each in paths if each != path and each.name[:4] == path.name[:4]]
        flight = replace(KINDS["oblique"], climb_s=0) if number % 3 == 0 else USUAL
        flight = replace(flight, frames=30, fps=1, seed=number)
        tracker, shots = begin(path, flight, alike[number // len(paths) % len(alike)])
        points = [tracker.update(shot.time_s, shot.visible, None, shot.telemetry) for shot in shots]
        counts.update({"flights": 1, "frames": len(points), "fixed": sum(point.state == "fixed" for point in points)})
        counts["unconfirmed"] += sum(point.reason == "unconfirmed" for point in points)
        print(number, path.stem, dict(counts), flush=True)


def memory(data, frames=20_000):
    """Lap after lap, with small frames, so that it ends soon."""
    flight = Flight(700, speed_m_s=10, span_px=170, side_px=160)
    tracker, shots = begin(data / "two-date/sztaki2_1.jpg", flight)
    rng, states = np.random.default_rng(0), Counter()
    for index in range(1, int(frames) + 1):
        shot = shots[index % len(shots)]
        states[tracker.update(index / 5, exposed(shot.visible, rng), None, shot.telemetry).state] += 1
        if index % 2000 == 0:
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(index, dict(states), f"{megabytes:.0f} MB at the peak", flush=True)


if __name__ == "__main__":
    {"routes": routes, "drift": drift, "wrong": wrong, "memory": memory}[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
