"""Real radar frames on optical maps, from the places that training holds out: `sentinel1.py TRAINING_FOLDER`.

Each frame is 256 px, covers 140 to 165 px of its map, and lies at any heading. Its priors are off by up to 8 degrees
and 8% of scale, and the whole map is searched. Each frame is also tried on another place's map, where any fix is wrong.

A fix is right within 5 map pixels and 3 degrees of where the pair's own alignment puts it, and wrong past three times
that. Radar that was not corrected for terrain is itself 5 to 10 pixels off on high ground, so a loose fix, between the
two, can be as good as a right one.
"""

import argparse
import json
import math
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import rasterio
from common import GEOD, lon_lat, write

import navmatch
from navmatch.core.geometry import angle_between, shift, similarity
from navmatch.io.places import load_places, split

GSD_M = 10
FRAME_PX = 256
CRS = "+proj=tmerc +lat_0=34 +lon_0=-118 +datum=WGS84"  # made up, as the pairs have none; its north is true north
TOLERANCE_M, TOLERANCE_DEG = 5 * GSD_M, 3


def shoot(radar, rng):
    """A frame, its priors, and its true centre and heading."""
    footprint_px = rng.uniform(140, 165)
    margin_px = footprint_px / math.sqrt(2)
    centre_px = rng.uniform(margin_px, np.array(radar.shape[::-1]) - margin_px)
    heading_deg = rng.uniform(0, 360)
    scale = footprint_px / FRAME_PX
    middle = (FRAME_PX - 1) / 2
    map_from_frame = shift(*centre_px) @ similarity(heading_deg, scale) @ shift(-middle, -middle)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    frame = cv2.warpAffine(radar, map_from_frame[:2], (FRAME_PX, FRAME_PX), flags=flags)
    prior = navmatch.Prior(
        heading_deg=(heading_deg + rng.uniform(-8, 8)) % 360, gsd_m=GSD_M * scale * math.exp(rng.uniform(-0.08, 0.08))
    )
    return frame, prior, centre_px, heading_deg


def verdict(result, true_lon_lat, heading_deg):
    if not result:
        return "refused"
    error_m = GEOD.inv(*true_lon_lat, result.lon, result.lat)[2]
    miss = max(error_m / TOLERANCE_M, angle_between(result.heading_deg, heading_deg) / TOLERANCE_DEG)
    if miss <= 1:
        return "right"
    return "loose" if miss <= 3 else "wrong"


def score(place, own_map, other_map, frames, features, rng):
    counts = Counter(dict.fromkeys(("right", "loose", "wrong", "refused", "wrong_elsewhere"), 0))
    with navmatch.open_map(own_map) as own, navmatch.open_map(other_map) as other, rasterio.open(own_map) as dataset:
        here, elsewhere = (navmatch.Locator(reference, threads=1, **features) for reference in (own, other))
        for _ in range(frames):
            frame, prior, centre_px, heading_deg = shoot(place.radar, rng)
            counts[verdict(here.locate(frame, prior=prior), lon_lat(dataset, *centre_px), heading_deg)] += 1
            if elsewhere.locate(frame, prior=prior):
                counts["wrong_elsewhere"] += 1
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what `navmatch train` was given, or the radar folder in it")
    parser.add_argument("--features", type=Path, help="a calibrated dense model, in place of the shipped one")
    parser.add_argument("--frames", type=int, default=10, help="for each place")
    parser.add_argument("--seed", type=int, default=0, help="of the frames; the places are those of training's seed 0")
    args = parser.parse_args()
    features = {"features": args.features} if args.features else {}
    places = [place for place in split(load_places(args.folder))[1] if place.radar is not None]
    if len(places) < 2:
        parser.error(f"{args.folder}: holds out fewer than two places with radar")
    rng = np.random.default_rng(args.seed)
    total = Counter()
    started_s = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        transform = rasterio.transform.from_origin(0, 0, GSD_M, GSD_M)
        maps = [write(Path(folder, f"{i}.tif"), p.dates[0][..., :3], CRS, transform) for i, p in enumerate(places)]
        for index, place in enumerate(places):
            counts = score(place, maps[index], maps[(index + 1) % len(maps)], args.frames, features, rng)
            print(json.dumps({"place": place.name, **counts}), flush=True)
            total.update(counts)
    print(json.dumps({"place": "all", **total, "cpu_s": round(time.process_time() - started_s, 1)}))


if __name__ == "__main__":
    main()
