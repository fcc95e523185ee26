"""The forecast of `map info` beside what real frames do: `python benchmarks/forecast.py DATA`.

DATA holds flights/campus-high, flights/campus-low and flights/campus.tif, and naip/CITY_YEAR_SITE.tif. The forecast's
settings were chosen on the two flights and the first 16 NAIP sites. The last 30 sites are measured here.
"""

import csv
import sys
from pathlib import Path

import cv2
import numpy as np

import navmatch
from navmatch.core.geo import offsets_m
from navmatch.locate.footprint import Footprint
from navmatch.locate.forecast import USUAL_RELIEF_M, Forecast, spread_places
from navmatch.locate.survey import plan_surveys

FRAMES = 30


def forecast_share(reference, camera, height_m, pitch_deg, relief_m, places=FRAMES):
    footprint = Footprint.of(camera, navmatch.Prior(pitch_deg=pitch_deg, roll_deg=0))
    surveys = plan_surveys(reference, height_m * footprint.span)
    for survey in surveys:
        list(survey.grade_cells())
    forecast = Forecast(navmatch.Locator(reference, threads=1), footprint, height_m)
    return np.mean(list(forecast.trials(spread_places(surveys)[:places], relief_m)))


def flight(folder, reference, height_m):
    """Single frames near that height, each searched for near its GPS position, at the heading of its course."""
    camera = navmatch.read_camera(folder / "camera.yaml")
    logged = list(csv.DictReader((folder / "telemetry.csv").read_text().splitlines()))
    truths = list(csv.DictReader((folder / "truth.csv").read_text().splitlines()))
    lon_lat = np.array([(float(truth["lon"]), float(truth["lat"])) for truth in truths])
    velocities = np.gradient(offsets_m(lon_lat[0], lon_lat), axis=0)
    heights_m = np.array([float(row["above_takeoff"]) for row in logged])
    usable = np.flatnonzero((np.abs(heights_m / height_m - 1) < 0.1) & (np.hypot(*velocities.T) > 2))
    locator = navmatch.Locator(reference, camera=camera, threads=1)
    paths = sorted((folder / "frames").iterdir())
    found = []
    for index in usable[np.linspace(0, len(usable) - 1, FRAMES).astype(int)]:
        prior = navmatch.Prior(
            lon=lon_lat[index, 0],
            lat=lon_lat[index, 1],
            radius_m=height_m / 2,
            heading_deg=np.degrees(np.arctan2(*velocities[index])),
            heading_error_deg=20,
            above_takeoff_m=heights_m[index],
            pitch_deg=45,
            roll_deg=0,
        )
        found.append(bool(locator.locate(navmatch.read_image(paths[index]), prior=prior, brief=True)))
    return forecast_share(reference, camera, height_m, 45, USUAL_RELIEF_M), np.mean(found)


def other_year(folder, span_px):
    """Frames cut from each site's latest year, against its earliest. Both look straight down, so nothing leans."""
    sites = {}
    for path in sorted(folder.glob("*.tif")):
        city, _, site = path.stem.rsplit("_", 2)
        sites.setdefault((city, site), []).append(path)
    camera = navmatch.Camera.from_focal((400, 400), 400)
    rng = np.random.default_rng(0)
    forecasts, found = [], []
    for paths in [paths for paths in sites.values() if len(paths) > 1][-FRAMES:]:
        with navmatch.open_map(paths[0]) as reference:
            gsd_m = reference.planes[0].gsd_m
            forecasts.append(forecast_share(reference, camera, span_px * gsd_m, 0, 0, places=1))
            left, top = rng.integers(0, 256 - span_px, 2)
            frame = cv2.resize(navmatch.read_image(paths[-1])[top:, left:, :3][:span_px, :span_px], camera.size)
            prior = navmatch.Prior(heading_deg=0, gsd_m=gsd_m * span_px / 400)
            found.append(bool(navmatch.Locator(reference, threads=1).locate(frame, prior=prior, brief=True)))
    return np.mean(forecasts), np.mean(found)


def main(data):
    print(f"{'':34}forecast  real")
    with navmatch.open_map(data / "flights/campus.tif") as reference:
        for name, height_m in (("campus-high", 120), ("campus-low", 50)):
            print("{:34}{:8.0%}{:6.0%}".format(name, *flight(data / "flights" / name, reference, height_m)), flush=True)
    for span_px in (64, 96, 160):
        name = f"NAIP years apart, {span_px} px a frame"
        print("{:34}{:8.0%}{:6.0%}".format(name, *other_year(data / "naip", span_px)), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
