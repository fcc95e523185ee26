"""The aircraft's position and attitude, from rays and the ground points that they meet.

Over flat ground, a tilt looks almost like a move, so the attitude prior is weighed in as a measurement.
"""

from dataclasses import dataclass

import numpy as np

from navmatch.core.camera import rotation
from navmatch.core.types import Array

STEPS = 12
INDEPENDENT_POINTS = 18  # neighbours err together, so more than this many add nothing
UNKNOWN_TILT_DEG = 12.0
CONTRADICTED_CHI2 = 14.0  # one in a thousand, for two angles


@dataclass(frozen=True, eq=False)
class Pose:
    """North, east and up in metres; heading, pitch and roll in degrees."""

    values: Array
    covariance: Array

    def meets(self, rays: Array, heights_m: Array) -> Array:
        """North and east where body rays come down to `heights_m`."""
        return _ground(self.values, rays, heights_m)


def solve_pose(
    rays: Array, points_m: Array, start: Array, tilt_error_deg: float | None, tolerance_m: float
) -> tuple[Pose, bool]:
    """The pose, and whether the frame contradicts the pitch and roll in `start`. Points are north, east and up."""
    free = _solve(rays, points_m, start, UNKNOWN_TILT_DEG, tolerance_m)
    if tilt_error_deg is None:
        return free, False
    off = free.values[4:] - start[4:]
    if off @ np.linalg.solve(free.covariance[4:, 4:] + tilt_error_deg**2 * np.eye(2), off) > CONTRADICTED_CHI2:
        return free, True
    return _solve(rays, points_m, start, tilt_error_deg, tolerance_m), False


def _ground(values: Array, rays: Array, heights_m: Array) -> Array:
    turned = rays @ rotation(*values[3:]).T
    return values[:2] + turned[:, :2] * ((values[2] - heights_m) / np.maximum(turned[:, 2], 1e-3))[:, None]


def _solve(rays: Array, points_m: Array, start: Array, tilt_error_deg: float, tolerance_m: float) -> Pose:
    values, held = start.astype(float), np.diag([0, 0, 0, 0, tilt_error_deg**-2, tilt_error_deg**-2])
    nudges = np.diag([1.0, 1, 1, 0, 0, 0]) * tolerance_m / 100 + np.diag([0, 0, 0, 1e-3, 1e-3, 1e-3])
    for step in range(STEPS):
        ground = _ground(values, rays, points_m[:, 2])
        residuals = points_m[:, :2] - ground
        errors_m = np.hypot(*residuals.T)
        weights = 1 / (1 + (errors_m / (tolerance_m * max(1, 4 - step))) ** 2) ** 2
        total = weights.sum()
        variance = (weights @ errors_m**2 + tolerance_m**2 / 4) / (total + 1) * max(1.0, total / INDEPENDENT_POINTS)
        slopes = np.stack(
            [(_ground(values + nudge, rays, points_m[:, 2]) - ground).ravel() / nudge.sum() for nudge in nudges]
        )
        weighted = slopes * np.repeat(weights, 2) / variance
        covariance = np.linalg.inv(weighted @ slopes.T + held + 1e-12 * np.eye(6))
        change = covariance @ (weighted @ residuals.ravel() + held @ (start - values))
        values = values + change
        if step >= 3 and (np.abs(change) < 0.05 * np.sqrt(covariance.diagonal())).all():
            break
    return Pose(values, covariance)
