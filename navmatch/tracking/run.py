"""One unbroken run of odometry: the motion that it gives for each frame, and the pieces of its mosaic."""

import math

import numpy as np

from navmatch.core.types import Array
from navmatch.tracking.frames.streams import Usable
from navmatch.tracking.frames.views import Pinhole
from navmatch.tracking.mosaic.keyframes import Pieces
from navmatch.tracking.odometry.bundle import ALTIMETER_SIGMA_M, CLIMB_ERROR, FOCAL, NOISE_PX, PITCH, Readings, Scale
from navmatch.tracking.odometry.motion import Motion, Velocity
from navmatch.tracking.odometry.window import KEYFRAMES, Calibration, Odometry, Step

HARDEST_M_S2 = 25.0  # no aircraft that navigates by the ground manoeuvres harder
JUMP_HEIGHTS = 0.05  # a smaller step that nothing explains may be odometry's own
SHORTEST_STEP_S = 0.02  # frames that are stamped closer than this arrived in a burst
RICH_INLIERS = 80
SPARSE_SPANS = 0.3  # with more than this between frames, odometry often breaks though nothing is wrong
JITTER_FACTOR = 2.0  # the corners' errors are not independent, as an adjustment takes them to be
BEST_JITTER_HEIGHTS = 2e-4
CLIMB_DRIFT = 0.06  # of the rate of climb, that may be taken for a level velocity
CLEAR_CLIMB_M = 6.0
CLEAR_CLIMB_HEIGHTS = 0.05
LEAST_MOUNT_SIGMA_RAD = math.radians(0.4)
LEVEL_GROUND_RAD = math.radians(5.5)  # where no attitude is given, the ground is taken to be this level


class Run:
    def __init__(
        self,
        time_s: float,
        frame: Usable,
        readings: Readings,
        pinhole: Pinhole,
        calibration: Calibration,
        of_ground: bool,
    ) -> None:
        self.sensor = frame.sensor
        self.lag_s = frame.lag_s
        self.time_s = time_s
        self.frames = 1
        self.odometry = Odometry(frame.view, readings, pinhole, calibration, of_ground)
        self.pieces = Pieces()
        self.pieces.add(self.odometry)
        self._readings = readings
        self._unmasked_keyframe = frame.unmasked
        self._velocity: Velocity | None = None
        self._way = np.zeros(3)
        self._from_keyframe = np.zeros(3)
        self._move_per_s = np.zeros(3)
        self._turn_per_s = 0.0
        self._last_move = math.inf
        self.motion = self._motion(inliers=0)
        self._climbed_from = readings.altitude_m, self.motion

    @property
    def tilt_rad(self) -> float:
        """Of the frame's centre from straight down."""
        return math.acos(min(max(self.odometry.pose.world_from_camera[2, 2], 0.2), 1.0))

    @property
    def span(self) -> float:
        """The side of a square with the area that the frame sees."""
        pinhole = self.odometry.pinhole
        side_px = math.sqrt(math.prod(pinhole.size) / math.cos(self.tilt_rad) ** 3)
        return self.odometry.height * side_px / pinhole.focal_px

    @property
    def speed(self) -> float:
        """Between the last two frames."""
        return float(np.linalg.norm(self._move_per_s))

    @property
    def is_sparse(self) -> bool:
        """Whether its frames lie far apart, as a survey's stills do. A run of one frame counts as such."""
        return self._last_move > SPARSE_SPANS * self.span

    def must_overlap(self, time_s: float) -> bool:
        """Whether the last frame was so rich and so recent that this one must show some of the same ground."""
        dt = time_s - self.time_s
        return self.motion.inliers >= RICH_INLIERS and self.speed * dt < 0.1 * self.span and dt < 0.6

    def follow(self, time_s: float, frame: Usable, readings: Readings, scale: Scale, acceleration_m_s2: float) -> bool:
        """Carry the run on to this frame, if that can be done."""
        dt = time_s - self.time_s
        # Turns end abruptly, so where frames are far apart only part of the last one is expected again.
        step = self.odometry.follow(
            frame.view, readings, self._move_per_s * dt, self._turn_per_s * dt / (1 + dt), scale
        )
        if step is None or self._is_jump(step, dt, scale):
            return False
        self._measure_velocity(step, dt, scale, acceleration_m_s2)
        homography = self.odometry.homography(step.pose)
        if self.odometry.advance(step):
            frame.overlay.learn(self._unmasked_keyframe, frame.unmasked, homography)
            self._unmasked_keyframe = frame.unmasked
            self._from_keyframe = np.zeros(3)
            self.pieces.add(self.odometry)
        self.time_s = time_s
        self.frames += 1
        self._readings = readings
        self.motion = self._motion(step.inliers)
        return True

    def scale_from_climb(self) -> Scale | None:
        """Each time that the altimeter and odometry agree on a clear climb or descent, their ratio is the scale."""
        altitude_m = self._readings.altitude_m
        earlier_m, earlier = self._climbed_from
        way = abs(self.motion.position - earlier.position)
        if altitude_m is None or earlier_m is None or way > earlier.height:
            self._climbed_from = altitude_m, self.motion
            return None
        climb_m = altitude_m - earlier_m
        climb = self.motion.altitude - earlier.altitude
        if abs(climb_m) < CLEAR_CLIMB_M or abs(climb) < CLEAR_CLIMB_HEIGHTS * earlier.height or climb_m * climb < 0:
            return None
        self._climbed_from = altitude_m, self.motion
        error = math.hypot(CLIMB_ERROR, ALTIMETER_SIGMA_M / climb_m, self.motion.lean_sigma_rad * way / climb)
        return Scale(climb_m / climb, error)

    def _is_jump(self, step: Step, dt: float, scale: Scale) -> bool:
        """A picture that jumps, as a loop does, is no motion that an aircraft made."""
        if self.frames < 3:
            return False
        miss = np.linalg.norm(_from_keyframe(step) - self._from_keyframe - self._move_per_s * dt)
        possible = HARDEST_M_S2 * dt**2 / scale.metres * (1 + 3 * scale.error)
        return bool(miss > possible + JUMP_HEIGHTS * self.odometry.height)

    def _measure_velocity(self, step: Step, dt: float, scale: Scale, acceleration_m_s2: float) -> None:
        move = _from_keyframe(step) - self._from_keyframe
        self._from_keyframe = self._from_keyframe + move
        self._way = self._way + move
        self._move_per_s = move / max(dt, SHORTEST_STEP_S)
        self._last_move = float(np.linalg.norm(move))
        self._turn_per_s = math.remainder(step.pose.yaw_rad - self.odometry.pose.yaw_rad, math.tau) / max(
            dt, SHORTEST_STEP_S
        )

        noise_px = max(float(np.nanmedian(step.solution.errors_px[-1])), 0.05)
        variance = np.trace(step.solution.last_covariance[:2, :2]) * (JITTER_FACTOR * noise_px / NOISE_PX) ** 2
        variance += (BEST_JITTER_HEIGHTS * self.odometry.height) ** 2
        velocity = self._velocity or Velocity.begun(variance, scale.metres, acceleration_m_s2)
        velocity = velocity.predicted(dt, jerk=acceleration_m_s2 / 2 / scale.metres)
        self._velocity = velocity.corrected(complex(*self._way[:2]), variance)

    def _motion(self, inliers: int) -> Motion:
        odometry, velocity = self.odometry, self._velocity
        mount_sigma_rad, lean_sigma_rad = self._tilt_sigmas_rad()
        climbing = (CLIMB_DRIFT * self._move_per_s[2]) ** 2
        return Motion(
            position=complex(*odometry.followed_point(odometry.pose)[:2]),
            altitude=-float(odometry.pose.position[2]),
            height=odometry.height,
            heading_rad=odometry.pose.yaw_rad,
            velocity=complex(velocity.state[1]) if velocity else 0j,
            velocity_variance=float(velocity.covariance[1, 1] + climbing) if velocity else math.inf,
            acceleration=velocity.likely_acceleration if velocity else 0.0,
            inliers=inliers,
            mount_sigma_rad=mount_sigma_rad,
            lean_sigma_rad=lean_sigma_rad,
            scale_breaks=odometry.scale_breaks,
        )

    def _tilt_sigmas_rad(self) -> tuple[float, float]:
        """Of the mount and of the lean. They move the camera against the ground, but not the ground itself."""
        odometry = self.odometry
        if odometry.of_ground:
            return 0.0, 0.0
        variances = np.linalg.inv(odometry.calibration.information).diagonal()
        by_lens = variances[FOCAL] * (math.sin(2 * self.tilt_rad) / 2) ** 2
        mount_rad = math.sqrt(variances[PITCH:].mean() + by_lens + LEAST_MOUNT_SIGMA_RAD**2)
        noise_rad = float(self._readings.tilt_sigma_rad.max())
        if not self._readings.unknown_tilt.any():
            return mount_rad, noise_rad / math.sqrt(min(odometry.keyframes, KEYFRAMES))
        return mount_rad, LEVEL_GROUND_RAD if odometry.levellings > 1 else noise_rad


def _from_keyframe(step: Step) -> Array:
    """Each adjustment moves the whole window a little. A move from the keyframe is spared that."""
    return step.pose.position - step.solution.bundle.poses[-2].position
