"""Where a mission goes, from QGroundControl's `.plan` and Mission Planner's `.waypoints` and `.poly` files.

Each reader gives GeoJSON geometries, and raises ValueError, LookupError or TypeError for a damaged file.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Geometry = dict[str, Any]
LonLat = tuple[float, float]

# MAV_CMD values that take the aircraft to their position: waypoints, loiters, take-offs and landings.
# Others may carry a position too, such as the place that a camera looks at.
GO_TO = {16, 17, 18, 19, 21, 22, 31, 36, 82, 84, 85, 94}
RETURN_TO_LAUNCH = 20
JUMP = 177
LOCAL_FRAMES = {1, 4, 7, 8, 9, 12, 20, 21}  # MAV_FRAME values whose coordinates are metres
LANDING_POINTS = ("loiterCoordinate", "landingApproachCoordinate", "landCoordinate")


@dataclass(frozen=True)
class Item:
    number: int | None  # by which a jump names it
    command: int
    place: LonLat | None = None
    jump_to: int | None = None


def is_waypoint_list(text: str) -> bool:
    return text.lstrip().startswith("QGC WPL")


def is_polygon_file(text: str) -> bool:
    return text.lstrip().lower().startswith("#saved by")


def waypoint_geometries(text: str) -> list[Geometry]:
    """Each line has: index, current, frame, command, four parameters, latitude, longitude, altitude, autocontinue."""
    items = []
    for number, line in list(_content_lines(text))[1:]:
        try:
            index, _, frame, command, *parameters, _ = map(float, line.split())
            items.append(_item(int(index), int(frame), int(command), parameters))
        except (ValueError, OverflowError) as error:
            raise ValueError(f"line {number} is not a mission item of 12 numbers with a position in degrees") from error
    return _route(items)


def polygon_geometries(text: str) -> list[Geometry]:
    corners = [[float(value) for value in line.split()] for _, line in _content_lines(text)]
    return [_polygon(corners)]


def plan_geometries(plan: dict[str, Any]) -> list[Geometry]:
    """The route from home on, the areas of surveys and scans, and the rally points. A fence is not flown along."""
    mission = plan["mission"]
    items = [Item(None, 16, _place(mission["plannedHomePosition"]))] if mission.get("plannedHomePosition") else []
    areas = []
    for entry in mission["items"]:
        items += _plan_items(entry)
        if entry.get("polygon"):
            areas.append(_polygon(entry["polygon"]))
    rally_points = (plan.get("rallyPoints") or {}).get("points", ())
    return [*_route(items), *areas, *({"type": "Point", "coordinates": _place(point)} for point in rally_points)]


def _plan_items(entry: dict[str, Any]) -> list[Item]:
    if entry["type"] == "SimpleItem":
        parameters = entry["params"] if "params" in entry else [entry[f"param{number}"] for number in range(1, 5)]
        parameters = [*parameters, *entry.get("coordinate", ())]  # where older versions kept the last three
        number = int(entry["doJumpId"]) if "doJumpId" in entry else None
        return [_item(number, int(entry["frame"]), int(entry["command"]), parameters)]
    if transects := entry.get("TransectStyleComplexItem", {}).get("Items"):
        return [item for transect in transects for item in _plan_items(transect)]
    points = entry.get("polyline") or entry.get("polygon") or [entry[key] for key in LANDING_POINTS if key in entry]
    if not points:
        raise ValueError(f"it has an item of an unknown kind, {entry.get('complexItemType', entry['type'])!r}")
    return [Item(None, 16, _place(point)) for point in points]


def _item(number: int | None, frame: int, command: int, parameters: Sequence[Any]) -> Item:
    first, _, _, _, lat, lon, _ = (math.nan if value is None else float(value) for value in parameters)
    if command == JUMP:
        return Item(number, command, jump_to=int(first))
    # Zeros, null and NaN all stand for "where the aircraft is".
    if command not in GO_TO or math.isnan(lat) or math.isnan(lon) or lat == lon == 0:
        return Item(number, command)
    if frame in LOCAL_FRAMES:
        raise ValueError("it has a waypoint in metres from its origin, not in degrees")
    return Item(number, command, _place((lat, lon)))


def _route(items: list[Item]) -> list[Geometry]:
    """The line through the items, with the legs that returns and jumps add."""
    places = [item.place for item in items if item.place]
    if not places:
        return []
    next_places: dict[int | None, LonLat] = {}
    following = None
    for item in reversed(items):
        following = item.place or following
        if following:
            next_places[item.number] = following
    legs = [places]
    here = places[0]
    for item in items:
        here = item.place or here
        if item.command == RETURN_TO_LAUNCH:
            legs.append([here, places[0]])
        elif item.jump_to is not None and item.jump_to in next_places:
            legs.append([here, next_places[item.jump_to]])
    return [_line(leg) for leg in legs]


def _line(places: list[LonLat]) -> Geometry:
    if len(set(places)) == 1:
        return {"type": "Point", "coordinates": places[0]}
    return {"type": "LineString", "coordinates": places}


def _polygon(corners: Sequence[Sequence[float]]) -> Geometry:
    return {"type": "Polygon", "coordinates": [[_place(corner) for corner in corners]]}


def _place(lat_lon: Sequence[float]) -> LonLat:
    return float(lat_lon[1]), float(lat_lon[0])


def _content_lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield number, line
