"""How near a track came to the truth, and whether its stated errors held."""

from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.geo import WGS84
from navmatch.core.types import Array

CHI2_95 = 5.991  # the squared Mahalanobis distance that holds 95% of a two-dimensional normal error


@dataclass(frozen=True)
class TrackScore:
    """Errors are of the frames that have both a position and a truth, and None where there is no such frame."""

    frames: int
    placed_share: float  # of the frames: fixed or coasting
    fixed_share: float
    longest_gap_s: float  # with no position at all
    longest_unfixed_s: float  # with no fix on the map
    compared: int = 0
    median_m: float | None = None
    p95_m: float | None = None
    worst_m: float | None = None
    inside_share: float | None = None  # whose truth lies inside the 95% ellipse
    median_sigma_m: float | None = None


def misses_en_m(lon_lat: Array, true_lon_lat: Array) -> Array:
    """From each truth to its position, east and north; NaN where either is."""
    azimuth_deg, _, distance_m = WGS84.inv(*true_lon_lat.T.tolist(), *lon_lat.T.tolist())
    azimuth = np.radians(azimuth_deg)
    return np.column_stack([np.sin(azimuth), np.cos(azimuth)]) * np.array(distance_m)[:, None]


def mahalanobis_squared(misses_m: Array, cov_en_m2: Array) -> Array:
    east, north = misses_m.T
    (east_m2, shared_m2), (_, north_m2) = np.moveaxis(cov_en_m2.astype(float), 0, -1)
    weighed = north_m2 * east**2 - 2 * shared_m2 * east * north + east_m2 * north**2
    return np.asarray(weighed / np.maximum(east_m2 * north_m2 - shared_m2**2, 1e-12))


def sigmas_m(cov_en_m2: Array) -> Array:
    return np.asarray(np.sqrt((cov_en_m2[:, 0, 0] + cov_en_m2[:, 1, 1]) / 2))


def runs(flags: Array) -> Array:
    """N x 2: the first index of each run of True, and the one after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def durations_s(times_s: Array, spans: Array) -> Array:
    """A run lasts until the next frame; the flight's last frame lasts as long as a usual one."""
    usual_s = np.median(np.diff(times_s)) if len(times_s) > 1 else 0.0
    edges_s = np.append(times_s, times_s[-1] + usual_s)
    return np.asarray(edges_s[spans[:, 1]] - edges_s[spans[:, 0]])


def score_track(times_s: Array, fixed: Array, lon_lat: Array, cov_en_m2: Array, true_lon_lat: Array) -> TrackScore:
    """Of at least one frame. A position that is absent is NaN."""
    placed = np.isfinite(lon_lat[:, 0])
    score = TrackScore(
        frames=len(times_s),
        placed_share=float(placed.mean()),
        fixed_share=float(fixed.mean()),
        longest_gap_s=float(durations_s(times_s, runs(~placed)).max(initial=0)),
        longest_unfixed_s=float(durations_s(times_s, runs(~fixed)).max(initial=0)),
    )
    compared = placed & np.isfinite(true_lon_lat).all(axis=1)
    if not compared.any():
        return score
    misses_m = misses_en_m(lon_lat[compared], true_lon_lat[compared])
    errors_m = np.hypot(*misses_m.T)
    return replace(
        score,
        compared=len(errors_m),
        median_m=float(np.median(errors_m)),
        p95_m=float(np.percentile(errors_m, 95)),
        worst_m=float(errors_m.max()),
        inside_share=float(np.mean(mahalanobis_squared(misses_m, cov_en_m2[compared]) <= CHI2_95)),
        median_sigma_m=float(np.median(sigmas_m(cov_en_m2[compared]))),
    )
