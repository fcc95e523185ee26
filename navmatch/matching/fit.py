"""The one fit for every matcher: a homography held near a similarity, and the covariance of the frame's centre."""

from dataclasses import dataclass

import numpy as np

from navmatch.core.geometry import apply, centre, shift, similarity
from navmatch.core.types import Array, Size

IDENTITY = np.array([1.0, 0, 0, 0, 1, 0, 0, 0])  # a homography's eight parameters, row by row
CENTRE = [2, 5]  # the two of them that move the frame's centre
# The four ways in which they can differ from a similarity's: stretch, shear, and perspective along each axis.
BENDS = np.array([[1, 0, 0, 0, -1, 0, 0, 0], [0, 1, 0, 1, 0, 0, 0, 0], [0] * 6 + [1, 0], [0] * 7 + [1]], float)
BEND_NORMAL = BENDS.T @ BENDS


@dataclass(frozen=True)
class FitSettings:
    bend_sigma: float = 0.02  # how far from a similarity to expect, of the half diagonal; many points overrule it
    reaches: tuple[float, ...] = (2.0, 1.65, 1.3)  # in tolerances, at which a pair's weight ends in each round
    max_reach: float = 3.0  # a pair farther than this from the first guess is left out
    regions: int = 3  # a side; errors within one region of the frame are taken to be shared
    few_regions: float = 1.6  # raises their variance, since the fit has taken up part of what so few share


FIT = FitSettings()


@dataclass(frozen=True, eq=False)
class Fit:
    plane_from_frame: Array
    inlier: Array
    centre_cov_m2: Array  # on the plane: east, south


class Equations:
    """Point pairs as linear equations in a homography's eight parameters, about a guess that removes turn and scale.

    They are in units of the frame's half diagonal, from its centre.
    """

    def __init__(self, frame_px: Array, plane_m: Array, guess: Array, size: Size) -> None:
        middle = centre(size)
        radius_px = float(np.hypot(*middle))
        self.unit_from_frame = similarity(0, 1 / radius_px) @ shift(*-middle)
        origin, right, below = apply(guess, middle + np.array([[0, 0], [1, 0], [0, 1]]))
        cos, sin = (right - origin + (below - origin)[::-1] * [1, -1]) * radius_px / 2
        self.plane_from_unit = np.array([[cos, -sin, origin[0]], [sin, cos, origin[1]], [0, 0, 1]])
        self.unit_from_plane = np.linalg.inv(self.plane_from_unit)
        self.radius_m = float(np.hypot(cos, sin))
        self.points = apply(self.unit_from_frame, frame_px)
        self.rows = np.zeros((len(frame_px), 2, 8))
        self.rows[:, 0, :2] = self.rows[:, 1, 3:5] = self.points
        self.rows[:, 0, 2] = self.rows[:, 1, 5] = 1
        self.aim_at(plane_m)

    def aim_at(self, plane_m: Array) -> None:
        """Pair the same points of the frame with these."""
        self.targets = apply(self.unit_from_plane, plane_m)
        self.rows[:, :, 6:] = -self.targets[:, :, None] * self.points[:, None, :]

    def normal(self, weights: Array, noise_m: float) -> Array:
        rows = self.rows.reshape(-1, 8)
        stiffness = (noise_m / self.radius_m / FIT.bend_sigma) ** 2
        normal: Array = (rows.T * weights.repeat(2)) @ rows + stiffness * BEND_NORMAL
        normal.flat[::9] += 1e-9
        return normal

    def solve(self, weights: Array, noise_m: float) -> Array:
        """`plane_from_frame`, for points whose error at weight 1 is `noise_m`."""
        pull = ((self.targets - self.points) * weights[:, None]).ravel() @ self.rows.reshape(-1, 8)
        parameters = np.ones(9)
        parameters[:8] = IDENTITY + np.linalg.solve(self.normal(weights, noise_m), pull)
        return self.plane_from_unit @ parameters.reshape(3, 3) @ self.unit_from_frame


def errors_m(plane_from_frame: Array, frame_px: Array, plane_m: Array) -> Array:
    return np.hypot(*(apply(plane_from_frame, frame_px) - plane_m).T)


def fit(frame_px: Array, plane_m: Array, guess: Array, tolerance_m: float, size: Size) -> Fit:
    """Refine `guess` on the pairs that agree with it, weighting down those near the tolerance."""
    near = errors_m(guess, frame_px, plane_m) < FIT.max_reach * tolerance_m
    equations = Equations(frame_px[near], plane_m[near], guess, size)
    plane_from_frame = guess
    for reach in FIT.reaches:
        errors = errors_m(plane_from_frame, frame_px[near], plane_m[near])
        weights = np.maximum(1 - (errors / (reach * tolerance_m)) ** 2, 0) ** 2
        noise_m = _shared_noise_m(errors, weights, tolerance_m)
        plane_from_frame = equations.solve(weights, noise_m)
    residuals = apply(equations.unit_from_plane @ plane_from_frame, frame_px[near]) - equations.targets
    covariance = _centre_covariance(equations, residuals, weights, noise_m)
    return Fit(plane_from_frame, errors_m(plane_from_frame, frame_px, plane_m) < tolerance_m, covariance)


def _shared_noise_m(errors: Array, weights: Array, tolerance_m: float) -> float:
    """One point's error along an axis, raised because neighbours err together: a few dozen count as independent."""
    total = weights.sum()
    variance = (weights @ errors**2 / 2 + (tolerance_m / 2) ** 2) / (total + 1)
    return float(np.sqrt(variance * max(1.0, total / (2 * FIT.regions**2))))


def _centre_covariance(equations: Equations, residuals: Array, weights: Array, noise_m: float) -> Array:
    """The scatter of the points, plus a sandwich estimate of what whole regions have in common."""
    inverse = np.linalg.inv(equations.normal(weights, noise_m))[CENTRE]
    across = (equations.points / 0.71 + 1) / 2  # 0 to 1 over a square frame
    region = np.clip(across * FIT.regions, 0, FIT.regions - 1).astype(int) @ [1, FIT.regions]
    pulls = np.zeros((FIT.regions**2, 8))
    np.add.at(pulls, region, np.einsum("nij,ni->nj", equations.rows, residuals * weights[:, None]))
    shifts = pulls @ inverse.T
    covariance = inverse[:, CENTRE] * (noise_m / equations.radius_m) ** 2 + FIT.few_regions * shifts.T @ shifts
    linear = equations.plane_from_unit[:2, :2]
    return linear @ covariance @ linear.T
