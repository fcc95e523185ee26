"""What the telemetry says, in the terms of odometry and of the estimator."""

import math

import numpy as np

from navmatch.core.camera import Camera, rotation
from navmatch.core.priors import Prior
from navmatch.maps.terrain import Terrain
from navmatch.pose.attitude import Attitude, camera_attitude
from navmatch.pose.level import MAX_TILT_DEG
from navmatch.tracking.bundle import UNKNOWN_TILT_RAD, Pose, Readings
from navmatch.tracking.estimator import POSITION, Estimate
from navmatch.tracking.views import Lens

READING_S = 0.5  # readings closer than this share their noise, and together count as one
COMPASS_SIGMA_DEG, SPEED_SIGMA_M_S = 4.0, 0.7
GIMBAL_NOISE_SHARE = 0.25
HEIGHT_NOISE = 0.06  # a share; the ground below is not quite the ground in sight
UNKNOWN_HEIGHT_MAP_PX = 300  # where nothing tells, the search for the scale starts here
TAKEOFF_ERROR, TAKEOFF_SIGMA_M = 0.2, 8.0  # by which the ground may lie above or below the take-off point
ANY_LENS = Camera.from_focal((100, 100), 100)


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

    def first_height(self, lens: Lens | None, map_gsd_m: float) -> tuple[float, float]:
        """In metres, and its error as a share."""
        if height_m := self._height_m(lens, None):
            return height_m, max(self.prior.scale_error / 2, HEIGHT_NOISE)
        if (above_m := self.prior.above_takeoff_m) is not None and self._camera and above_m > -1:
            height_m = max(above_m, 1.0)
            return height_m, min(1.0, math.hypot(TAKEOFF_ERROR, TAKEOFF_SIGMA_M / height_m))
        return UNKNOWN_HEIGHT_MAP_PX * map_gsd_m, 1.0

    def corrected(self, estimate: Estimate, lens: Lens | None, dt: float) -> Estimate:
        prior = self.prior
        repeats = math.sqrt(max(1.0, READING_S / dt))
        if self.attitude.heading_deg is not None:
            heading_rad = math.radians(self.attitude.heading_deg) + self._yaw_rad
            bias_rad = math.radians(prior.heading_error_deg) / 2
            estimate = estimate.with_heading(heading_rad, math.radians(COMPASS_SIGMA_DEG) * repeats, bias_rad)
        if height_m := self._height_m(lens, estimate):
            oblique = math.sqrt(1 - self._level_from_camera[2, 2] ** 2)
            estimate = estimate.with_height(height_m, HEIGHT_NOISE * repeats, prior.scale_error * (0.7 + oblique))
        if prior.velocity_en_m_s:
            estimate = estimate.with_velocity(prior.velocity_en_m_s, SPEED_SIGMA_M_S * repeats)
        return estimate

    def _height_m(self, lens: Lens | None, estimate: Estimate | None) -> float | None:
        prior = self.prior
        if prior.gsd_m and lens:
            focal_px = lens.pinhole.focal_px * lens.frame_px_per_px
            return float(prior.gsd_m * focal_px * max(self._level_from_camera[2, 2], 0.1) ** 1.5)
        if self._camera is None or prior.height_m:
            return prior.height_m if self._camera else None
        if self._terrain is None or prior.above_takeoff_m is None or prior.takeoff_elevation_m is None:
            return None
        if estimate is None or estimate.origin is None:
            return None
        below_m = self._terrain.heights_m(estimate.lon_lat(estimate.vector(POSITION)))[0]
        height_m = float(prior.takeoff_elevation_m + prior.above_takeoff_m - below_m)
        return height_m if height_m > 1 else None
