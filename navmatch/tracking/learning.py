"""Between what a flight saves and the filters that learn it."""

import logging
import math

import numpy as np

from navmatch.core.camera import Camera
from navmatch.core.errors import InputError
from navmatch.core.geo import offsets_m, wrap_lon
from navmatch.core.priors import Prior
from navmatch.maps import ReferenceMap
from navmatch.tracking.estimator.settings import NOISE
from navmatch.tracking.estimator.state import CLOCK, MAP, POSITION, Estimate
from navmatch.tracking.frames.views import Lens
from navmatch.tracking.learnt import Learnt
from navmatch.tracking.odometry.bundle import FOCAL, PITCH, RADIAL, ROLL
from navmatch.tracking.odometry.window import Calibration

RADIAL_SIGMA = 0.03
ANY_LENS_SIGMAS = 0.15, 0.06  # of the focal length and the distortion, where there is no calibration
MOST_MOUNT_SIGMA_DEG = 2.0
AGEING = 1.5  # a lesson's errors grow by this between flights
SAME_CAMERA = 0.01

log = logging.getLogger(__name__)


def first_calibration(camera: Camera | None, prior: Prior, lens: Lens, learnt: Learnt | None) -> Calibration:
    if learnt is None:
        lens_sigmas = (max(camera.focal_error, 1e-3), RADIAL_SIGMA) if camera else ANY_LENS_SIGMAS
        mount_rad = math.radians(min(prior.attitude_error_deg, MOST_MOUNT_SIGMA_DEG))
        return Calibration(np.zeros(4), np.diag(np.array([*lens_sigmas, mount_rad, mount_rad]) ** -2))
    if abs(_focal_widths(lens) / learnt.focal_widths - 1) > SAME_CAMERA:
        raise InputError("what was learnt on an earlier flight belongs to another camera or calibration")
    mount_rad = math.radians(learnt.mount_sigma_deg)
    values = math.log(learnt.focal_factor), learnt.radial, *np.radians([learnt.mount_pitch_deg, learnt.mount_roll_deg])
    sigmas = AGEING * np.array([learnt.focal_sigma, learnt.radial_sigma, mount_rad, mount_rad])
    return Calibration(np.array(values), np.diag(sigmas**-2))


def with_learnt(estimate: Estimate, learnt: Learnt, reference: ReferenceMap) -> Estimate:
    """A map's offset holds for that map only, and less well the further from where it was learnt."""
    estimate = estimate.reset(CLOCK, 0, learnt.clock_offset_s)
    if learnt.map_name != reference.path.resolve().name:
        log.warning("the offset that was learnt is of the map %s, and is not used on this one", learnt.map_name)
        return estimate
    whole_m = estimate.whole_map_sigma_m
    if whole_m == 0:
        return estimate
    here = reference.planes[0].middle_lon_lat if estimate.origin is None else estimate.origin
    kept = math.exp(-math.hypot(*offsets_m(here, np.array([learnt.lon, learnt.lat]))) / NOISE.map_m)
    sigma = min(1.0, math.sqrt((kept * learnt.map_sigma_m / whole_m) ** 2 + 1 - kept**2))
    return estimate.reset(MAP, sigma, kept * np.array([learnt.map_north_m, learnt.map_east_m]) / whole_m)


def learnt_from(estimate: Estimate, calibration: Calibration, lens: Lens, reference: ReferenceMap) -> Learnt:
    sigmas = np.sqrt(np.linalg.inv(calibration.information).diagonal()).tolist()
    values = calibration.values.tolist()
    lon, lat = estimate.lon_lat(estimate.vector(POSITION)).tolist()
    whole_m = estimate.whole_map_sigma_m
    offset_m = whole_m * estimate.vector(MAP)
    return Learnt(
        map_name=reference.path.resolve().name,
        lat=lat,
        lon=wrap_lon(lon),
        map_east_m=offset_m.imag,
        map_north_m=offset_m.real,
        map_sigma_m=max(whole_m * estimate.sigma(MAP), 1e-3),
        focal_widths=_focal_widths(lens),
        focal_factor=math.exp(values[FOCAL]),
        focal_sigma=sigmas[FOCAL],
        radial=values[RADIAL],
        radial_sigma=sigmas[RADIAL],
        mount_pitch_deg=math.degrees(values[PITCH]),
        mount_roll_deg=math.degrees(values[ROLL]),
        mount_sigma_deg=math.degrees(max(sigmas[PITCH], sigmas[ROLL])),
        clock_offset_s=float(estimate.mean[CLOCK]),
        clock_sigma_s=estimate.sigma(CLOCK) or NOISE.clock_s,
    )


def _focal_widths(lens: Lens) -> float:
    return lens.pinhole.focal_px / lens.pinhole.size[0]
