"""Correcting an estimate by the map, the aircraft's instruments and a satellite receiver."""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.geo import offsets_m
from navmatch.core.gnss import Gnss
from navmatch.core.types import Array
from navmatch.tracking.estimator.prediction import with_odometrys_velocity
from navmatch.tracking.estimator.settings import NOISE
from navmatch.tracking.estimator.state import (
    CLOCK,
    COMPASS,
    DIRECTION,
    HEIGHT_BIAS,
    POSITION,
    RECEIVER,
    SCALE,
    STATES,
    UNKNOWN_M,
    VELOCITY,
    Estimate,
    as_pair,
    rows,
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Innovation:
    """A measurement less what `estimate` expects of it."""

    estimate: Estimate
    miss: Array
    jacobian: Array
    sigma: float

    @property
    def covariance(self) -> Array:
        return self.jacobian @ self.estimate.covariance @ self.jacobian.T + self.sigma**2 * np.eye(len(self.miss))

    @property
    def chi_squared(self) -> float:
        return float(self.miss @ np.linalg.solve(self.covariance, self.miss))

    @property
    def passes_gate(self) -> bool:
        return self.chi_squared <= NOISE.gate

    def applied(self) -> Estimate:
        estimate = self.estimate
        gain = estimate.covariance @ self.jacobian.T @ np.linalg.inv(self.covariance)
        mean = estimate.mean + gain @ self.miss
        mean[SCALE] = max(mean[SCALE], 0.3 * estimate.scale)
        updated = estimate.transformed(mean, np.eye(STATES) - gain @ self.jacobian, self.sigma**2 * gain @ gain.T)
        return _with_unit_direction(updated) if updated.oriented else updated

    def applied_if_it_passes(self) -> Estimate:
        return self.applied() if self.passes_gate else self.estimate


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

    def weakened(self, times: float) -> "MapFix":
        return replace(
            self,
            sigma_m=self.sigma_m * times,
            direction_sigma_rad=self.direction_sigma_rad * times,
            scale_error=self.scale_error * times,
        )


def admits(estimate: Estimate, fix: MapFix) -> bool:
    """Whether the fix passes the gates of heading, scale and position."""
    if estimate.origin is None:
        return False
    for measure in (_direction, _scale, _position):
        innovation = measure(estimate, fix)
        if not innovation.passes_gate:
            return False
        estimate = innovation.applied()
    return True


def with_fix(estimate: Estimate, fix: MapFix) -> Estimate:
    """Corrected by a fix that is believed. Whatever contradicts it is forgotten first."""
    if not _direction(estimate, fix).passes_gate:
        estimate = estimate.reset(DIRECTION, 1, 0).reset(COMPASS, 1, 0)
    estimate = _direction(estimate, fix).applied()
    if not _scale(estimate, fix).passes_gate:
        estimate = estimate.at_height(fix.scale, 1).reset(HEIGHT_BIAS, 10, 0)
    estimate = _scale(estimate, fix).applied()
    if estimate.origin is None or estimate.sigma(POSITION) > UNKNOWN_M or not _position(estimate, fix).passes_gate:
        estimate = estimate.placed(fix.lon, fix.lat, UNKNOWN_M)
    return with_odometrys_velocity(_position(estimate, fix).applied())


def _direction(estimate: Estimate, fix: MapFix) -> Innovation:
    return Innovation(estimate, as_pair(fix.direction - estimate.direction), rows(DIRECTION), fix.direction_sigma_rad)


def _scale(estimate: Estimate, fix: MapFix) -> Innovation:
    return Innovation(estimate, np.array([fix.scale - estimate.scale]), rows(SCALE), fix.scale * fix.scale_error)


def _position(estimate: Estimate, fix: MapFix) -> Innovation:
    expected, jacobian = estimate.on_map(fix.point)
    return Innovation(estimate, as_pair(estimate.offset_m(fix.lon, fix.lat) - expected), jacobian, fix.sigma_m)


def with_heading(estimate: Estimate, heading_rad: float, sigma_rad: float, bias_rad: float) -> Estimate:
    """`sigma_rad` is of a reading's noise, and `bias_rad` of what persists."""
    direction = cmath.exp(1j * (heading_rad - estimate.motion.heading_rad - bias_rad * estimate.mean[COMPASS]))
    jacobian = rows(DIRECTION)
    jacobian[:, COMPASS] = as_pair(1j * direction * bias_rad)
    return Innovation(estimate, as_pair(direction - estimate.direction), jacobian, sigma_rad).applied_if_it_passes()


def with_height(estimate: Estimate, height_m: float, error: float, bias: float) -> Estimate:
    jacobian = rows(SCALE) * estimate.motion.height + rows(HEIGHT_BIAS) * bias * height_m
    return Innovation(estimate, height_m - jacobian @ estimate.mean, jacobian, error * height_m).applied_if_it_passes()


def with_scale(estimate: Estimate, scale: float, error: float) -> Estimate:
    innovation = Innovation(estimate, np.array([scale - estimate.scale]), rows(SCALE), scale * error)
    if innovation.passes_gate:
        return innovation.applied()
    # Before the map has given a heading, the scale is only a guess from a height, and a climb overrules it.
    return estimate if estimate.oriented else estimate.at_height(scale, error)


def with_velocity(estimate: Estimate, velocity_en_m_s: tuple[float, float], sigma_m_s: float) -> Estimate:
    miss = np.array(velocity_en_m_s[::-1]) - estimate.mean[VELOCITY]
    return Innovation(estimate, miss, rows(VELOCITY), sigma_m_s).applied_if_it_passes()


def receivers_innovation(estimate: Estimate, gnss: Gnss, readings_per_s: float = 1.0) -> Innovation:
    """The readings of one second together count as one."""
    expected, jacobian = estimate.position()
    bias_m = gnss.sigma_m * math.sqrt(1 - NOISE.receiver_white_share**2)
    miss = estimate.offset_m(gnss.lon, gnss.lat) - expected - bias_m * estimate.vector(RECEIVER)
    sigma_m = gnss.sigma_m * NOISE.receiver_white_share * math.sqrt(max(1.0, readings_per_s))
    return Innovation(estimate, as_pair(miss), jacobian + bias_m * rows(RECEIVER), sigma_m)


def with_receiver(estimate: Estimate, gnss: Gnss, readings_per_s: float) -> Estimate:
    if estimate.sigma(CLOCK) == 0:
        estimate = estimate.reset(CLOCK, NOISE.clock_s)
    if gnss.velocity_en_m_s:
        estimate = with_velocity(estimate, gnss.velocity_en_m_s, NOISE.receiver_m_s)
    return receivers_innovation(estimate, gnss, readings_per_s).applied()


def _with_unit_direction(estimate: Estimate) -> Estimate:
    unit = estimate.direction / abs(estimate.direction)
    along, across = as_pair(1j * unit), as_pair(unit)
    mean = estimate.mean.copy()
    mean[DIRECTION] = across
    jacobian = np.eye(STATES)
    jacobian[DIRECTION, DIRECTION] = np.outer(along, along)
    # A heading that is off by an angle also falls short, by about that angle's square.
    noise = np.zeros((STATES, STATES))
    noise[DIRECTION, DIRECTION] = (along @ estimate.covariance[DIRECTION, DIRECTION] @ along) ** 2 * np.outer(
        across, across
    )
    return estimate.transformed(mean, jacobian, noise)
