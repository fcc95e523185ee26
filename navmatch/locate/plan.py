"""From priors to the searches that are tried in turn."""

import math
from dataclasses import replace

import numpy as np

from navmatch.core.geo import moved, offsets_m
from navmatch.core.geometry import angle_between
from navmatch.core.priors import Prior
from navmatch.core.results import NoFix, Reason
from navmatch.core.types import Array, Size
from navmatch.maps import ReferenceMap
from navmatch.maps.plane import Plane
from navmatch.matching.search import Area, Search

WIDENING = 3.0  # times the stated error
HEADING_SLACK_DEG, SCALE_SLACK = 1.5, 0.02  # what a measured heading and scale may themselves be off
MIN_SPAN_PX = 40


def first_search(reference: ReferenceMap, prior: Prior, offset_m: Array, slack_m: float, size: Size) -> Search | NoFix:
    """What the priors ask for. The frame's centre lies `offset_m` east and north of the aircraft, within `slack_m`."""
    if prior.lat is None or prior.lon is None or prior.radius_m is None:
        areas = [Area(plane, plane.box_m(plane.zone_px)) for plane in reference.planes]
    elif not (areas := _near(reference, moved(np.array([prior.lon, prior.lat]), offset_m), prior.radius_m + slack_m)):
        swapped = abs(prior.lon) <= 90 and _near(reference, np.array([prior.lat, prior.lon]), prior.radius_m)
        hint = " It would be on it if latitude and longitude were swapped." if swapped else ""
        where = f"{prior.lat:.5f}, {prior.lon:.5f}"
        return NoFix(
            Reason.OUTSIDE_PRIORS, f"The position prior {where} is more than {prior.radius_m:g} m off the map.{hint}"
        )
    if not reference.georeferenced:
        return Search(tuple(areas))
    if gsd_m := prior.gsd_m:
        finest_m, span_m = min(area.plane.gsd_m for area in areas), gsd_m * max(size) * (1 + prior.scale_error)
        if not (areas := [area for area in areas if span_m >= MIN_SPAN_PX * area.plane.gsd_m]):
            spans = f"it spans {span_m / finest_m:.0f} map pixels of {finest_m:.3g} m, and needs {MIN_SPAN_PX}"
            return NoFix(Reason.MAP_TOO_COARSE, f"The map is too coarse for this frame: {spans}.")
    return Search(tuple(areas), prior.heading_deg, prior.heading_error_deg, gsd_m, prior.scale_error)


def _near(reference: ReferenceMap, lon_lat: Array, radius_m: float) -> list[Area]:
    areas = (_within(plane, lon_lat, radius_m) for plane in reference.planes)
    return [area for area in areas if area and area.data_boxes_m.size]


def _within(plane: Plane, lon_lat: Array, radius_m: float) -> Area | None:
    zone_m = plane.box_m(plane.zone_px)
    distance_m = float(np.hypot(*offsets_m(plane.middle_lon_lat, lon_lat)))
    half_diagonal_m = 0.55 * math.dist(*zone_m)
    if distance_m + half_diagonal_m < radius_m:
        return Area(plane, zone_m)
    if distance_m - half_diagonal_m > radius_m or not np.isfinite(centre_m := plane.points_m(lon_lat)).all():
        return None
    area = Area(plane, np.clip(centre_m + np.array([[-radius_m], [radius_m]]), *zone_m), centre_m, radius_m)
    return area if math.dist(np.clip(centre_m, *zone_m), centre_m) < radius_m else None


def later_searches(first: Search, exhaustive: bool) -> list[Search]:
    """For when a prior is wrong: the opposite heading, a few times the stated errors, and on request everything."""
    searches = []
    quick = replace(first, thorough=False)
    if first.heading_deg is not None and first.heading_error_deg < 90:
        searches.append(replace(quick, heading_deg=first.heading_deg + 180))
    if first.heading_deg is not None or first.gsd_m is not None:
        heading_error_deg = min(180.0, WIDENING * first.heading_error_deg)
        searches.append(replace(quick, heading_error_deg=heading_error_deg, scale_error=_widened(first.scale_error)))
        searches += [Search(first.areas)] if exhaustive else []
    return searches


def _widened(scale_error: float) -> float:
    return min((1 + scale_error) ** WIDENING - 1, scale_error + 1)


def contradicted(first: Search, heading_deg: float, gsd_m: float, times: float = 1.0) -> tuple[str, ...]:
    """The priors that an answer misses by more than `times` their stated error."""
    missed = []
    if first.heading_deg is not None:
        off_deg = angle_between(heading_deg, first.heading_deg)
        off_deg = off_deg if times == 1 else min(off_deg, 180 - off_deg)
        missed += ["heading"] if off_deg > times * (first.heading_error_deg + HEADING_SLACK_DEG) else []
    if first.gsd_m is not None:
        off = abs(math.log(gsd_m / first.gsd_m))
        missed += ["scale"] if off > times * math.log(1 + first.scale_error + SCALE_SLACK) else []
    return tuple(missed)
