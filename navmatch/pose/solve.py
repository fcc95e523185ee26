"""A camera's pose from rays and the ground points that they meet, by least squares with priors.

Over a plane a tilt looks almost like a move, and exactly like a slope of the ground; a wrong focal length looks like
both. So the slope and the focal length are unknowns too, and each of the three has a prior.
"""

import math
from dataclasses import dataclass

import numpy as np

from navmatch.core.camera import rotation
from navmatch.core.types import Array

# The unknowns: metres north, east and up; degrees of heading, pitch and roll; the log of the true focal length over
# the stated one; and the ground's rise to the north and to the east.
NORTH_EAST, UP, ANGLES, TILT, FOCAL, SLOPE = slice(0, 2), 2, slice(3, 6), slice(4, 6), 6, slice(7, 9)
UNKNOWNS = 9
MAX_STEPS = 25
MAX_TURN_DEG = 15.0  # in one step
MAX_FOCAL_STEP = 0.3
ANNEALING_STEPS = 3  # in which the robust weights narrow to the tolerance
CONVERGED_SIGMAS = 1.0  # a step this short is all but linear, so it is the last
INDEPENDENT_POINTS = 18  # neighbours err together, so more than this many add nothing


@dataclass(frozen=True, eq=False)
class Observations:
    rays: Array  # N x 3, in the axes that the angles turn
    axis: Array  # the lens's, as a unit ray
    points_m: Array  # N x 3: north and east of the view's centre, and up
    tolerance_m: float


@dataclass(frozen=True, eq=False)
class Solution:
    values: Array
    covariance: Array
    weights: Array  # of each point, in inverse square metres
    prior_weights: Array  # of each unknown, as inverse variances
    log_evidence: float  # how well the priors explain the points; comparable only under the same weights

    def covariance_from(self, unknowns: slice | int) -> Array:
        """The part of the covariance that comes from these unknowns' priors."""
        weights = np.zeros(UNKNOWNS)
        weights[unknowns] = self.prior_weights[unknowns]
        return np.asarray(self.covariance * weights @ self.covariance)


def solve_pose(observations: Observations, expected: Array, sigmas: Array, like: Solution | None = None) -> Solution:
    """The pose under priors of `expected`, give or take `sigmas`. `like` lends its start and its points' weights.

    This is plain Gauss-Newton. scipy's `least_squares` would do, but importing it takes 0.4 s of processor time,
    where all of a cold `navmatch match` takes 1.1 s.
    """
    prior_weights = 1 / sigmas**2
    values = like.values if like else expected
    for step in range(MAX_STEPS):
        ground, slopes = _projected(values, observations)
        residuals = observations.points_m[:, :2] - ground
        weights = like.weights if like else _robust_weights(residuals, observations.tolerance_m, step)
        weighted = slopes.T * np.repeat(weights, 2)
        information = weighted @ slopes + np.diag(prior_weights + 1e-12)
        covariance = np.linalg.inv(information)
        gradient = weighted @ residuals.ravel() + prior_weights * (expected - values)
        change = covariance @ gradient
        cost = weights @ (residuals**2).sum(axis=1) + prior_weights @ (expected - values) ** 2
        values = values + _limited(change)
        gain = gradient @ change
        if (like or step >= ANNEALING_STEPS) and gain < CONVERGED_SIGMAS**2:
            cost -= gain
            break
    log_volume = np.log(prior_weights[prior_weights > 0]).sum() - np.linalg.slogdet(information)[1]
    return Solution(values, covariance, weights, prior_weights, float(log_volume - cost) / 2)


def _limited(change: Array) -> Array:
    """A step short enough for the derivatives to hold."""
    excess = max(1.0, np.abs(change[ANGLES]).max() / MAX_TURN_DEG, abs(change[FOCAL]) / MAX_FOCAL_STEP)
    return np.asarray(change / excess)


def _robust_weights(residuals: Array, tolerance_m: float, step: int) -> Array:
    squares_m2 = (residuals**2).sum(axis=1)
    reach_m = tolerance_m * max(1, 1 + ANNEALING_STEPS - step)
    # From a poor start every point lies far off. A quarter of them always count, or the priors alone would decide.
    quarter = len(squares_m2) // 4
    reach_m2 = max(reach_m**2, 4 * np.partition(squares_m2, quarter)[quarter])
    weights = 1 / (1 + squares_m2 / reach_m2) ** 2
    total = weights.sum()
    variance_m2 = (weights @ squares_m2 + tolerance_m**2 / 4) / (total + 1)
    return np.asarray(weights / variance_m2 / max(1.0, total / INDEPENDENT_POINTS))


def _projected(values: Array, observations: Observations) -> tuple[Array, Array]:
    """Where the rays meet the ground (N x 2), and the derivatives of that by the unknowns (2N x 9)."""
    earth_from_body = rotation(*values[ANGLES])
    along = np.outer(observations.rays @ observations.axis, observations.axis)
    across = (observations.rays - along) * math.exp(-values[FOCAL]) @ earth_from_body.T
    rays = along @ earth_from_body.T + across
    down = np.maximum(rays[:, 2:], 1e-3)
    run = rays[:, :2] / down  # metres over the ground for each metre of drop
    places_m = observations.points_m[:, :2]
    drop_m = (values[UP] - observations.points_m[:, 2] - places_m @ values[SLOPE])[:, None]

    def moved_by(turn: Array) -> Array:
        return np.asarray(drop_m / down * (turn[:, :2] - run * turn[:, 2:]))

    heading = math.radians(values[ANGLES][0])
    hinges = np.array([[0, 0, 1], [-math.sin(heading), math.cos(heading), 0], earth_from_body[:, 0]])
    slopes = np.empty((len(rays), 2, UNKNOWNS))
    slopes[..., NORTH_EAST] = np.eye(2)
    slopes[..., UP] = run
    for column, (x, y, z) in enumerate(np.radians(hinges), ANGLES.start):
        slopes[..., column] = moved_by(rays @ np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]]))
    slopes[..., FOCAL] = moved_by(-across)
    slopes[..., SLOPE] = -run[:, :, None] * places_m[:, None, :]
    return values[NORTH_EAST] + drop_m * run, slopes.reshape(-1, UNKNOWNS)
