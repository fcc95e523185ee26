"""Simulated flights over the later image of each two-date pair, against a map of the earlier one.

python benchmarks/flights.py DATA [SEED]     # 2,400 frames, with cloud, water, blackouts, jumps and false frames
python benchmarks/flights.py DATA memory     # 20,000 frames
"""

import resource
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from common import write

import navmatch
from navmatch.core.geometry import apply
from navmatch.imagery.pixels import grey, local_contrast
from navmatch.simulation.flight import Flight, fly, miss_m

FALSE_FRAME, WRONG_PX, CLEAR = 20, 45, 0.9  # the trials call a camera wrong at 45 map pixels
RECOVERY_FRAMES = 10
UNCHANGED = 0.4  # the least likeness of land that counts as unchanged


def start(path, flight, folder):
    reference = navmatch.open_map(write(Path(folder) / f"{path.stem}.tif", navmatch.read_image(path)))
    shots = list(
        fly(
            navmatch.read_image(path.with_name(path.name.replace("_1.", "_2."))),
            reference.sheets[0].georeference,
            flight,
        )
    )
    prior = navmatch.Prior(lon=shots[0].lon_lat[0], lat=shots[0].lon_lat[1], radius_m=50)
    return navmatch.Tracker(navmatch.Locator(reference, camera=flight.camera, map_error_m=1), prior), shots


def likeness(path):
    """How alike the two dates are around each pixel: a correlation of their local contrast, over a frame's width."""
    pair = (grey(navmatch.read_image(each)) for each in (path, path.with_name(path.name.replace("_1.", "_2."))))
    first, second = (local_contrast(cv2.GaussianBlur(image, (0, 0), 2)) for image in pair)
    both, ours, theirs = (cv2.blur(product, (260, 260)) for product in (first * second, first**2, second**2))
    return both / np.sqrt(ours * theirs)


def routes(data, seed=0):
    counts, times, recoveries, misses = Counter(), [], {"start": [], "blackout": [], "jump": []}, []
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(sorted((data / "two-date").glob("*_1.jpg"))):
            flight = Flight(140, speed_m_s=15, seed=100 * int(seed) + number, jumps=[70])
            if number % 3 == 1:
                flight = replace(flight, frames=200, blackouts=[range(50, 150)], jumps=[])
            if number % 3 == 2:
                flight = replace(flight, cloud_cover=0.15, lakes=1, jumps=[])
            tracker, shots = start(path, flight, folder)
            fixed = []
            for index, shot in enumerate(shots):
                seen = shots[-1] if index == FALSE_FRAME else shot
                point = tracker.update(shot.time_s, seen.visible, None, seen.telemetry)
                fixed.append(point.state == "fixed")
                if fixed[-1]:
                    misses.append(miss_m(point, shot.lon_lat) / 0.5)
                    times.append(point.time_ms)
                counts["worst ms"] = max(counts["worst ms"], round(point.time_ms))
                counts["false frames reported"] += index == FALSE_FRAME and fixed[-1] and misses[-1] > WRONG_PX
            events = [("jump", at) for at in flight.jumps] + [("blackout", each.stop) for each in flight.blackouts]
            confirming = set()
            for kind, at in [("start", 0), *events]:
                recoveries[kind].append([*fixed[at:], True].index(True))
                confirming |= set(range(at, at + min(recoveries[kind][-1], RECOVERY_FRAMES)))
            clear = [
                each for index, each in enumerate(fixed) if shots[index].clear_share > CLEAR and index != FALSE_FRAME
            ]
            alike = likeness(path)
            middles = [apply(shot.image_from_frame, np.full(2, 255.5)).astype(int) for shot in shots]
            unchanged = {
                index: fixed[index]
                for index, (x, y) in enumerate(middles)
                if shots[index].clear_share > CLEAR and index != FALSE_FRAME and alike[y, x] >= UNCHANGED
            }
            counts["unchanged, while recovering"] += len(confirming & unchanged.keys())
            unchanged = list(unchanged.values())
            counts.update({"unchanged": len(unchanged), "unchanged and fixed": sum(unchanged)})
            counts.update({"frames": len(shots), "clear": len(clear), "clear and fixed": sum(clear)})
            print(
                f"{path.stem:16}{sum(clear)} of {len(clear)} clear frames fixed,"
                f" {sum(unchanged)} of {len(unchanged)} unchanged",
                flush=True,
            )
    print(dict(counts), f"wrong {np.greater(misses, WRONG_PX).sum()}")
    print("error in map pixels, median and worst:", np.percentile(misses, [50, 100]).round(1))
    print("frames to recover:", recoveries, f"; median while fixed {np.median(times):.1f} ms")


def memory(data, frames=20_000):
    """Back and forth over one stretch, with small frames, so that it ends soon."""
    with tempfile.TemporaryDirectory() as folder:
        tracker, shots = start(
            data / "two-date/sztaki2_1.jpg", Flight(300, speed_m_s=4, span_px=170, side_px=200), folder
        )
        for index, shot in enumerate(islice(cycle(shots + shots[-2:0:-1]), int(frames)), 1):
            point = tracker.update(index / 5, shot.visible, None, shot.telemetry)
            if index % 1000 == 0:
                print(
                    index,
                    point.state,
                    f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB at the peak",
                    flush=True,
                )


if __name__ == "__main__":
    memory(Path(sys.argv[1]), *sys.argv[3:]) if sys.argv[2:3] == ["memory"] else routes(
        Path(sys.argv[1]), *sys.argv[2:]
    )
