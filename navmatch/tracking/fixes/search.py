"""One search of the map for the local mosaic. It shares nothing that changes, so it may run on another thread."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from navmatch.core.geo import wrap_lon
from navmatch.core.priors import Prior
from navmatch.core.results import Fix, NoFix, Reason
from navmatch.locate.locator import Locator
from navmatch.tracking.estimator.measurements import MapFix
from navmatch.tracking.estimator.state import POSITION, Estimate
from navmatch.tracking.fixes.settings import FIXES
from navmatch.tracking.fixes.widening import Scope
from navmatch.tracking.mosaic.keyframes import Piece
from navmatch.tracking.mosaic.tiles import Overhead, Tile, mosaic_of

REACH_SPANS = 0.63  # from the mosaic's middle to its edge
REACH_MAP_PX = 160  # it grows to this, since fewer of the map's pixels hold little evidence,
MOST_REACH_SPANS = 2.0  # but no further than odometry holds its shape
LEAST_MAP_PX = 80  # along its side; a smaller one is not worth a search
HEADING_ERRORS_DEG = 8.0, 70.0  # the least that is searched; and past the second, every heading is
LEAST_SCALE_ERROR = 0.08
SLICED_SIDES = 5.0  # a radius of more mosaics than this would take too many frames in slices of the usual size
# What a match of a mosaic is off, beyond its own scatter; and what is added where an oblique view's relief is unknown.
SIGMA_SPANS, HEADING_SIGMA_DEG, SCALE_ERROR = 0.006, 0.5, 0.008
FLAT_HEADING_SIGMA_DEG, FLAT_SCALE_ERROR = 3.0, 0.07


@dataclass(frozen=True, eq=False, kw_only=True)
class Search:
    pieces: tuple[Piece, ...]
    guide: Estimate
    scope: Scope
    span: float  # of a frame, in odometry's units
    tilt_rad: float
    reachable_m: float
    largest_radius_m: float
    sliced: bool  # a frame is waiting, so only part of the work on the map is done
    deadline_ms: float | None


@dataclass(frozen=True, eq=False)
class Match:
    fix: MapFix
    margin_nats: float
    reach_m: float  # of the mosaic

    def novelty(self, earlier: "Match") -> float:
        """About what share of its ground the earlier match did not show."""
        shared = max(0.0, 1 - earlier.fix.distance_m(self.fix) / (2 * self.reach_m))
        return 1 - shared * min(1.0, earlier.reach_m / self.reach_m) ** 2


def search_map(locator: Locator, search: Search) -> Match | Reason:
    map_gsd_m = min(plane.gsd_m for plane in locator.reference.planes)
    scale = search.guide.scale * FIXES.scale_step**search.scope.scale_steps
    reach = min(max(REACH_MAP_PX * map_gsd_m / scale, REACH_SPANS * search.span), MOST_REACH_SPANS * search.span)
    reach *= max(1.0, search.scope.extent)
    tiles = _tiles(search, reach)
    if not tiles:
        return Reason.NO_TEXTURE
    mosaic = mosaic_of(tiles, reach)
    side_m = mosaic.cell * scale * math.sqrt(mosaic.planes[..., 0].size)
    if side_m < LEAST_MAP_PX * map_gsd_m:
        return Reason.MAP_TOO_COARSE

    prior = _prior(search, mosaic, scale)
    map_work_ms = None
    if search.sliced and prior.radius_m is not None:
        map_work_ms = FIXES.map_work_ms * max(1.0, prior.radius_m / (SLICED_SIDES * side_m)) ** 2
    visible, *others = (np.ascontiguousarray(plane) for plane in np.moveaxis(mosaic.planes, 2, 0))
    infrared = others[0] if others else None
    result = locator.locate(
        visible, infrared, prior, deadline_ms=search.deadline_ms, map_work_ms=map_work_ms, brief=True
    )
    if isinstance(result, NoFix):
        return result.reason
    assert result.margin_nats is not None
    fix = _map_fix(result, search, mosaic, tiles[-1])
    return Match(fix, result.margin_nats, reach * fix.scale)


def _tiles(search: Search, reach: float) -> list[Tile]:
    latest = search.pieces[-1]
    if search.scope.extent == 0:
        near = [latest]
    else:
        farthest = reach + search.span / 2
        near = [piece for piece in search.pieces if math.dist(piece.position[:2], latest.position[:2]) < farthest]
    return [piece.tile for piece in near if piece.tile]


def _prior(search: Search, mosaic: Overhead, scale: float) -> Prior:
    guide, scope = search.guide, search.scope
    heading_error_deg = max(HEADING_ERRORS_DEG[0], 2.5 * math.degrees(guide.heading_sigma_rad))
    any_heading = scope.wide or heading_error_deg > HEADING_ERRORS_DEG[1]
    scale_error = math.sqrt(FIXES.scale_step) - 1
    if scope.scale_steps == 0:
        scale_error = min(max(LEAST_SCALE_ERROR, 2.5 * guide.scale_error), scale_error)
    anywhere = guide.origin is None or scope.whole_map
    lat, lon, radius_m = (None, None, None) if anywhere else _circle(search, mosaic, scale, any_heading)
    return Prior(
        lat=lat,
        lon=lon,
        radius_m=radius_m,
        heading_deg=None if any_heading else math.degrees(cmath.phase(guide.direction)),
        heading_error_deg=min(heading_error_deg, 180),
        gsd_m=min(max(scale * mosaic.cell, 1e-4), 1e4),
        scale_error=scale_error,
    )


def _circle(search: Search, mosaic: Overhead, scale: float, any_heading: bool) -> tuple[float, float, float]:
    """The latitude, longitude and radius within which the mosaic's middle is sought."""
    guide, scope = search.guide, search.scope
    if any_heading or scope.scale_steps:  # the mosaic may lie to any side of the aircraft
        middle = guide.vector(POSITION)
        lever_m = 1.2 * abs(mosaic.middle - guide.motion.position) * scale
        radius_m = lever_m + (search.reachable_m if scope.wide else 2.2 * guide.sigma(POSITION))
    else:
        middle, jacobian = guide.on_map(mosaic.middle)
        radius_m = 3.5 * math.sqrt(np.linalg.eigvalsh(jacobian @ guide.covariance @ jacobian.T)[1])
    radius_m = min(max(radius_m, FIXES.least_radius_spans * search.span * scale), search.largest_radius_m)
    lon, lat = guide.lon_lat(middle + scope.offset * search.largest_radius_m).tolist()
    return lat, wrap_lon(lon), radius_m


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
