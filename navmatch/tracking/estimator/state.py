"""The filter's state.

Odometry gives steps in its own units and axes. The filter holds the direction and the scale that turn them into
metres north and east. The direction is a cosine and a sine rather than an angle, so that "any heading" is an ordinary
state: a mean of zero. Level vectors are complex numbers, north + i east, and multiplying by one turns clockwise.
"""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.geo import moved, offsets_m
from navmatch.core.types import Array
from navmatch.tracking.estimator.settings import NOISE
from navmatch.tracking.odometry.motion import UNKNOWN_SPEED_M_S, Motion

POSITION = slice(0, 2)
VELOCITY = slice(2, 4)
DIRECTION = slice(4, 6)
SCALE = 6
CLOCK = 7  # seconds by which a receiver's positions run ahead of the frames
# The slow errors, each in units of its own sigma.
MAP = slice(8, 10)  # the whole map's offset
LOCAL_MAP = slice(10, 12)  # that of the part in sight
MOUNT = slice(12, 14)  # a tilt of odometry's vertical that turns with the camera
LEAN = slice(14, 16)  # and one that does not
RECEIVER = slice(16, 18)
COMPASS = 18
HEIGHT_BIAS = 19
STATES = 20
UNKNOWN_M = 1e4

Linearised = tuple[complex, Array]  # a level vector, and its Jacobian by the state


@dataclass(frozen=True, eq=False)
class Estimate:
    """Positions are from `origin`. Without odometry, a unit is one height and its x axis is the camera's heading."""

    time_s: float
    origin: Array | None  # longitude and latitude; None until any position is known
    mean: Array
    covariance: Array
    map_sigma_m: float
    motion: Motion
    unoriented_heights: float = 0.0  # flown with no known heading

    @classmethod
    def first(cls, time_s: float, map_sigma_m: float) -> "Estimate":
        mean = np.zeros(STATES)
        mean[SCALE] = 1
        variances = np.ones(STATES)
        variances[POSITION] = UNKNOWN_M**2
        variances[VELOCITY] = UNKNOWN_SPEED_M_S**2
        variances[DIRECTION] = 0.5
        variances[CLOCK] = 0
        return cls(time_s, None, mean, np.diag(variances), map_sigma_m, Motion())

    def vector(self, part: slice) -> complex:
        return complex(*self.mean[part])

    def sigma(self, part: slice | int) -> float:
        """Of each axis, as a single figure."""
        return math.sqrt(max(0.0, float(np.mean(self.covariance.diagonal()[part]))))

    @property
    def direction(self) -> complex:
        return self.vector(DIRECTION)

    @property
    def heading_sigma_rad(self) -> float:
        return math.sqrt(2) * self.sigma(DIRECTION)

    @property
    def oriented(self) -> bool:
        return self.heading_sigma_rad < NOISE.oriented_rad and abs(self.direction) > 0.6

    @property
    def scale(self) -> float:
        return float(self.mean[SCALE])

    @property
    def scale_error(self) -> float:
        return self.sigma(SCALE) / self.scale

    @property
    def height_m(self) -> float:
        return self.scale * self.motion.height

    @property
    def whole_map_sigma_m(self) -> float:
        return self.map_sigma_m * math.sqrt(1 - NOISE.local_map_share**2)

    @property
    def local_map_sigma_m(self) -> float:
        return self.map_sigma_m * NOISE.local_map_share

    @property
    def map_error_m(self) -> float:
        """The part of the position's error that is the map's."""
        left_m = math.hypot(self.whole_map_sigma_m * self.sigma(MAP), self.local_map_sigma_m * self.sigma(LOCAL_MAP))
        return min(self.sigma(POSITION), left_m)

    def lon_lat(self, north_east_m: complex) -> Array:
        assert self.origin is not None
        return moved(self.origin, np.array([north_east_m.imag, north_east_m.real]))

    def offset_m(self, lon: float, lat: float) -> complex:
        assert self.origin is not None
        east, north = offsets_m(self.origin, np.array([lon, lat]))
        return complex(north, east)

    def position(self) -> Linearised:
        """By the receiver's clock, where there has been a receiver."""
        jacobian = rows(POSITION)
        jacobian[:, CLOCK] = self.mean[VELOCITY]
        jacobian[:, VELOCITY] = self.mean[CLOCK] * np.eye(2)
        return self.vector(POSITION) + self.vector(VELOCITY) * self.mean[CLOCK], jacobian

    def in_metres(self, vector: complex) -> Linearised:
        """One of odometry's vectors, north and east."""
        jacobian = np.zeros((2, STATES))
        jacobian[:, DIRECTION] = as_rotation(self.scale * vector)
        jacobian[:, SCALE] = as_pair(self.direction * vector)
        return self.scale * self.direction * vector, jacobian

    def tilt_offset(self, below_m: float) -> Linearised:
        """How far the tilt of odometry's vertical moves what lies this far below."""
        ahead = self.direction * cmath.exp(1j * self.motion.heading_rad)
        mount_m = self.motion.mount_sigma_rad * below_m * ahead
        lean_m = self.motion.lean_sigma_rad * below_m
        jacobian = as_rotation(mount_m) @ rows(MOUNT) + lean_m * rows(LEAN)
        return complex(*jacobian @ self.mean), jacobian

    def on_map(self, point: complex) -> Linearised:
        """Where a point of odometry's ground should lie on the map."""
        lever, by_lever = self.in_metres(point - self.motion.position)
        tilt, by_tilt = self.tilt_offset(self.height_m)
        linear = rows(POSITION) + self.whole_map_sigma_m * rows(MAP) + self.local_map_sigma_m * rows(LOCAL_MAP)
        return complex(*linear @ self.mean) + lever + tilt, linear + by_lever + by_tilt

    def reset(self, part: slice | int, sigma: float, mean: float | Array | None = None) -> "Estimate":
        """With all that was known of some states forgotten."""
        values = self.mean.copy()
        if mean is not None:
            values[part] = mean
        covariance = self.covariance.copy()
        covariance[part] = 0
        covariance[:, part] = 0
        indices = np.arange(STATES)[part]
        covariance[indices, indices] = sigma**2
        return replace(self, mean=values, covariance=covariance)

    def placed(self, lon: float, lat: float, sigma_m: float) -> "Estimate":
        return replace(self.reset(POSITION, sigma_m, 0), origin=np.array([lon, lat]))

    def at_height(self, height_m: float, error: float) -> "Estimate":
        return self.reset(SCALE, height_m * error, height_m)

    def transformed(self, mean: Array, jacobian: Array, noise: Array | float = 0.0) -> "Estimate":
        return replace(self, mean=mean, covariance=jacobian @ self.covariance @ jacobian.T + noise)


def as_pair(vector: complex) -> Array:
    return np.array([vector.real, vector.imag])


def as_rotation(factor: complex) -> Array:
    """Multiplication by a complex number, as a matrix."""
    return np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])


def rows(part: slice | int) -> Array:
    """The Jacobian of some states by all."""
    return np.atleast_2d(np.eye(STATES)[part])
