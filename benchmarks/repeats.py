"""Wrong fixes on generated ground that repeats: `python benchmarks/repeats.py [--frames N] [--seed N]`.

Frames are spread evenly over the kinds of ground, the methods and the priors. It exits 1 if any fix is wrong.
"""

import argparse
import itertools
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import rasterio
from common import GEOD, lon_lat

import navmatch
from navmatch.simulation.repeats import KINDS, make_repeating
from navmatch.simulation.scene import GSD_M, write_scene
from navmatch.simulation.shots import exposed, nadir_view, shoot

METHODS = "auto", "dense", "sift"
PRIORS = "none", "heading and scale", "position too"
MAP_PX = 416
FRAME_PX = 200, 160
WRONG_M = 5 * GSD_M  # less than the closest repeats lie apart


def frame_and_prior(ground, dataset, priors, rng):
    """A frame, what the aircraft's instruments would say of it, and its true longitude and latitude."""
    scale = rng.uniform(0.6, 1.1)
    reach_px = scale * np.hypot(*FRAME_PX) / 2
    centre_px = rng.uniform(reach_px, MAP_PX - reach_px, 2)
    heading_deg = rng.uniform(0, 360)
    pixels = shoot(ground, nadir_view(centre_px, heading_deg, scale, FRAME_PX), FRAME_PX)
    frame = exposed(pixels, rng, noise=rng.uniform(1, 6), blur_px=rng.uniform(0.3, 1.2), haze=rng.uniform(0, 0.5))
    truth = lon_lat(dataset, *centre_px)
    values = {}
    if priors != "none":
        values["heading_deg"] = (heading_deg + rng.uniform(-8, 8)) % 360
        values["gsd_m"] = scale * GSD_M * rng.uniform(0.93, 1.07)
    if priors == "position too":
        values["radius_m"] = np.exp(rng.uniform(np.log(5), np.log(60)))
        values["lon"], values["lat"], _ = GEOD.fwd(*truth, rng.uniform(0, 360), rng.random() * values["radius_m"])
    return frame, navmatch.Prior(**values), truth


def trials(seed, folder):
    """Without end: a name for each trial, its map, its method, and what `frame_and_prior` gives."""
    for number in itertools.count():
        rng = np.random.default_rng([seed, number])
        kind = list(KINDS)[number % len(KINDS)]
        options = {"variation": rng.choice([0.1, 0.4, 1.0, 1.0]), "margin_px": rng.choice([0, 0, 70])}
        land = int(rng.integers(2**31))
        mapped, ground = (make_repeating(kind, (MAP_PX,) * 2, land, date, **options)[..., :3] for date in (0, 1))
        write_scene(path := folder / f"{number}.tif", mapped)
        with navmatch.open_map(path) as reference, rasterio.open(path) as dataset:
            for method, priors in itertools.product(METHODS, PRIORS):
                yield (number, kind, method, priors), reference, method, *frame_and_prior(ground, dataset, priors, rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--features", help="a dense model other than the shipped one")
    arguments = parser.parse_args()
    counts = {pair: Counter() for pair in itertools.product(METHODS, PRIORS)}
    with tempfile.TemporaryDirectory() as folder:
        chosen = itertools.islice(trials(arguments.seed, Path(folder)), arguments.frames)
        for name, reference, method, frame, prior, truth in chosen:
            locator = navmatch.Locator(reference, method, threads=1, features=arguments.features)
            result = locator.locate(frame, prior=prior)
            if not result:
                counts[name[2:]][str(result.reason)] += 1
                continue
            miss_m = GEOD.inv(result.lon, result.lat, *truth)[2]
            counts[name[2:]]["wrong" if miss_m > WRONG_M else "right"] += 1
            if miss_m > WRONG_M:
                print(
                    f"wrong by {miss_m:.1f} m, by {result.method}, margin {result.margin_nats:.1f}: {name}", flush=True
                )
    for (method, priors), count in counts.items():
        print(f"{method:6} {priors:18} {dict(sorted(count.items()))}")
    wrong = sum(count["wrong"] for count in counts.values())
    print(f"{wrong} wrong in {arguments.frames} frames")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
