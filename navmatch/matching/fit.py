"""The one fit for every matcher: a homography held near a similarity, and the covariance of the frame's centre."""

from dataclasses import dataclass

import numpy as np

from navmatch.core.geometry import apply, centre, shift, similarity
from navmatch.core.types import Array, Size

# How far a frame is expected to be from a similarity, as a share of its half diagonal. Many points overrule it.
BEND_SIGMA = 0.02
BENDS = np.array([[1, 0, 0, 0, -1, 0, 0, 0], [0, 1, 0, 1, 0, 0, 0, 0], [0] * 6 + [1, 0], [0] * 7 + [1]], float)
REGIONS = 3  # a side; errors within one region of the frame are taken to be shared
FEW_REGIONS = 1.6  # the fit has taken up part of what so few regions share
REFITS = 3


@dataclass(frozen=True, eq=False)
class Fit:
    plane_from_frame: Array
    inlier: Array
    centre_cov_m2: Array  # on the plane: east, south


class Equations:
    """Point pairs as linear equations in a homography's eight parameters, about a guess that removes turn and scale."""

    def __init__(self, frame_px: Array, plane_m: Array, guess: Array, size: Size) -> None:
        middle = centre(size)
        radius_px = float(np.hypot(*middle))
        self.unit_from_frame = similarity(0, 1 / radius_px) @ shift(*-middle)
        origin, right, below = apply(guess, middle + np.array([[0, 0], [1, 0], [0, 1]]))
        cos, sin = (right - origin + (below - origin)[::-1] * [1, -1]) * radius_px / 2
        self.plane_from_unit = np.array([[cos, -sin, origin[0]], [sin, cos, origin[1]], [0, 0, 1]])
        self.radius_m = float(np.hypot(cos, sin))
        self.points = apply(self.unit_from_frame, frame_px)
        self.targets = apply(np.linalg.inv(self.plane_from_unit), plane_m)
        self.rows = np.zeros((len(frame_px), 2, 8))
        self.rows[:, 0, :2] = self.rows[:, 1, 3:5] = self.points
        self.rows[:, 0, 2] = self.rows[:, 1, 5] = 1
        self.rows[:, :, 6:] = -self.targets[:, :, None] * self.points[:, None, :]

    def normal(self, weights: Array, noise_m: float) -> Array:
        rows = self.rows.reshape(-1, 8)
        held = (noise_m / self.radius_m / BEND_SIGMA) ** 2 * BENDS.T @ BENDS
        return (rows.T * np.repeat(weights, 2)) @ rows + held + 1e-9 * np.eye(8)

    def solve(self, weights: Array, noise_m: float) -> Array:
        """`plane_from_frame`, for points whose error at weight 1 is `noise_m`."""
        identity = np.array([1.0, 0, 0, 0, 1, 0, 0, 0])
        pull = ((self.targets - self.rows @ identity) * weights[:, None]).ravel() @ self.rows.reshape(-1, 8)
        parameters = identity + np.linalg.solve(self.normal(weights, noise_m), pull)
        return self.plane_from_unit @ np.append(parameters, 1).reshape(3, 3) @ self.unit_from_frame


def errors_m(plane_from_frame: Array, frame_px: Array, plane_m: Array) -> Array:
    return np.hypot(*(apply(plane_from_frame, frame_px) - plane_m).T)


def fit(frame_px: Array, plane_m: Array, guess: Array, tolerance_m: float, size: Size) -> Fit:
    """Refine `guess` on the pairs that agree with it, weighting down those near the tolerance."""
    near = errors_m(guess, frame_px, plane_m) < 3 * tolerance_m
    equations = Equations(frame_px[near], plane_m[near], guess, size)
    plane_from_frame = guess
    for reach in np.linspace(2, 1.3, REFITS) * tolerance_m:
        errors = errors_m(plane_from_frame, frame_px[near], plane_m[near])
        weights = np.maximum(1 - (errors / reach) ** 2, 0) ** 2
        noise_m = _shared_noise_m(errors, weights, tolerance_m)
        plane_from_frame = equations.solve(weights, noise_m)
    residuals = apply(np.linalg.inv(equations.plane_from_unit) @ plane_from_frame, frame_px[near]) - equations.targets
    covariance = _centre_covariance(equations, residuals, weights, noise_m)
    return Fit(plane_from_frame, errors_m(plane_from_frame, frame_px, plane_m) < tolerance_m, covariance)


def _shared_noise_m(errors: Array, weights: Array, tolerance_m: float) -> float:
    """One point's error along an axis, raised because neighbours err together: a few dozen count as independent."""
    total = weights.sum()
    variance = (weights @ errors**2 / 2 + (tolerance_m / 2) ** 2) / (total + 1)
    return float(np.sqrt(variance * max(1.0, total / (2 * REGIONS**2))))


def _centre_covariance(equations: Equations, residuals: Array, weights: Array, noise_m: float) -> Array:
    """The scatter of the points, plus a sandwich estimate of what whole regions have in common."""
    inverse = np.linalg.inv(equations.normal(weights, noise_m))[[2, 5]]
    cell = np.clip((equations.points / 0.71 + 1) / 2 * REGIONS, 0, REGIONS - 1).astype(int) @ [1, REGIONS]
    pulls = np.zeros((REGIONS**2, 8))
    np.add.at(pulls, cell, np.einsum("nij,ni->nj", equations.rows, residuals * weights[:, None]))
    shifts = pulls @ inverse.T
    covariance = inverse[:, [2, 5]] * (noise_m / equations.radius_m) ** 2 + FEW_REGIONS * shifts.T @ shifts
    linear = equations.plane_from_unit[:2, :2]
    return linear @ covariance @ linear.T
