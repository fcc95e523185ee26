"""What the telemetry says, in the terms of odometry and of the estimator."""

import math

import numpy as np

from navmatch.core.camera import Camera, rotation
from navmatch.core.geo import offsets_m
from navmatch.core.gnss import Gnss
from navmatch.core.priors import Prior
from navmatch.core.types import Array
from navmatch.maps.terrain import Terrain
from navmatch.pose.attitude import Attitude, camera_attitude
from navmatch.pose.level import MAX_TILT_DEG
from navmatch.tracking.estimator.measurements import with_heading, with_height, with_velocity
from navmatch.tracking.estimator.state import POSITION, Estimate
from navmatch.tracking.frames.views import Lens
from navmatch.tracking.odometry.bundle import UNKNOWN_TILT_RAD, Pose, Readings

READING_S = 0.5  # readings closer than this share their noise, and together count as one
COMPASS_SIGMA_DEG, SPEED_SIGMA_M_S = 4.0, 0.7
RELIEF_S = 15.0
GIMBAL_NOISE_SHARE = 0.25
HEIGHT_NOISE = 0.06  # a share; the ground below is not quite the ground in sight
UNKNOWN_HEIGHT_MAP_PX = 300  # where nothing tells, the search for the scale starts here
TAKEOFF_ERROR, TAKEOFF_SIGMA_M = 0.2, 8.0  # by which the ground may lie above or below the take-off point
ON_GROUND_M = 0.7
ANY_LENS = Camera.from_focal((100, 100), 100)


class Altimeter:
    """The climb since the last frame, and whether the aircraft has left the ground."""

    def __init__(self) -> None:
        self.climb_m = 0.0
        self.airborne = False
        self._above_m: float | None = None
        self._first_place: Array | None = None

    def read(self, prior: Prior, gnss: Gnss | None, has_flown: bool) -> None:
        above_m = prior.above_takeoff_m
        self.climb_m = 0.0 if above_m is None or self._above_m is None else above_m - self._above_m
        self._above_m = above_m
        moving = has_flown or math.hypot(*prior.velocity_en_m_s or (0, 0)) > 3 * SPEED_SIGMA_M_S
        if moving or above_m is None or abs(above_m) > ON_GROUND_M or (gnss and self._has_moved(gnss)):
            self.airborne = True

    def _has_moved(self, gnss: Gnss) -> bool:
        """Some loggers write a height of zero throughout."""
        place = np.array([gnss.lon, gnss.lat])
        if self._first_place is None:
            self._first_place = place
        return math.hypot(*offsets_m(self._first_place, place)) > 2 * gnss.sigma_m


class Instruments:
    """One moment's telemetry, for one camera. `camera` is None where there is no calibration."""

    def __init__(self, prior: Prior, camera: Camera | None, terrain: Terrain | None) -> None:
        self.prior, self._camera, self._terrain = prior, camera, terrain
        self.attitude: Attitude = camera_attitude(prior, camera or ANY_LENS)
        self._level_from_camera = rotation(0, self.attitude.pitch_deg, self.attitude.roll_deg)
        # Odometry's yaw is not quite the heading of Z-Y-X angles, where the camera both pitches and rolls.
        self._yaw_rad = Pose(np.zeros(3), self._level_from_camera).yaw_rad

    @property
    def too_steep(self) -> bool:
        return bool(self._level_from_camera[2, 2] < math.cos(math.radians(MAX_TILT_DEG)))

    @property
    def readings(self) -> Readings:
        sigmas_rad = np.radians([self.attitude.pitch_error_deg, self.attitude.roll_error_deg])
        if self.prior.gimballed:  # a gimbal holds steady, and nearly all its error is a bias
            sigmas_rad = np.where(sigmas_rad > UNKNOWN_TILT_RAD, sigmas_rad, GIMBAL_NOISE_SHARE * sigmas_rad)
        return Readings(self._level_from_camera[2], sigmas_rad, self.prior.above_takeoff_m if self._camera else None)

    def headings_deg(self, yaw_rad: float) -> tuple[float, float | None]:
        """The camera's heading and the aircraft's. Under a gimbal the camera does not tell the aircraft's."""
        camera_deg = math.degrees(yaw_rad - self._yaw_rad) % 360
        if self.prior.gimballed:
            return camera_deg, self.prior.airframe_heading_deg
        return camera_deg, (camera_deg - self.attitude.heading_offset_deg) % 360

    def at_first_height(self, estimate: Estimate, lens: Lens | None, map_gsd_m: float) -> Estimate:
        if height_m := self._height_m(lens, estimate):
            return estimate.at_height(height_m, max(self.prior.scale_error / 2, HEIGHT_NOISE))
        above_m = self.prior.above_takeoff_m
        if above_m is None or above_m < -1 or self._camera is None:
            return estimate.at_height(UNKNOWN_HEIGHT_MAP_PX * map_gsd_m, 1.0)
        height_m = max(above_m, 1.0)
        return estimate.at_height(height_m, min(1.0, math.hypot(TAKEOFF_ERROR, TAKEOFF_SIGMA_M / height_m)))

    def corrected(self, estimate: Estimate, lens: Lens | None, dt: float) -> Estimate:
        prior = self.prior
        repeats = math.sqrt(max(1.0, READING_S / dt))
        if self.attitude.heading_deg is not None:
            heading_rad = math.radians(self.attitude.heading_deg) + self._yaw_rad
            bias_rad = math.radians(prior.heading_error_deg) / 2
            estimate = with_heading(estimate, heading_rad, math.radians(COMPASS_SIGMA_DEG) * repeats, bias_rad)
        if height_m := self._height_m(lens, estimate):
            oblique = math.sqrt(1 - self._level_from_camera[2, 2] ** 2)
            # Odometry measures the ground in sight, whose difference from the ground below changes only slowly.
            slow = math.sqrt(max(1.0, RELIEF_S / dt)) if estimate.motion.inliers else repeats
            estimate = with_height(estimate, height_m, HEIGHT_NOISE * slow, prior.scale_error * (0.7 + oblique))
        if prior.velocity_en_m_s:
            estimate = with_velocity(estimate, prior.velocity_en_m_s, SPEED_SIGMA_M_S * repeats)
        return estimate

    def _height_m(self, lens: Lens | None, estimate: Estimate) -> float | None:
        prior = self.prior
        if prior.gsd_m and lens:
            focal_px = lens.pinhole.focal_px * lens.frame_px_per_px
            return float(prior.gsd_m * focal_px * max(self._level_from_camera[2, 2], 0.1) ** 1.5)
        if self._camera is None:  # a height says nothing of the scale without a focal length
            return None
        if prior.height_m:
            return prior.height_m
        if self._terrain is None or prior.above_takeoff_m is None or prior.takeoff_elevation_m is None:
            return None
        if estimate.origin is None:
            return None
        below_m = self._terrain.heights_m(estimate.lon_lat(estimate.vector(POSITION)))[0]
        height_m = float(prior.takeoff_elevation_m + prior.above_takeoff_m - below_m)
        return height_m if height_m > 1 else None
