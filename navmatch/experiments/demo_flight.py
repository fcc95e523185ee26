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
from navmatch.simulation.scene import make_scene, write_scene
from navmatch.tracking.tracker import Tracker

SIZE, FLIGHT = (1400, 1100), Flight(320, speed_m_s=20, side_px=384, cloud_cover=0.12, lakes=1, seed=4)
RECORDED_FRAMES = 30
TELEMETRY = ("heading_deg", "roll_deg", "pitch_deg", "height_m")


def demo_flight(folder: Path) -> dict[str, Any]:
    """Writes the map, a picture of the track, and the flight's first frames as `navmatch track` takes them."""
    write_scene(folder / "flight.tif", make_scene(SIZE, 5)[..., :3])
    with open_map(folder / "flight.tif") as reference:
        georeference, tracker, flown, recorded = reference.sheets[0].georeference, None, [], list[Snapshot]()
        assert georeference
        for shot in fly(make_scene(SIZE, 5, date=1), georeference, FLIGHT):
            start = Prior(lon=shot.lon_lat[0], lat=shot.lon_lat[1], radius_m=100)
            tracker = tracker or Tracker(Locator(reference, camera=FLIGHT.camera, map_error_m=1), start)
            flown.append((tracker.update(shot.time_s, shot.visible, shot.infrared, shot.telemetry), shot.lon_lat))
            recorded += [shot] * (len(recorded) < RECORDED_FRAMES)
        lon_lat = np.array([(point.lon, point.lat) for point, _ in flown], float)
        fixed, truth = [bool(point.fix) for point, _ in flown], np.array([true for _, true in flown])
        plot_track(folder / "flight.png", reference, lon_lat, fixed, truth)
    _record(folder, recorded)
    misses_m = [miss_m(point, true) for point, true in flown if point.fix] or [math.nan]
    return {
        "frames": len(flown),
        **dict.fromkeys(("fixed", "coasting", "lost"), 0) | Counter(point.state for point, _ in flown),
        "median_error_m": np.median(misses_m),
        "worst_error_m": max(misses_m),
        "median_ms": np.median([point.time_ms for point, _ in flown]),
    }


def _record(folder: Path, shots: Sequence[Snapshot]) -> None:
    make_folder(folder / "frames")
    for number, shot in enumerate(shots):
        write_image(folder / f"frames/{number:02}.jpg", shot.visible)
    rows = (
        {"time": shot.time_s, "lon": shot.lon_lat[0], "lat": shot.lon_lat[1]}
        | {name: round(getattr(shot.telemetry, name), 2) for name in TELEMETRY}
        for shot in shots
    )
    write_records(folder / "flight.csv", rows)
    sizes = {"image_width": FLIGHT.side_px, "image_height": FLIGHT.side_px}
    lens = {"camera_matrix": FLIGHT.camera.matrix.tolist(), "distortion_coefficients": [0] * 5}
    write_text(folder / "camera.json", json.dumps(sizes | lens) + "\n")
