"""How often `match`'s ellipse holds the aircraft on single frames of a real flight: `stills.py FLIGHT MAP`.

FLIGHT holds `frames/`, `camera.yaml`, and `telemetry.csv` and `truth.csv` with a row for each frame. Each search is
told the gimbal's angles, the height above take-off and the position to within 100 m, and no heading.
"""

import argparse
from pathlib import Path

import numpy as np

import navmatch
from navmatch.core.geo import moved, offsets_m
from navmatch.core.priors import merge_priors
from navmatch.io.images import images_in
from navmatch.io.telemetry import read_telemetry

CHI2_95 = 5.991


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flight", type=Path)
    parser.add_argument("map", type=Path)
    parser.add_argument("--first", type=int, default=30)
    parser.add_argument("--every", type=int, default=4)
    arguments = parser.parse_args()
    telemetry = read_telemetry(arguments.flight / "telemetry.csv")
    truth = read_telemetry(arguments.flight / "truth.csv")
    frames = list(zip(images_in(arguments.flight / "frames"), telemetry.times_s, strict=True))
    frames = frames[arguments.first :: arguments.every]
    rng = np.random.default_rng(0)
    rows = []
    with navmatch.open_map(arguments.map) as reference:
        locator = navmatch.Locator(reference, camera=navmatch.read_camera(arguments.flight / "camera.yaml"), threads=1)
        for path, time_s in frames:
            lon_lat = truth.lon_lat_at(np.array([time_s]))[0]
            lon, lat = moved(lon_lat, rng.uniform(-40, 40, 2))
            prior = merge_priors(navmatch.Prior(lat=lat, lon=lon, radius_m=100), telemetry.prior_at(time_s))
            fix = locator.locate(navmatch.read_image(path), prior=prior, brief=True)
            if fix and fix.camera:
                miss_m = offsets_m(lon_lat, np.array([fix.camera.lon, fix.camera.lat]))
                is_inside = miss_m @ np.linalg.solve(fix.camera.cov_en_m2, miss_m) < CHI2_95
                rows.append((np.hypot(*miss_m), fix.camera.sigma_m, is_inside))
    print(f"{len(rows)} of {len(frames)} frames fixed")
    if rows:
        errors_m, sigmas_m, inside = np.array(rows).T
        print(f"error: {np.median(errors_m):.1f} m in the median, {errors_m.max():.1f} m at worst")
        print(f"sigma: {np.median(sigmas_m):.1f} m in the median; {inside.sum():.0f} truths inside the 95% ellipse")


if __name__ == "__main__":
    main()
