"""One unbroken run of odometry: the motion that it gives for each frame, and the keyframes that a mosaic is made of."""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navmatch.core.geometry import angle_between
from navmatch.core.types import Array
from navmatch.tracking.bundle import ALTIMETER_SIGMA_M, CLIMB_ERROR, FOCAL, NOISE_PX, PITCH, Readings, Scale
from navmatch.tracking.mosaic import Tile, tile_of
from navmatch.tracking.motion import HARDEST_M_S2, Motion, Velocity
from navmatch.tracking.odometry import KEYFRAMES, Calibration, Keyframe, Odometry, Step
from navmatch.tracking.overlay import Overlay
from navmatch.tracking.streams import Seen
from navmatch.tracking.surface import surface_of
from navmatch.tracking.views import Pinhole

SHOTS = 24
SHOT_SPACING, SHOT_TURN_DEG = 0.12, 20.0  # heights; closer keyframes add little to a mosaic
RICH_INLIERS = 80
LOWEST_SHOT = 0.7  # heights
CLIMB_DRIFT = 0.06  # of the rate of climb, that may be taken for a level velocity
SCALE_LOST, SCALE_HELD = 0.08, 0.4  # shares of triangulated landmarks, which are what carries the scale
JITTER_FACTOR = 2.0
BEST_JITTER = 2e-4  # heights
LEAST_MOUNT_SIGMA_RAD = math.radians(0.4)
LEVEL_GROUND_RAD = math.radians(5.5)  # where no attitude is given, the ground is taken to be this level
CLEAR_CLIMB_M, CLEAR_CLIMB = 6.0, 0.05  # the second in heights


@dataclass(frozen=True, eq=False)
class Shot:
    """A keyframe, with all that its tile needs. That is made only when a search asks for it, on the search's thread."""

    keyframe: Keyframe
    partner: Keyframe | None
    landmarks: Array
    pinhole: Pinhole

    @cached_property
    def tile(self) -> Tile | None:
        return tile_of(surface_of(self.keyframe, self.partner, self.landmarks, self.pinhole))


class Run:
    def __init__(
        self, time_s: float, seen: Seen, readings: Readings, pinhole: Pinhole, calibration: Calibration, of_ground: bool
    ) -> None:
        self.sensor = seen.sensor
        self.lag_s = seen.lag_s
        self.time_s = time_s
        self.frames = 1
        self.odometry = Odometry(seen.view, readings, pinhole, calibration, of_ground)
        self.shots = deque([self._shot()], SHOTS)
        self._of_ground = of_ground
        self._readings = readings
        self._unmasked = seen.unmasked
        self._velocity: Velocity | None = None
        self._way, self._from_keyframe = np.zeros(3), np.zeros(3)
        self._scale_breaks, self._scale_held = 0, False
        self._move_per_s, self._turn_per_s = np.zeros(3), 0.0
        mount_rad, lean_rad = self._tilt_sigmas_rad()
        self.motion = Motion(self._position(), mount_sigma_rad=mount_rad, lean_sigma_rad=lean_rad)
        self._climbed_from = readings.altitude_m, self.motion

    @property
    def tilt_rad(self) -> float:
        """Of the frame's centre from straight down."""
        return math.acos(min(1.0, self.odometry.pose.world_from_camera[2, 2]))

    @property
    def span(self) -> float:
        """The side of a square with the area that the frame sees."""
        pinhole = self.odometry.pinhole
        return (
            self.odometry.height * math.sqrt(math.prod(pinhole.size) / math.cos(self.tilt_rad) ** 3) / pinhole.focal_px
        )

    def _tilt_sigmas_rad(self) -> tuple[float, float]:
        """Of the mount and of the lean. They move the camera against the ground, but not the ground itself."""
        if self._of_ground:
            return 0.0, 0.0
        odometry, readings = self.odometry, self._readings
        variances = np.linalg.inv(odometry.calibration.information).diagonal()
        lens = variances[FOCAL] * (math.sin(2 * self.tilt_rad) / 2) ** 2
        mount_rad = math.sqrt(variances[PITCH:].mean() + lens + LEAST_MOUNT_SIGMA_RAD**2)
        noise_rad = float(readings.tilt_sigma_rad.max())
        if readings.unknown_tilt.any():
            return mount_rad, min(noise_rad, LEVEL_GROUND_RAD) if odometry.levellings > 1 else noise_rad
        return mount_rad, noise_rad / math.sqrt(min(odometry.keyframes, KEYFRAMES))

    def scale_from_climb(self) -> Scale | None:
        """Each time that the altimeter and odometry agree on a clear climb or descent, their ratio is the scale."""
        altitude_m, (earlier_m, earlier) = self._readings.altitude_m, self._climbed_from
        way = abs(self.motion.position - earlier.position)
        if altitude_m is None or earlier_m is None or way > earlier.height:
            self._climbed_from = altitude_m, self.motion
            return None
        climb_m, climb = altitude_m - earlier_m, self.motion.altitude - earlier.altitude
        if abs(climb_m) < CLEAR_CLIMB_M or abs(climb) < CLEAR_CLIMB * earlier.height or climb_m * climb < 0:
            return None
        self._climbed_from = altitude_m, self.motion
        error = math.hypot(CLIMB_ERROR, ALTIMETER_SIGMA_M / climb_m, self.motion.lean_sigma_rad * way / climb)
        return Scale(climb_m / climb, error)

    def should_have_followed(self, time_s: float) -> bool:
        """Whether the last frame was so rich and so recent that the next must show some of the same ground."""
        dt = time_s - self.time_s
        return self.motion.inliers >= RICH_INLIERS and self.speed() * dt < 0.1 * self.span and dt < 0.6

    def speed(self) -> float:
        """Between the last two frames."""
        return float(np.linalg.norm(self._move_per_s))

    def followed(
        self, time_s: float, seen: Seen, readings: Readings, scale: Scale, acceleration_m_s2: float, overlay: Overlay
    ) -> bool:
        """Carry the run on to this frame, if that can be done."""
        dt = time_s - self.time_s
        odometry = self.odometry
        # Turns end abruptly, so where frames are far apart only part of the last one is expected again.
        step = odometry.follow(seen.view, readings, self._move_per_s * dt, self._turn_per_s * dt / (1 + dt), scale)
        if step is None or not self._possible(step, dt, scale):
            return False
        before, homography = odometry.pose, odometry.homography(step.pose)
        # Each adjustment moves the whole window a little. Taken from the keyframe, the velocity is spared that.
        from_keyframe = step.pose.position - step.solution.bundle.poses[-2].position
        self._move_per_s = (from_keyframe - self._from_keyframe) / dt
        self._from_keyframe = from_keyframe
        if odometry.advance(step):
            self._from_keyframe = np.zeros(3)
            overlay.learn(self._unmasked, seen.unmasked, homography)
            self._unmasked = seen.unmasked
            self._add_shot()
        self._way = self._way + self._move_per_s * dt
        self._turn_per_s = math.remainder(odometry.pose.yaw_rad - before.yaw_rad, math.tau) / dt
        self.motion = self._motion(step, dt, scale, acceleration_m_s2)
        self.time_s, self.frames, self._readings = time_s, self.frames + 1, readings
        return True

    def _possible(self, step: Step, dt: float, scale: Scale) -> bool:
        """A picture that jumps, as a loop does, is no motion that an aircraft made."""
        if self.frames < 3 or self._of_ground:
            return True
        miss = np.linalg.norm(step.pose.position - self.odometry.pose.position - self._move_per_s * dt)
        return bool(miss < HARDEST_M_S2 * dt**2 / scale.metres * (1 + 3 * scale.error) + 0.05 * self.odometry.height)

    def _motion(self, step: Step, dt: float, scale: Scale, acceleration_m_s2: float) -> Motion:
        odometry = self.odometry
        noise_px = max(float(np.nanmedian(step.solution.errors_px[-1])), 0.05)
        variance = np.trace(step.solution.last_covariance[:2, :2]) * (JITTER_FACTOR * noise_px / NOISE_PX) ** 2
        variance += (BEST_JITTER * odometry.height) ** 2
        velocity = self._velocity or Velocity.begun(variance, scale.metres, acceleration_m_s2)
        velocity = velocity.predicted(dt, acceleration_m_s2 / 2 / scale.metres)
        self._velocity = velocity.corrected(complex(*self._way[:2]), variance)
        mount_rad, lean_rad = self._tilt_sigmas_rad()
        return Motion(
            position=self._position(),
            altitude=-float(odometry.pose.position[2]),
            height=odometry.height,
            heading_rad=odometry.pose.yaw_rad,
            velocity=complex(self._velocity.state[1]),
            velocity_variance=float(self._velocity.covariance[1, 1] + (CLIMB_DRIFT * self._move_per_s[2]) ** 2),
            acceleration=self._velocity.likely_acceleration,
            inliers=step.inliers,
            mount_sigma_rad=mount_rad,
            lean_sigma_rad=lean_rad,
            scale_breaks=self._scale_breaks,
        )

    def _position(self) -> complex:
        return complex(*self.odometry.followed_point(self.odometry.pose)[:2])

    def _shot(self) -> Shot:
        odometry = self.odometry
        return Shot(odometry.keyframe, odometry.stereo_partner(), odometry.surface_points, odometry.pinhole)

    def _add_shot(self) -> None:
        """The latest keyframe is always a shot. It takes the place of one that lies close to the one before."""
        if len(self.shots) > 1:
            earlier, last = self.shots[-2].keyframe.pose, self.shots[-1].keyframe.pose
            close = np.linalg.norm(last.position - earlier.position) < SHOT_SPACING * self.odometry.height
            if close and angle_between(math.degrees(last.yaw_rad), math.degrees(earlier.yaw_rad)) < SHOT_TURN_DEG:
                self.shots.pop()
        if self.odometry.tipped:  # the earlier shots no longer lie where they did
            self.shots.clear()
        if self._scale_held and self.odometry.triangulated < SCALE_LOST:
            self._scale_breaks, self._scale_held = self._scale_breaks + 1, False
        if not self._scale_held and self.odometry.triangulated > SCALE_HELD:
            self._scale_held = True
            if self._scale_breaks:  # nor are they to the same scale
                self._scale_breaks += 1
                self.shots.clear()
        # A climb shows little of how it drifts sideways, so views from much lower would misplace the aircraft.
        while (
            self.shots
            and self.odometry.ground_z - self.shots[0].keyframe.pose.position[2] < LOWEST_SHOT * self.odometry.height
        ):
            self.shots.popleft()
        self.shots.append(self._shot())
