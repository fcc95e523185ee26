"""One Kalman filter over the aircraft's state and over all that is slowly wrong.

Odometry gives steps in its own units and axes. The filter holds the direction and the scale that turn them into
metres north and east. The direction is a cosine and a sine rather than an angle, so that "any heading" is an ordinary
state: a mean of zero. Level vectors are complex numbers, north + i east, and multiplying by one turns clockwise.
"""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.geo import moved, offsets_m
from navmatch.core.gnss import Gnss
from navmatch.core.types import Array
from navmatch.tracking.motion import UNKNOWN_SPEED_M_S, Motion

POSITION, VELOCITY, DIRECTION = slice(0, 2), slice(2, 4), slice(4, 6)
SCALE, CLOCK = 6, 7
# The slow errors, each in units of its own sigma: the whole map's offset, and that of the part in sight; the mount,
# forward and right; how odometry's vertical leans besides; the receiver's offset; and the compass's
# and the height sensor's biases.
MAP, LOCAL_MAP, MOUNT, LEAN, RECEIVER = (slice(first, first + 2) for first in range(8, 18, 2))
COMPASS, HEIGHT_BIAS = 18, 19
STATES = 20
UNKNOWN_M = 1e4
LOWEST_M = 1.0
STANDING_M_S = 0.1
RECENTRE_M = 500.0


@dataclass(frozen=True)
class Noise:
    """How fast errors grow. Odometry's were measured on real flights at one frame a second."""

    position: float = 0.01  # heights, for the root of each height flown
    climb: float = 0.04  # likewise, for each height climbed
    scale: float = 0.02  # a share, likewise
    heading_deg: float = 0.4  # likewise
    turn: float = 0.01  # a share of each turn
    usual_inliers: int = 120  # with fewer, odometry drifts faster
    blind_turn_deg: float = 20.0  # for the root of each second without odometry
    blind_climb_m: float = 2.0  # likewise
    slope: float = 0.15  # of ground that is not seen
    local_map_share: float = 0.4  # of the map's error: relief and seams make it change from place to place
    local_map_m: float = 400.0  # over which that part changes
    map_m: float = 10_000.0  # over which the rest does
    mount_heights: float = 20.0  # over which the mount's error changes
    lean_heights: float = 3.0
    instrument_s: float = 200.0  # over which a receiver's, a compass's or a height sensor's bias changes
    receiver_white_share: float = 0.4  # of a receiver's error, that changes from second to second
    receiver_m_s: float = 0.4
    clock_s: float = 0.25  # between the frames' clock and the receiver's
    gate: float = 18.0  # chi-squared on two degrees of freedom, which one true measurement in 8,000 fails


NOISE = Noise()


@dataclass(frozen=True)
class MapFix:
    """Where a point of odometry's ground lies on the map, and how odometry's axes lie there."""

    point: complex
    lon: float
    lat: float
    sigma_m: float
    direction: complex
    direction_sigma_rad: float
    scale: float
    scale_error: float

    def distance_m(self, other: "MapFix") -> float:
        return math.hypot(*offsets_m(np.array([self.lon, self.lat]), np.array([other.lon, other.lat])))


@dataclass(frozen=True, eq=False)
class Estimate:
    """Positions are from `origin`. Without odometry, a unit is one height and its x axis is the camera's heading."""

    time_s: float
    origin: Array | None  # longitude and latitude; None until any position is known
    mean: Array
    covariance: Array
    acceleration_m_s2: float
    map_sigma_m: float
    motion: Motion
    blind_heights: float = 0.0  # flown with no known heading

    @classmethod
    def first(cls, time_s: float, acceleration_m_s2: float, map_sigma_m: float) -> "Estimate":
        mean, variances = np.zeros(STATES), np.ones(STATES)
        mean[SCALE] = 1
        variances[POSITION] = UNKNOWN_M**2
        variances[VELOCITY] = UNKNOWN_SPEED_M_S**2
        variances[DIRECTION] = 0.5
        variances[CLOCK] = 0
        return cls(time_s, None, mean, np.diag(variances), acceleration_m_s2, map_sigma_m, Motion())

    def vector(self, part: slice) -> complex:
        return complex(*self.mean[part])

    def sigma(self, part: slice | int) -> float:
        """Of each axis, as a single figure."""
        return math.sqrt(max(0.0, float(np.mean(self.covariance.diagonal()[part]))))

    @property
    def direction(self) -> complex:
        return self.vector(DIRECTION)

    @property
    def lasting_sigma_m(self) -> float:
        """The part of the position's error that is the map's."""
        whole_m, local_m = self.map_shares_m
        return min(self.sigma(POSITION), math.hypot(whole_m * self.sigma(MAP), local_m * self.sigma(LOCAL_MAP)))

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
    def heading_sigma_rad(self) -> float:
        return math.sqrt(2) * self.sigma(DIRECTION)

    @property
    def oriented(self) -> bool:
        return self.heading_sigma_rad < 0.4 and abs(self.direction) > 0.6

    @property
    def map_shares_m(self) -> tuple[float, float]:
        """The sigmas of the whole map's offset and of the local one."""
        return self.map_sigma_m * math.sqrt(1 - NOISE.local_map_share**2), self.map_sigma_m * NOISE.local_map_share

    def lon_lat(self, north_east_m: complex) -> Array:
        assert self.origin is not None
        return moved(self.origin, np.array([north_east_m.imag, north_east_m.real]))

    def offset_m(self, lon: float, lat: float) -> complex:
        assert self.origin is not None
        east, north = offsets_m(self.origin, np.array([lon, lat]))
        return complex(north, east)

    def position(self) -> tuple[complex, Array]:
        """With its covariance, by the receiver's clock where there has been a receiver."""
        expected, slopes = self._by_receivers_clock()
        return expected, slopes @ self.covariance @ slopes.T

    def placed(self, lon: float, lat: float, sigma_m: float) -> "Estimate":
        """Put at a position, whatever it held before."""
        return replace(self.freed(POSITION, sigma_m, 0), origin=np.array([lon, lat]))

    def at_height(self, height_m: float, error: float) -> "Estimate":
        return self.freed(SCALE, height_m * error, height_m)

    def freed(self, part: slice | int, sigma: float, mean: float | Array | None = None) -> "Estimate":
        """With what is known of some states forgotten."""
        values, covariance = self.mean.copy(), self.covariance.copy()
        covariance[part] = covariance[:, part] = 0
        indices = np.arange(STATES)[part]
        covariance[indices, indices] = sigma**2
        if mean is not None:
            values[part] = mean
        return replace(self, mean=values, covariance=covariance)

    # From one moment to the next.

    def stepped(self, time_s: float, motion: Motion) -> "Estimate":
        """Carried on by odometry."""
        step, climb = motion.position - self.motion.position, motion.altitude - self.motion.altitude
        heights = math.hypot(abs(step), climb) / motion.height
        turn_rad = abs(cmath.phase(cmath.exp(1j * (motion.heading_rad - self.motion.heading_rad))))
        drift = (heights + 0.2 * turn_rad) * max(1.0, NOISE.usual_inliers / motion.inliers)
        mean, slopes, noise = self._faded(time_s, self.scale * heights * motion.height, motion)
        change, change_slopes = self._in_metres(step)
        mean[POSITION] += _pair(change)
        slopes[POSITION] += change_slopes
        # Where odometry's vertical leans, a climb that it takes to be straight drifts to the side.
        for part, factor in self._tilts(-self.scale * climb):
            mean[POSITION] += _pair(factor * self.vector(part))
            slopes[POSITION, part] = _times(factor)

        height_m = self.scale * motion.height
        blind_heights = 0.0 if self.oriented else self.blind_heights + heights
        # While the direction's mean is zero, the slopes miss what the scale's error does to the way flown.
        blind_m2 = (self.scale_error * height_m) ** 2 * max(0.0, blind_heights**2 - self.blind_heights**2)
        drift_m2 = height_m**2 * (NOISE.position**2 * drift + NOISE.climb**2 * abs(climb) / motion.height)
        noise[POSITION, POSITION] = (drift_m2 + blind_m2) * np.eye(2)
        noise[DIRECTION, DIRECTION] = (
            math.radians(NOISE.heading_deg) ** 2 * drift + (NOISE.turn * turn_rad) ** 2
        ) * np.eye(2)
        noise[SCALE, SCALE] = (NOISE.scale * self.scale) ** 2 * drift
        noise[SCALE, SCALE] += (NOISE.slope * self.scale) ** 2 * (motion.scale_breaks - self.motion.scale_breaks)
        carried = self._carried(time_s, mean, slopes, noise)
        return replace(carried, motion=motion, blind_heights=blind_heights)._with_odometrys_velocity()

    def coasted(self, time_s: float, climb_m: float) -> "Estimate":
        """Carried on at its velocity. Odometry's run ends here; the next starts from the camera as it is then."""
        return self._in_cameras_units()._at_constant_velocity(time_s, climb_m)

    def begun(self, motion: Motion) -> "Estimate":
        """At the first frame of a run, whose vertical owes nothing to the last run's."""
        return replace(self.freed(LEAN, 1, 0), motion=motion)

    def standing(self, time_s: float) -> "Estimate":
        """On the ground."""
        return replace(self._in_cameras_units().freed(VELOCITY, STANDING_M_S, 0), time_s=time_s)

    def _at_constant_velocity(self, time_s: float, climb_m: float) -> "Estimate":
        dt = time_s - self.time_s
        distance_m = abs(self.vector(VELOCITY) * dt)
        mean, slopes, noise = self._faded(time_s, distance_m, self.motion)
        mean[POSITION] += self.mean[VELOCITY] * dt
        slopes[POSITION, VELOCITY] = dt * np.eye(2)
        span = abs(dt)
        noise[:4, :4] = self.acceleration_m_s2**2 * np.kron(
            [[span**3 / 3, dt * span / 2], [dt * span / 2, span]], np.eye(2)
        )

        kept = math.exp(-(math.radians(NOISE.blind_turn_deg) ** 2) * span / 2)
        mean[DIRECTION] *= kept
        slopes[DIRECTION] *= kept
        noise[DIRECTION, DIRECTION] = (1 - kept**2) * 0.75 * np.eye(2)
        noise[SCALE, SCALE] = NOISE.slope**2 * distance_m * self.scale + NOISE.blind_climb_m**2 * span
        mean[SCALE] = max(mean[SCALE] + climb_m, LOWEST_M)
        return self._carried(time_s, mean, slopes, noise)

    def _in_cameras_units(self) -> "Estimate":
        slopes = np.eye(STATES)
        slopes[DIRECTION, DIRECTION] = _times(cmath.exp(1j * self.motion.heading_rad))
        slopes[SCALE, SCALE] = self.motion.height
        return replace(self, mean=slopes @ self.mean, covariance=slopes @ self.covariance @ slopes.T, motion=Motion())

    def _faded(self, time_s: float, distance_m: float, motion: Motion) -> tuple[Array, Array, Array]:
        """The mean, slopes and noise of a step in which the slow errors lose a little of their past."""
        spans = np.zeros(STATES)
        spans[MAP] = distance_m / NOISE.map_m
        spans[LOCAL_MAP] = distance_m / NOISE.local_map_m
        spans[MOUNT] = distance_m / (NOISE.mount_heights * self.height_m)
        spans[LEAN] = distance_m / (NOISE.lean_heights * self.height_m)
        spans[RECEIVER] = spans[COMPASS] = spans[HEIGHT_BIAS] = abs(time_s - self.time_s) / NOISE.instrument_s
        # A sigma that changes means that odometry has learnt or forgotten something, so the error is partly a new one.
        spans[MOUNT] += 2 * abs(math.log((motion.mount_sigma_rad + 1e-6) / (self.motion.mount_sigma_rad + 1e-6)))
        spans[LEAN] += 2 * abs(math.log((motion.lean_sigma_rad + 1e-6) / (self.motion.lean_sigma_rad + 1e-6)))
        kept = np.exp(-spans)
        return self.mean * kept, np.diag(kept), np.diag(1 - kept**2)

    def _carried(self, time_s: float, mean: Array, slopes: Array, noise: Array) -> "Estimate":
        origin = self.origin
        if origin is not None and abs(complex(*mean[POSITION])) > RECENTRE_M:
            origin = self.lon_lat(complex(*mean[POSITION]))
            mean[POSITION] = 0
        return replace(
            self, time_s=time_s, origin=origin, mean=mean, covariance=slopes @ self.covariance @ slopes.T + noise
        )

    def _with_odometrys_velocity(self) -> "Estimate":
        if not math.isfinite(self.motion.velocity_variance):
            return self
        mean, slopes = self.mean.copy(), np.eye(STATES)
        velocity, slopes[VELOCITY] = self._in_metres(self.motion.velocity)
        mean[VELOCITY] = _pair(velocity)
        covariance = slopes @ self.covariance @ slopes.T
        covariance[VELOCITY, VELOCITY] += self.scale**2 * self.motion.velocity_variance * np.eye(2)
        return replace(self, mean=mean, covariance=covariance)

    def _in_metres(self, vector: complex) -> tuple[complex, Array]:
        """One of odometry's vectors, north and east; and how that changes with the state."""
        direction, slopes = self.direction, np.zeros((2, STATES))
        slopes[:, DIRECTION] = _times(self.scale * vector)
        slopes[:, SCALE] = _pair(direction * vector)
        return self.scale * direction * vector, slopes

    # The map.

    def on_map(self, point: complex) -> tuple[complex, Array]:
        """Where a point of odometry's ground should lie on the map, and how that changes with the state."""
        lever, slopes = self._in_metres(point - self.motion.position)
        whole_m, local_m = self.map_shares_m
        expected = lever
        for part, factor in ((POSITION, 1), (MAP, whole_m), (LOCAL_MAP, local_m), *self._tilts(self.height_m)):
            expected += factor * self.vector(part)
            slopes[:, part] = _times(factor)
        return expected, slopes

    def _tilts(self, height_m: float) -> tuple[tuple[slice, complex], ...]:
        """The states that tilt odometry's world, and the metres by which each moves what lies this far below."""
        ahead = self.direction * cmath.exp(1j * self.motion.heading_rad)
        return (MOUNT, self.motion.mount_sigma_rad * height_m * ahead), (LEAN, self.motion.lean_sigma_rad * height_m)

    def admits(self, fix: MapFix) -> bool:
        """Whether the fix passes the gates of heading, scale and position."""
        if self.origin is None or self._surprising(*self._direction_of(fix)) or self._surprising(*self._scale_of(fix)):
            return False
        turned = self._updated(*self._direction_of(fix))._updated(*self._scale_of(fix))
        return not turned._surprising(*turned._position_of(fix))

    def matched(self, fix: MapFix) -> "Estimate":
        """Corrected by a fix that is believed. Whatever contradicts it is forgotten first."""
        estimate = self
        if estimate._surprising(*estimate._direction_of(fix)):
            estimate = estimate.freed(DIRECTION, 1, 0).freed(COMPASS, 1, 0)
        if estimate._surprising(*estimate._scale_of(fix)):
            estimate = estimate.freed(SCALE, fix.scale, fix.scale).freed(HEIGHT_BIAS, 10, 0)
        estimate = estimate._updated(*estimate._direction_of(fix))
        estimate = estimate._updated(*estimate._scale_of(fix))
        if estimate.origin is None or estimate._surprising(*estimate._position_of(fix)):
            estimate = estimate.placed(fix.lon, fix.lat, UNKNOWN_M)
        return estimate._updated(*estimate._position_of(fix))._with_odometrys_velocity()

    def _direction_of(self, fix: MapFix) -> tuple[Array, Array, float]:
        return _pair(fix.direction - self.direction), _rows(DIRECTION), fix.direction_sigma_rad

    def _scale_of(self, fix: MapFix) -> tuple[Array, Array, float]:
        return np.array([fix.scale - self.scale]), _rows(SCALE), fix.scale * fix.scale_error

    def _position_of(self, fix: MapFix) -> tuple[Array, Array, float]:
        expected, slopes = self.on_map(fix.point)
        return _pair(self.offset_m(fix.lon, fix.lat) - expected), slopes, fix.sigma_m

    # Instruments. `sigma` is of a reading's noise, and `bias` of what persists. A surprising reading is passed over.

    def with_heading(self, heading_rad: float, sigma_rad: float, bias_rad: float) -> "Estimate":
        direction = cmath.exp(1j * (heading_rad - self.motion.heading_rad - bias_rad * self.mean[COMPASS]))
        slopes = _rows(DIRECTION)
        slopes[:, COMPASS] = _pair(1j * direction * bias_rad)
        return self._gated(_pair(direction - self.direction), slopes, sigma_rad)

    def with_height(self, height_m: float, error: float, bias: float) -> "Estimate":
        slopes = _rows(SCALE) * self.motion.height
        slopes[0, HEIGHT_BIAS] = bias * height_m
        return self._gated(height_m - slopes @ self.mean, slopes, error * height_m)

    def with_scale(self, scale: float, error: float) -> "Estimate":
        measurement = np.array([scale - self.scale]), _rows(SCALE), scale * error
        # Before the map has given a heading, the scale is only a guess from a height, and a climb overrules it.
        if self._surprising(*measurement) and not self.oriented:
            return self.at_height(scale, error)
        return self._gated(*measurement)

    def with_velocity(self, velocity_en_m_s: tuple[float, float], sigma_m_s: float) -> "Estimate":
        return self._gated(np.array(velocity_en_m_s[::-1]) - self.mean[VELOCITY], _rows(VELOCITY), sigma_m_s)

    # The satellite receiver.

    def receivers_miss(self, gnss: Gnss) -> tuple[float, float]:
        """How far the receiver lies from this estimate, in metres and as chi-squared."""
        miss, slopes, sigma_m = self._receivers_position(gnss, 1.0)
        return float(np.hypot(*miss)), self._chi_squared(miss, slopes, sigma_m)

    def with_receiver(self, gnss: Gnss, repeats: float) -> "Estimate":
        """`repeats` is how many readings come in a second; together they count as one."""
        estimate = self if self.covariance[CLOCK, CLOCK] else self.freed(CLOCK, NOISE.clock_s)
        if gnss.velocity_en_m_s:
            estimate = estimate.with_velocity(gnss.velocity_en_m_s, NOISE.receiver_m_s)
        return estimate._updated(*estimate._receivers_position(gnss, repeats))

    def _receivers_position(self, gnss: Gnss, repeats: float) -> tuple[Array, Array, float]:
        expected, slopes = self._by_receivers_clock()
        bias_m = gnss.sigma_m * math.sqrt(1 - NOISE.receiver_white_share**2)
        slopes[:, RECEIVER] = bias_m * np.eye(2)
        miss = self.offset_m(gnss.lon, gnss.lat) - expected - bias_m * self.vector(RECEIVER)
        return _pair(miss), slopes, gnss.sigma_m * NOISE.receiver_white_share * math.sqrt(repeats)

    def _by_receivers_clock(self) -> tuple[complex, Array]:
        slopes = _rows(POSITION)
        slopes[:, CLOCK] = self.mean[VELOCITY]
        slopes[:, VELOCITY] = self.mean[CLOCK] * np.eye(2)
        return self.vector(POSITION) + self.vector(VELOCITY) * self.mean[CLOCK], slopes

    # The filter's own arithmetic.

    def _chi_squared(self, miss: Array, slopes: Array, sigma: float) -> float:
        return float(miss @ np.linalg.solve(slopes @ self.covariance @ slopes.T + sigma**2 * np.eye(len(miss)), miss))

    def _surprising(self, miss: Array, slopes: Array, sigma: float) -> bool:
        return self._chi_squared(miss, slopes, sigma) > NOISE.gate

    def _gated(self, miss: Array, slopes: Array, sigma: float) -> "Estimate":
        return self if self._surprising(miss, slopes, sigma) else self._updated(miss, slopes, sigma)

    def _updated(self, miss: Array, slopes: Array, sigma: float) -> "Estimate":
        shared = self.covariance @ slopes.T
        gain = shared @ np.linalg.inv(slopes @ shared + sigma**2 * np.eye(len(miss)))
        kept = np.eye(STATES) - gain @ slopes
        mean = self.mean + gain @ miss
        mean[SCALE] = max(mean[SCALE], 0.3 * self.scale)
        updated = replace(self, mean=mean, covariance=kept @ self.covariance @ kept.T + sigma**2 * gain @ gain.T)
        return updated._on_the_circle() if updated.oriented else updated

    def _on_the_circle(self) -> "Estimate":
        """A direction that is known has a length of 1."""
        length = abs(self.direction)
        along = _pair(1j * self.direction / length)
        mean, slopes = self.mean.copy(), np.eye(STATES)
        mean[DIRECTION] /= length
        slopes[DIRECTION, DIRECTION] = np.outer(along, along)
        covariance = slopes @ self.covariance @ slopes.T
        # A heading that is off by an angle also falls short, by half that angle's square.
        short = np.trace(covariance[DIRECTION, DIRECTION])
        covariance[DIRECTION, DIRECTION] += short**2 * np.outer(mean[DIRECTION], mean[DIRECTION])
        return replace(self, mean=mean, covariance=covariance)


def _pair(vector: complex) -> Array:
    return np.array([vector.real, vector.imag])


def _times(factor: complex) -> Array:
    """Multiplication by a complex number, as a matrix."""
    return np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])


def _rows(part: slice | int) -> Array:
    return np.atleast_2d(np.eye(STATES)[part])
