"""The flight of `navmatch demo --flight`."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from navmatch.core.priors import Prior
from navmatch.io.images import write_image
from navmatch.io.output import make_folder, write_text
from navmatch.io.records import write_records
from navmatch.locate.locator import Locator
from navmatch.maps import open_map
from navmatch.plots.figures import plot_track
from navmatch.simulation.flight import Flight, Snapshot, fly, miss_m
from navmatch.simulation.relief import Relief
from navmatch.simulation.scene import make_scene, write_scene
from navmatch.tracking.tracker import Tracker

SIZE, SCENE_SEED = (1400, 1100), 5
FLIGHT = Flight(120, fps=2, speed_m_s=14, span_px=220, side_px=320, sway_deg=3, cloud_cover=0.1, seed=4)
RELIEF = Relief(hills_m=6)
TELEMETRY = ("heading_deg", "roll_deg", "pitch_deg", "height_m")


def demo_flight(folder: Path) -> dict[str, Any]:
    """Writes the map, the flight as a pilot would have it, and a picture of its track."""
    write_scene(folder / "flight.tif", RELIEF.built(make_scene(SIZE, SCENE_SEED)[..., :3])[0])
    later, heights_m = RELIEF.built(make_scene(SIZE, SCENE_SEED, date=1)[..., :3])
    with open_map(folder / "flight.tif") as reference:
        georeference = reference.sheets[0].georeference
        assert georeference
        shots = list(fly(later, georeference, FLIGHT, heights_m))
        start = Prior(lon=shots[0].lon_lat[0], lat=shots[0].lon_lat[1], radius_m=100)
        tracker = Tracker(Locator(reference, camera=FLIGHT.camera, map_error_m=1), start)
        points = [tracker.update(shot.time_s, shot.visible, None, shot.telemetry) for shot in shots]
        lon_lat = np.array([(point.lon, point.lat) for point in points], float)
        fixed = [point.state == "fixed" for point in points]
        plot_track(folder / "flight.png", reference, lon_lat, fixed, np.array([shot.lon_lat for shot in shots]))
    _record(folder, shots)
    flown = zip(points, shots, strict=True)
    misses_m = [miss_m(point, shot.lon_lat) for point, shot in flown if point.state == "fixed"] or [math.nan]
    return {
        "frames": len(points),
        **dict.fromkeys(("fixed", "coasting", "lost"), 0) | Counter(point.state for point in points),
        "median_error_m": np.median(misses_m),
        "worst_error_m": max(misses_m),
        "median_ms": np.median([point.time_ms for point in points]),
    }


def _record(folder: Path, shots: Sequence[Snapshot]) -> None:
    make_folder(folder / "frames")
    for earlier in (folder / "frames").glob("[0-9][0-9].jpg"):  # a shorter flight that an earlier demo left
        earlier.unlink()
    for number, shot in enumerate(shots):
        write_image(folder / f"frames/{number:03}.jpg", shot.visible)
    rows = (
        {"time": shot.time_s, "lon": shot.lon_lat[0], "lat": shot.lon_lat[1]}
        | {name: round(getattr(shot.telemetry, name), 2) for name in TELEMETRY}
        for shot in shots
    )
    write_records(folder / "flight.csv", rows)
    sizes = {"image_width": FLIGHT.side_px, "image_height": FLIGHT.side_px}
    lens = {"camera_matrix": FLIGHT.camera.matrix.tolist(), "distortion_coefficients": [0] * 5}
    write_text(folder / "camera.json", json.dumps(sizes | lens) + "\n")
