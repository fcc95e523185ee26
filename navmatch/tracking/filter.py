"""A constant-velocity Kalman filter on the ellipsoid. It holds none of the map's error, which never averages away."""

from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.geo import moved, offsets_m
from navmatch.core.types import Array

UNKNOWN_SPEED_M_S = 25.0
POSITION, VELOCITY = slice(0, 2), slice(2, 4)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`covariance` is of metres east and north, then of metres a second."""

    time_s: float
    lon_lat: Array
    velocity: Array
    covariance: Array
    acceleration_m_s2: float

    @classmethod
    def first(cls, time_s: float, lon_lat: Array, noise_m2: Array, acceleration_m_s2: float) -> "Estimate":
        covariance = np.eye(4) * UNKNOWN_SPEED_M_S**2
        covariance[POSITION, POSITION] = noise_m2
        return cls(time_s, lon_lat, np.zeros(2), covariance, acceleration_m_s2)

    @property
    def sigma_m(self) -> float:
        return float(np.sqrt(np.trace(self.covariance[POSITION, POSITION]) / 2))

    def at(self, time_s: float) -> "Estimate":
        dt = time_s - self.time_s
        motion = np.kron([[1, dt], [0, 1]], np.eye(2))
        wander = np.kron([[abs(dt) ** 3 / 3, dt**2 / 2], [dt**2 / 2, abs(dt)]], np.eye(2)) * self.acceleration_m_s2**2
        covariance = motion @ self.covariance @ motion.T + wander
        return replace(self, time_s=time_s, lon_lat=moved(self.lon_lat, self.velocity * dt), covariance=covariance)

    def surprise(self, lon_lat: Array, noise_m2: Array) -> float:
        """Chi-squared, on two degrees of freedom."""
        miss = offsets_m(self.lon_lat, lon_lat)
        return float(miss @ np.linalg.solve(self.covariance[POSITION, POSITION] + noise_m2, miss))

    def corrected(self, lon_lat: Array, noise_m2: Array) -> "Estimate":
        gain = self.covariance[:, POSITION] @ np.linalg.inv(self.covariance[POSITION, POSITION] + noise_m2)
        change = gain @ offsets_m(self.lon_lat, lon_lat)
        covariance = self.covariance - gain @ self.covariance[POSITION]
        lon_lat, velocity = moved(self.lon_lat, change[POSITION]), self.velocity + change[VELOCITY]
        return replace(self, lon_lat=lon_lat, velocity=velocity, covariance=(covariance + covariance.T) / 2)

    def stepped(self, time_s: float, step_m: Array, drift_m2: float, jitter_m2: float) -> "Estimate":
        """Advance by a measured step. Its `drift_m2` adds up from step to step; its `jitter_m2` cancels."""
        dt = time_s - self.time_s
        before = self.covariance[VELOCITY, VELOCITY] + self.acceleration_m_s2**2 * dt * np.eye(2)
        gain = before @ np.linalg.inv(before + (drift_m2 + jitter_m2) / dt**2 * np.eye(2))
        covariance = np.zeros((4, 4))
        covariance[POSITION, POSITION] = self.covariance[POSITION, POSITION] + drift_m2 * np.eye(2)
        covariance[VELOCITY, VELOCITY] = before - gain @ before
        velocity = self.velocity + gain @ (step_m / dt - self.velocity)
        return Estimate(time_s, moved(self.lon_lat, step_m), velocity, covariance, self.acceleration_m_s2)
