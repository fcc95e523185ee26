import json

import numpy as np
import pytest
import shapely

from navmatch import InputError
from navmatch.maps.region import read_region
from navmatch.maps.tiles import TileGrid

HOME, A, B, C = (47.40, 8.54), (47.42, 8.54), (47.42, 8.58), (47.45, 8.58)
LOOKED_AT = 47.30, 8.30


def between(first, second):
    return tuple(np.mean([first, second], axis=0))


def kept(path, *places):
    level = TileGrid.web_mercator(18).near(np.array(HOME[::-1]))
    outline = read_region(path, 100).outline_px(level)
    return shapely.contains_xy(outline, level.pixels(np.array(places)[:, ::-1])).tolist()


def item(command, place=(0, 0), first=0, **more):
    return {"type": "SimpleItem", "command": command, "frame": 3, "params": [first, 0, 0, None, *place, 50]} | more


def write_plan(path, *items, **more):
    mission = {"plannedHomePosition": [*HOME, 400], "items": items}
    path.write_text(json.dumps({"fileType": "Plan", "mission": mission, **more}))
    return path


def test_a_plans_route_returns_and_jumps(tmp_path):
    items = item(22, (None, None)), item(16, A, doJumpId=7), item(195, LOOKED_AT), item(16, B), item(16, C)
    legs = between(HOME, A), between(A, B), between(C, A), between(C, HOME), LOOKED_AT, (0, 0)
    assert kept(write_plan(tmp_path / "m.plan", *items), *legs) == [True, True, False, False, False, False]
    path = write_plan(tmp_path / "m.plan", *items, item(177, first=7), item(20))
    assert kept(path, *legs) == [True, True, True, True, False, False]


def test_a_plans_patterns_and_rally_points(tmp_path):
    survey = {
        "type": "ComplexItem",
        "polygon": [A, B, C],
        "TransectStyleComplexItem": {"Items": [item(16, A), item(206), item(16, B)]},
    }
    landing = {
        "type": "ComplexItem",
        "landingApproachCoordinate": [47.40, 8.60, 40],
        "landCoordinate": [47.39, 8.60, 0],
    }
    path = write_plan(tmp_path / "m.plan", survey, landing, rallyPoints={"points": [[*LOOKED_AT, 50]]})
    assert kept(path, (47.425, 8.57), (47.395, 8.60), LOOKED_AT, (47.41, 8.56)) == [True, True, True, False]
    with pytest.raises(InputError, match="unknown kind, 'spiral'"):
        read_region(write_plan(path, {"type": "ComplexItem", "complexItemType": "spiral"}), 100)


def test_a_plan_whose_numbers_are_text(tmp_path):
    assert kept(write_plan(tmp_path / "m.plan", item("22", ("0", "0")), item("16", map(str, A))), A, (0, 0)) == [
        True,
        False,
    ]


def test_mission_planners_files(tmp_path):
    rows = [(16, HOME), (22, (0, 0)), (16, A), (201, LOOKED_AT), (82, B), (20, (0, 0))]
    lines = [f"{n}\t0\t3\t{command}\t0\t0\t0\t0\t{lat}\t{lon}\t50\t1" for n, (command, (lat, lon)) in enumerate(rows)]
    path = tmp_path / "m.waypoints"
    path.write_bytes("\r\n".join(["\ufeffQGC WPL 110", "# a note", *lines, ""]).encode())
    assert kept(path, between(A, B), between(B, HOME), LOOKED_AT, (0, 0)) == [True, True, False, False]
    path.write_text("\n".join(["QGC WPL 110", *lines]).replace("47.42", "47,42"))
    with pytest.raises(InputError, match="line 4"):
        read_region(path, 100)
    path = tmp_path / "m.poly"
    path.write_text("#saved by Mission Planner 1.3\n" + "".join(f"{lat} {lon}\n" for lat, lon in (A, B, C, A)))
    assert kept(path, (47.425, 8.57), HOME) == [True, False]


def test_a_corridor_is_as_wide_as_asked(tmp_path):
    path = write_plan(tmp_path / "m.plan", item(16, A))
    degrees = 1 / (111_320 * np.cos(np.radians(47.41)))
    assert kept(path, (47.41, 8.54 + 97 * degrees), (47.41, 8.54 + 103 * degrees)) == [True, False]
