"""From priors to the searches that are tried in turn."""

import math
from dataclasses import replace

import numpy as np

from navmatch.core.geo import moved, offsets_m
from navmatch.core.geometry import angle_between
from navmatch.core.results import NoFix, Reason
from navmatch.core.types import Array, Size
from navmatch.maps import ReferenceMap
from navmatch.maps.plane import Plane
from navmatch.matching.search import Area, Search
from navmatch.pose.priors import ExpectedView

WIDENING = 3.0  # times the stated error
# What a measured heading and scale may themselves be off.
HEADING_SLACK_DEG = 1.5
SCALE_SLACK = 0.02
MIN_SPAN_PX = 40  # of the map, along the frame's long side
# A search for a wrong prior, in map pixels. Its cost is that of preparing the map at the finest scale that it tries.
DIAGNOSIS_SPAN_PX = 128  # frames that span less seldom match, and looking for them would double the cost
DIAGNOSIS_FRAMES = 90  # the most squares of the frame's span that it covers; a larger map raises the least span
MAX_DIAGNOSIS_PX = 4e6
MAX_SCALE_DIAGNOSIS_PX = 25e6


def first_search(reference: ReferenceMap, view: ExpectedView, size: Size) -> Search | NoFix:
    """What the priors ask for, or why they leave nothing to search."""
    prior = view.prior
    if prior.lat is None or prior.lon is None or prior.radius_m is None:
        areas = [Area(plane, plane.box_m(plane.zone_px)) for plane in reference.planes]
    else:
        centre_lon_lat = moved(np.array([prior.lon, prior.lat]), view.offset_m)
        areas = _near(reference, centre_lon_lat, prior.radius_m + view.slack_m)
        if not areas:
            return _off_the_map(reference, prior.lat, prior.lon, prior.radius_m)
    if not reference.georeferenced:
        return Search(tuple(areas))
    if prior.gsd_m:
        span_m = prior.gsd_m * max(size) * (1 + prior.scale_error)
        finest_m = min(area.plane.gsd_m for area in areas)
        areas = [area for area in areas if span_m >= MIN_SPAN_PX * area.plane.gsd_m]
        if not areas:
            spans = f"it spans {span_m / finest_m:.0f} map pixels of {finest_m:.3g} m, and needs {MIN_SPAN_PX}"
            return NoFix(Reason.MAP_TOO_COARSE, f"The map is too coarse for this frame: {spans}.")
    return Search(tuple(areas), prior.heading_deg, prior.heading_error_deg, prior.gsd_m, prior.scale_error)


def _off_the_map(reference: ReferenceMap, lat: float, lon: float, radius_m: float) -> NoFix:
    message = f"The position prior {lat:.5f}, {lon:.5f} is more than {radius_m:g} m off the map."
    if abs(lon) <= 90 and _near(reference, np.array([lat, lon]), radius_m):
        message += " It would be on it if latitude and longitude were swapped."
    return NoFix(Reason.OUTSIDE_PRIORS, message, contradicted_priors=("position",))


def _near(reference: ReferenceMap, lon_lat: Array, radius_m: float) -> list[Area]:
    areas = (_within(plane, lon_lat, radius_m) for plane in reference.planes)
    return [area for area in areas if area and area.data_boxes_m.size]


def _within(plane: Plane, lon_lat: Array, radius_m: float) -> Area | None:
    zone_m = plane.box_m(plane.zone_px)
    distance_m = float(np.hypot(*offsets_m(plane.middle_lon_lat, lon_lat)))
    half_diagonal_m = 0.55 * math.dist(*zone_m)  # a little over half, since the plane is not quite true
    if distance_m + half_diagonal_m < radius_m:
        return Area(plane, zone_m)
    if distance_m - half_diagonal_m > radius_m:
        return None
    centre_m = plane.points_m(lon_lat)
    if not np.isfinite(centre_m).all() or math.dist(np.clip(centre_m, *zone_m), centre_m) >= radius_m:
        return None
    box_m = np.clip([centre_m - radius_m, centre_m + radius_m], *zone_m)
    return Area(plane, box_m, centre_m, radius_m)


def later_searches(first: Search, exhaustive: bool) -> list[Search]:
    """For when a prior is wrong: the opposite heading, a few times the stated errors, and on request everything."""
    searches = []
    quick = replace(first, thorough=False)
    if first.heading_deg is not None and first.heading_error_deg < 90:
        searches.append(replace(quick, heading_deg=first.heading_deg + 180))
    if first.heading_deg is not None or first.gsd_m is not None:
        heading_error_deg = min(180.0, WIDENING * first.heading_error_deg)
        searches.append(replace(quick, heading_error_deg=heading_error_deg, scale_error=_widened(first.scale_error)))
        if exhaustive:
            searches.append(Search(first.areas))
    return searches


def for_diagnosis(search: Search, size: Size) -> Search | None:
    """A quick form of a search that has lost a prior, without its finest scales. None where it would not be quick."""
    quick = replace(search, thorough=False)
    area_px = sum(area.size_m2 / area.plane.gsd_m**2 for area in search.areas)
    if search.gsd_m is not None or len(search.areas) != 1:
        return quick if area_px <= MAX_DIAGNOSIS_PX else None
    if area_px > MAX_SCALE_DIAGNOSIS_PX:
        return None
    [area] = search.areas
    span_px = max(DIAGNOSIS_SPAN_PX, math.sqrt(area_px / DIAGNOSIS_FRAMES))
    finest_m = span_px * area.plane.gsd_m / max(size)
    coarsest_m = max(search.gsd_range_m(area, size)[1], finest_m)
    return replace(quick, gsd_m=math.sqrt(finest_m * coarsest_m), scale_error=math.sqrt(coarsest_m / finest_m) - 1)


def _widened(scale_error: float) -> float:
    return min((1 + scale_error) ** WIDENING - 1, scale_error + 1)


def contradicted(search: Search, heading_deg: float, gsd_m: float, times: float = 1.0) -> tuple[str, ...]:
    """The priors that an answer misses by more than `times` their stated error."""
    missed = []
    if search.heading_deg is not None:
        off_deg = angle_between(heading_deg, search.heading_deg)
        if times > 1:  # a widened search also takes the opposite heading
            off_deg = min(off_deg, 180 - off_deg)
        if off_deg > times * (search.heading_error_deg + HEADING_SLACK_DEG):
            missed.append("heading")
    if search.gsd_m is not None:
        log_ratio = abs(math.log(gsd_m / search.gsd_m))
        if log_ratio > times * math.log(1 + search.scale_error + SCALE_SLACK):
            missed.append("scale")
    return tuple(missed)
