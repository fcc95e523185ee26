"""A flight's rows as the page's script takes them, thinned so that the page's size does not grow with the flight."""

from typing import Any

import numpy as np

from navmatch.core.types import Array
from navmatch.flight.history import STATES
from navmatch.maps.plane import Plane
from navmatch.metrics.track import CHI2_95, misses_en_m

MAX_SAMPLES = 6000


def samples(rows: Array, true_lon_lat: Array, causes: Array, plane: Plane) -> dict[str, Any]:
    """Columns of equal length. Each sample stands for a group of frames, of which it is the worst."""
    errors_m = np.hypot(*misses_en_m(rows["lon_lat"], true_lon_lat).T)
    groups = np.array_split(np.arange(len(rows)), min(len(rows), MAX_SAMPLES))
    starts = np.array([group[0] for group in groups])
    # A thinned chart must not hide a peak; with no truth, it must not hide a frame that had no fix.
    badness = np.where(np.isfinite(errors_m), len(STATES) + errors_m, rows["state"])
    chosen = np.array([group[badness[group].argmax()] for group in groups])
    shown = rows[chosen]
    cov = shown["cov_en_m2"].astype(float)
    mean_m2 = (cov[:, 0, 0] + cov[:, 1, 1]) / 2
    spread_m2 = np.hypot((cov[:, 0, 0] - cov[:, 1, 1]) / 2, cov[:, 0, 1])
    return {
        "start": starts.tolist(),
        "start_s": _listed(rows["time_s"][starts], 3),
        "counts": [
            np.add.reduceat((rows["state"] == state).astype(int), starts).tolist() for state in range(len(STATES))
        ],
        "time_s": _listed(shown["time_s"], 3),
        "state": shown["state"].tolist(),
        "cause": causes[chosen].tolist(),
        "lon_lat": _listed(shown["lon_lat"], 6),
        "track": _listed(plane.points_m(shown["lon_lat"]), 2),
        "truth": _listed(plane.points_m(true_lon_lat[chosen]), 2),
        "receiver": _listed(plane.points_m(shown["gnss_lon_lat"]), 2),
        "error_m": _listed(errors_m[chosen], 2),
        "sigma_m": _listed(np.sqrt(mean_m2), 2),
        "major_m": _listed(np.sqrt(CHI2_95 * (mean_m2 + spread_m2)), 2),
        "minor_m": _listed(np.sqrt(CHI2_95 * np.maximum(mean_m2 - spread_m2, 0)), 2),
        # The plane's y runs south, which turns the ellipse the other way.
        "turn_deg": _listed(np.degrees(np.arctan2(-2 * cov[:, 0, 1], cov[:, 0, 0] - cov[:, 1, 1]) / 2), 0),
        "height_m": _listed(shown["height_m"], 1),
        "gnss": np.maximum.reduceat(rows["gnss"], starts).tolist(),
        "gnss_miss_m": _listed(np.fmax.reduceat(rows["gnss_miss_m"], starts), 1),
    }


def _listed(values: Array, decimals: int) -> list[Any]:
    """JSON has no NaN, so a value or a pair that is not finite becomes None."""
    known = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    rounded = values.astype(float).round(decimals).tolist()
    return [value if is_known else None for value, is_known in zip(rounded, np.atleast_1d(known), strict=True)]
