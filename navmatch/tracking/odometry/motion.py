"""What odometry says of one frame, and the velocity that its positions imply."""

from dataclasses import dataclass

import numpy as np

from navmatch.core.types import Array

UNKNOWN_SPEED_M_S = 25.0


@dataclass(frozen=True)
class Motion:
    """In odometry's own units and axes. A level position or velocity is x + iy. The defaults start a run."""

    position: complex = 0j
    altitude: float = 0.0
    height: float = 1.0
    heading_rad: float = 0.0
    velocity: complex = 0j
    velocity_variance: float = np.inf  # of each axis
    inliers: int = 0
    mount_sigma_rad: float = 0.0  # how far its vertical may lean, in a way that turns with the camera
    lean_sigma_rad: float = 0.0  # and in a way that does not
    acceleration: float = 0.0
    scale_breaks: int = 0  # how often the scale has had to be taken from the level of unmeasured ground


@dataclass(frozen=True, eq=False)
class Velocity:
    """A constant-acceleration Kalman filter. Both axes share one covariance, so the state is complex."""

    state: Array  # position, velocity, acceleration
    covariance: Array

    @classmethod
    def begun(cls, variance: float, metres: float, acceleration_m_s2: float) -> "Velocity":
        """`metres` is the length of odometry's unit."""
        sigmas = np.array([np.sqrt(variance), 4 * UNKNOWN_SPEED_M_S / metres, acceleration_m_s2 / 2 / metres])
        return cls(np.zeros(3, complex), np.diag(sigmas**2))

    @property
    def likely_acceleration(self) -> float:
        """One sigma of each axis, about zero."""
        return float(np.sqrt(abs(self.state[2]) ** 2 / 2 + self.covariance[2, 2] / 4))

    def predicted(self, dt: float, jerk: float) -> "Velocity":
        motion = np.array([[1, dt, dt**2 / 2], [0, 1, dt], [0, 0, 1]])
        wander = np.array(
            [[dt**5 / 20, dt**4 / 8, dt**3 / 6], [dt**4 / 8, dt**3 / 3, dt**2 / 2], [dt**3 / 6, dt**2 / 2, dt]]
        )
        return Velocity(motion @ self.state, motion @ self.covariance @ motion.T + jerk**2 * wander)

    def corrected(self, position: complex, variance: float) -> "Velocity":
        gain = self.covariance[:, 0] / (self.covariance[0, 0] + variance)
        return Velocity(
            self.state + gain * (position - self.state[0]), self.covariance - np.outer(gain, self.covariance[0])
        )
