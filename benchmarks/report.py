"""The report of an hour at 30 frames a second: `python benchmarks/report.py [FOLDER] [MINUTES]`.

The track is made up, with cloud, a spoofed receiver and frames of noise, which compress worst. The page is left in
FOLDER.
"""

import math
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import navmatch
from navmatch.core.geo import moved
from navmatch.flight import session as sessions
from navmatch.simulation.scene import make_scene, write_scene

FPS = 30
GPS_S = 600
SIZE = 1280, 720


class MadeUp:
    """Stands in for the tracker and for the telemetry."""

    learnt = None

    def __init__(self, middle_lon_lat):
        self.middle_lon_lat = middle_lon_lat
        self.rng = np.random.default_rng(0)

    def place(self, time_s, off_m=(0, 0)):
        along_m = 330 * math.sin(time_s / 41) + off_m[0], 260 * math.sin(time_s / 67) + off_m[1]
        return moved(self.middle_lon_lat, np.array(along_m)).tolist()

    def prior_at(self, time_s):
        return navmatch.Prior(pitch_deg=0, roll_deg=0)

    def gnss_at(self, time_s):
        lon, lat = self.place(time_s, (0, time_s - 400 if 400 < time_s < 470 else 0))
        return navmatch.Gnss(lat, lon)

    def update(self, time_s, *_, **__):
        cloud_s = time_s % 97 - 97 + time_s % 1000 / 25
        if cloud_s > 30:
            return navmatch.TrackPoint(time_s=time_s, state="lost", reason="no_texture")
        sigma_m = 4 + max(0, cloud_s)
        lon, lat = self.place(time_s, sigma_m * np.sin([time_s / 7, time_s / 11]) + self.rng.normal(0, 0.2, 2))
        reason = "no_texture" if cloud_s > 0 else "not_on_map" if self.rng.random() < 0.03 else None
        gnss = {}
        if time_s < GPS_S:
            spoofed = 420 < time_s < 470
            gnss = {"gnss": "rejected" if spoofed else "used", "gnss_miss_m": time_s - 400 if spoofed else 3}
        return navmatch.TrackPoint(
            time_s=time_s,
            state="coasting" if reason else "fixed",
            reason=reason,
            lat=lat,
            lon=lon,
            cov_en_m2=((sigma_m**2, 4), (4, sigma_m**2)),
            height_m=120,
            camera_heading_deg=time_s % 360,
            **gnss,
        )

    def close(self):
        pass


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(folder, minutes):
    write_scene(folder / "map.tif", make_scene((2000, 1600), 5)[..., :3])
    noise = (
        np.random.default_rng(0).integers(0, 255, (SIZE[1] // 3, SIZE[0] // 3, 3), np.uint8).repeat(3, 0).repeat(3, 1)
    )
    frames = round(minutes * 60 * FPS)
    with navmatch.open_map(folder / "map.tif") as reference:
        made_up = MadeUp(reference.planes[0].middle_lon_lat)
        sessions.Tracker = lambda *_, **__: made_up
        locator = navmatch.Locator(reference, camera=navmatch.Camera.from_hfov(SIZE, 70))
        with navmatch.Session(locator, telemetry=made_up, gps_until_s=GPS_S) as session:
            review = navmatch.Review(session)
            started_s = time.process_time()
            for index in range(frames):
                session.update(index / FPS, noise)
                if index == frames // 10:
                    early_mb = peak_mb()
        print(f"{frames} frames, {1000 * (time.process_time() - started_s) / frames:.2f} ms of CPU each")
        print(f"peak memory {early_mb:.0f} MB after a tenth of them, and {peak_mb():.0f} MB after all")
        started_s = time.process_time()
        navmatch.write_report(folder / "report.html", review)
    megabytes = (folder / "report.html").stat().st_size / 1e6
    print(f"a report of {megabytes:.1f} MB in {time.process_time() - started_s:.1f} s of CPU; peak {peak_mb():.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch), float(sys.argv[2]) if sys.argv[2:] else 60)
