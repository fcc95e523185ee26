"""A simulated mission for an autopilot: a take-off with GNSS, its loss, a cloud, and its return."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyproj

from navmatch.core.camera import BODY_FROM_OPTICAL, Camera, rotation
from navmatch.core.geo import Georeference, Grid, moved
from navmatch.core.geometry import centre, shift
from navmatch.core.types import Array
from navmatch.simulation.gates import Truth
from navmatch.simulation.scene import CRS, GSD_M, ORIGIN_M, make_scene, write_scene
from navmatch.simulation.shots import exposed, shoot

CAMERA = Camera.from_focal((384, 384), 384, focal_error=0.02)
TAKEOFF_ALTITUDE_M = 400.0
MAP_OFFSET_SIGMA_M = 4.0
GNSS_WANDER_M = 1.5
ATTITUDE_WANDER_DEG = np.array([3, 0.7, 0.7])  # heading, pitch and roll
LENS_ABOVE_GROUND_M = 0.2
CLOUD = 235


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Times are seconds since the autopilot's boot. The climb runs into a circle."""

    takeoff_s: float = 22.0
    climbed_s: float = 44.0
    without_gnss_s: tuple[float, float] = (62.0, 98.0)
    cloud_s: tuple[float, float] = (76.0, 86.0)
    end_s: float = 114.0
    height_m: float = 110.0
    speed_m_s: float = 12.0
    radius_m: float = 130.0
    seed: int = 1


class Route:
    """Where the aircraft is. It gathers speed and height smoothly, and its receiver's error wanders."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        side_px = round(2 * (plan.radius_m + 1.5 * plan.height_m) / GSD_M)
        self.size = side_px, side_px
        grid = Grid(np.array([[GSD_M, 0, ORIGIN_M[0]], [0, -GSD_M, ORIGIN_M[1]], [0, 0, 1]]))
        self.georeference = Georeference(pyproj.CRS(CRS).to_wkt(), grid, self.size)
        self._middle = self.georeference.lon_lat(centre(self.size))
        self._phases = np.random.default_rng([plan.seed, 1]).uniform(0, 2 * np.pi, 2)

    def truth_at(self, time_s: float) -> Truth:
        plan = self.plan
        climb_s = plan.climbed_s - plan.takeoff_s
        share = min(max((time_s - plan.takeoff_s) / climb_s, 0), 1)
        ease = 3 * share**2 - 2 * share**3
        speed_m_s = plan.speed_m_s * ease
        flown_m = plan.speed_m_s * (climb_s * (share**3 - share**4 / 2) + max(time_s - plan.climbed_s, 0))
        turn = flown_m / plan.radius_m
        bank_deg = math.degrees(math.atan(speed_m_s**2 / plan.radius_m / 9.81))
        lon, lat = moved(self._middle, plan.radius_m * np.array([-math.cos(turn), math.sin(turn)])).tolist()
        east_m, north_m = (GNSS_WANDER_M * np.sin(time_s / 25 + self._phases)).tolist()
        lost_s, back_s = plan.without_gnss_s
        return Truth(
            lat=lat,
            lon=lon,
            above_takeoff_m=plan.height_m * ease,
            takeoff_altitude_m=TAKEOFF_ALTITUDE_M,
            velocity_en_m_s=(speed_m_s * math.sin(turn), speed_m_s * math.cos(turn)),
            heading_deg=math.degrees(turn),
            pitch_deg=ease * (-5 + 2 * math.sin(0.9 * time_s)),
            roll_deg=bank_deg + 2 * ease * math.sin(1.3 * time_s),
            gnss_error_en_m=None if lost_s < time_s < back_s else (east_m, north_m),
        )


class Scenery:
    """What the camera sees along a route, and a map of another date that lies a few metres off."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._rng = np.random.default_rng([route.plan.seed, 2])
        self.map_offset_m = self._rng.normal(size=2) * MAP_OFFSET_SIGMA_M
        self._phases = self._rng.uniform(0, 2 * np.pi, 3)
        self._ground = make_scene(route.size, route.plan.seed, date=1)[..., :3].astype(np.float32)
        self._px_from_north_east = np.linalg.inv(route.georeference.metres_from_pixels(centre(route.size)))[:, ::-1]

    def write_map(self, path: Path) -> None:
        east_m, north_m = (ORIGIN_M + self.map_offset_m).tolist()
        write_scene(path, make_scene(self._route.size, self._route.plan.seed)[..., :3], (east_m, north_m))

    def frame_at(self, time_s: float) -> Array:
        """Taken at an attitude that differs a little from the one that the autopilot reports."""
        truth = self._route.truth_at(time_s)
        errors_deg = ATTITUDE_WANDER_DEG * np.sin(time_s / 15 + self._phases)
        attitude_deg = np.array([truth.heading_deg, truth.pitch_deg, truth.roll_deg]) + errors_deg
        rays = rotation(*attitude_deg) @ BODY_FROM_OPTICAL @ np.linalg.inv(CAMERA.matrix)
        px_from_rays = np.eye(3)
        px_from_rays[:2, :2] = self._px_from_north_east * (truth.above_takeoff_m + LENS_ABOVE_GROUND_M)
        below_px = self._route.georeference.pixels(np.array([truth.lon, truth.lat]))
        pixels = shoot(self._ground, shift(*below_px) @ px_from_rays @ rays, CAMERA.size)
        first_s, last_s = self._route.plan.cloud_s
        if first_s <= time_s < last_s:
            pixels[:] = CLOUD
        return exposed(pixels, self._rng)
