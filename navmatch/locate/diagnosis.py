"""Which prior a search failed by: it is run again without each in turn, and what it then finds is put into words."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from navmatch.core.geo import offsets_m
from navmatch.core.geometry import angle_between
from navmatch.core.priors import Prior
from navmatch.core.results import Fix, NoFix, Reason

FOOT_M = 0.3048
FEET_SLACK = 0.12  # a share of the height, by which a height in feet may itself be off
SEA_LEVEL_SLACK = 0.15


def wrong_prior(prior: Prior, search: Callable[[Prior], Fix | None]) -> NoFix | None:
    """The refusal that names a prior, where `search` places the frame without that one."""
    for name, without in _without_each(prior):
        if (fix := search(without)) and (message := EXPLAIN[name](prior, fix)):
            return NoFix(Reason.OUTSIDE_PRIORS, message, contradicted_priors=(name,))
    return None


def _without_each(prior: Prior) -> Iterator[tuple[str, Prior]]:
    """The cheapest search first."""
    if prior.heading_deg is not None:
        yield "heading", replace(prior, heading_deg=None)
    if prior.gsd_m or prior.height_m or prior.above_takeoff_m:
        yield "scale", replace(prior, gsd_m=None, height_m=None, above_takeoff_m=None)
    if prior.lat is not None:
        yield "position", replace(prior, lat=None, lon=None, radius_m=None)


def _scale(prior: Prior, fix: Fix) -> str | None:
    assert fix.gsd_m
    if prior.gsd_m:
        if not _differs(prior.gsd_m, fix.gsd_m, prior.scale_error):
            return None
        return f"The scale prior is wrong: the frame fits the map at {fix.gsd_m:.3g} m a pixel, not {prior.gsd_m:.3g}."
    stated_m = prior.height_m or prior.above_takeoff_m
    if not (fix.camera and stated_m and _differs(stated_m, fix.camera.height_m, prior.scale_error)):
        return None
    found_m = fix.camera.height_m
    text = f"The height prior is wrong: the frame fits the map from {found_m:.0f} m above the ground, not {stated_m:g}."
    altitude_m = fix.camera.altitude_m
    if altitude_m is not None and abs(stated_m - altitude_m) < SEA_LEVEL_SLACK * found_m:
        return f"{text} It looks like a height above sea level."
    if not _differs(stated_m * FOOT_M, found_m, FEET_SLACK):
        return f"{text} Is it in feet, or above sea level?"
    if stated_m > found_m:
        return f"{text} Is it above sea level?"
    return f"{text} Does the ground lie below the take-off point, or is the focal length too short?"


def _differs(first: float, second: float, share: float) -> bool:
    return first <= 0 or second <= 0 or abs(math.log(first / second)) > math.log(1 + share)


def _heading(prior: Prior, fix: Fix) -> str | None:
    found_deg = fix.camera.heading_deg if fix.camera else fix.heading_deg
    assert found_deg is not None and prior.heading_deg is not None
    if angle_between(found_deg, prior.heading_deg) <= prior.heading_error_deg:
        return None
    text = f"The heading prior is wrong: the frame fits the map at {found_deg:.0f} degrees, not {prior.heading_deg:g}."
    fits_as_radians = angle_between(found_deg, math.degrees(prior.heading_deg)) < prior.heading_error_deg
    if fits_as_radians and abs(prior.heading_deg) <= math.tau:
        return f"{text} Is it in radians?"
    return text


def _position(prior: Prior, fix: Fix) -> str | None:
    assert prior.radius_m
    distance_m = distance_from_prior_m(prior, fix)
    if distance_m <= prior.radius_m:
        return None
    return (
        f"The position prior is wrong: the frame fits the map {distance_m:.0f} m from it,"
        f" outside its radius of {prior.radius_m:g} m."
    )


def distance_from_prior_m(prior: Prior, fix: Fix) -> float:
    """A position prior is the aircraft's, where that is known."""
    place = fix.camera or fix
    return math.hypot(*offsets_m(np.array([prior.lon, prior.lat]), np.array([place.lon, place.lat])))


EXPLAIN = {"scale": _scale, "heading": _heading, "position": _position}
