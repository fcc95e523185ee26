"""One search of the map for the local mosaic. It shares nothing that changes, so it may run on another thread."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from navmatch.core.geo import wrap_lon
from navmatch.core.priors import Prior
from navmatch.core.results import Fix, NoFix, Reason
from navmatch.locate.locator import Locator
from navmatch.tracking.estimator import POSITION, Estimate, MapFix
from navmatch.tracking.mosaic import Overhead, Tile, mosaic_of
from navmatch.tracking.run import Shot
from navmatch.tracking.widening import SCALE_RUNG, Look

REACH_SPANS, MOST_REACH_SPANS = 0.63, 2.0  # from the mosaic's middle to its edge
REACH_MAP_PX = 160  # a mosaic that covers fewer of the map's pixels holds too little evidence
LEAST_MAP_PX = 80  # along its side; and one this small is not worth a search
MAP_WORK_MS = 320  # of preparing the map in one search; what is left over waits for the next
MIN_RADIUS_SPANS = 0.2
LEAST_HEADING_ERROR_DEG, MOST_HEADING_ERROR_DEG = 8.0, 70.0
LEAST_SCALE_ERROR = 0.08
# What a match of a mosaic is off, beyond its own scatter; and what is added where an oblique view's relief is unknown.
SIGMA_SPANS, HEADING_SIGMA_DEG, SCALE_ERROR = 0.006, 0.5, 0.008
FLAT_HEADING_SIGMA_DEG, FLAT_SCALE_ERROR = 3.0, 0.07


@dataclass(frozen=True, eq=False)
class Search:
    shots: tuple[Shot, ...]
    guide: Estimate
    look: Look
    span: float  # of a frame, in odometry's units
    tilt_rad: float
    map_gsd_m: float
    reachable_m: float
    largest_radius_m: float


@dataclass(frozen=True, eq=False)
class Found:
    fix: MapFix
    margin_nats: float
    reach: float  # of the mosaic, in odometry's units


def search_map(locator: Locator, search: Search, deadline_ms: float | None) -> Found | Reason:
    scale = search.guide.scale * SCALE_RUNG**search.look.rung
    reach = max(REACH_SPANS * search.span, min(REACH_MAP_PX * search.map_gsd_m / scale, MOST_REACH_SPANS * search.span))
    reach *= max(1.0, search.look.extent)
    tiles = _tiles(search, reach)
    if not tiles:
        return Reason.NO_TEXTURE
    mosaic = mosaic_of(tiles, reach)
    if mosaic.cell * scale * math.sqrt(mosaic.planes[..., 0].size) < LEAST_MAP_PX * search.map_gsd_m:
        return Reason.MAP_TOO_COARSE
    visible, *others = (np.ascontiguousarray(plane) for plane in np.moveaxis(mosaic.planes, 2, 0))
    prior = _prior(search, mosaic, scale)
    infrared = others[0] if others else None
    result = locator.locate(visible, infrared, prior, deadline_ms=deadline_ms, map_work_ms=MAP_WORK_MS, brief=True)
    if isinstance(result, NoFix):
        return result.reason
    assert result.margin_nats is not None
    return Found(_map_fix(result, search, mosaic, tiles[-1]), result.margin_nats, reach)


def _tiles(search: Search, reach: float) -> list[Tile]:
    latest = search.shots[-1]
    if search.look.extent == 0:
        return [latest.tile] if latest.tile else []
    here = latest.keyframe.pose.position[:2]
    near = (shot for shot in search.shots if math.dist(shot.keyframe.pose.position[:2], here) < reach + search.span / 2)
    return [shot.tile for shot in near if shot.tile]


def _prior(search: Search, mosaic: Overhead, scale: float) -> Prior:
    guide, look = search.guide, search.look
    heading_error_deg = max(LEAST_HEADING_ERROR_DEG, 2.5 * math.degrees(guide.heading_sigma_rad))
    any_heading = look.any_heading or heading_error_deg > MOST_HEADING_ERROR_DEG
    scale_error = min(max(LEAST_SCALE_ERROR, 2.5 * guide.scale_error), math.sqrt(SCALE_RUNG) - 1)
    lat = lon = radius_m = None
    if guide.origin is not None:
        if any_heading or look.rung:  # the mosaic may lie to any side of the aircraft
            expected, radius_m = guide.vector(POSITION), abs(mosaic.middle - guide.motion.position) * scale * 1.2
            radius_m += search.reachable_m if look.wide else 2.2 * guide.sigma(POSITION)
        else:
            expected, slopes = guide.on_map(mosaic.middle)
            radius_m = 3.5 * math.sqrt(np.linalg.eigvalsh(slopes @ guide.covariance @ slopes.T)[1])
        radius_m = min(max(radius_m, MIN_RADIUS_SPANS * search.span * scale), search.largest_radius_m)
        lon, lat = guide.lon_lat(expected + look.offset * search.largest_radius_m).tolist()
        lon = wrap_lon(lon)
    return Prior(
        lat=lat,
        lon=lon,
        radius_m=radius_m,
        heading_deg=None if any_heading else math.degrees(cmath.phase(guide.direction)),
        heading_error_deg=min(heading_error_deg, 180),
        gsd_m=min(max(scale * mosaic.cell, 1e-4), 1e4),
        scale_error=math.sqrt(SCALE_RUNG) - 1 if look.rung else scale_error,
    )


def _map_fix(fix: Fix, search: Search, mosaic: Overhead, latest: Tile) -> MapFix:
    assert fix.lat is not None and fix.lon is not None and fix.heading_deg is not None
    assert fix.gsd_m and fix.error_budget
    scale = fix.gsd_m / mosaic.cell
    flat = (1 - latest.triangulated) * math.tan(search.tilt_rad)
    return MapFix(
        point=mosaic.middle,
        lon=fix.lon,
        lat=fix.lat,
        sigma_m=math.sqrt(np.trace(fix.error_budget.match) / 2 + (SIGMA_SPANS * search.span * scale) ** 2),
        direction=cmath.exp(1j * math.radians(fix.heading_deg)),
        direction_sigma_rad=math.radians(HEADING_SIGMA_DEG + flat * FLAT_HEADING_SIGMA_DEG),
        scale=scale,
        scale_error=SCALE_ERROR + flat * FLAT_SCALE_ERROR,
    )
