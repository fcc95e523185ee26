"""`library.json`: the format version of a map library, and where each of its tiles lies."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pyproj.exceptions import ProjError

from navmatch.core.errors import InputError
from navmatch.core.geo import ControlPoints, Georeference, Grid
from navmatch.core.geometry import corners
from navmatch.io.output import write_text
from navmatch.io.text import read_json
from navmatch.maps.raster import Header

LIBRARY_FORMAT = 1
MANIFEST, UNFINISHED, TILES, CACHE = "library.json", ".navmatch-unfinished", "tiles", "cache"
TILE_NAMES = "[0-9a-f]" * 20 + ".tif"


def is_library(folder: Path) -> bool:
    """Finished or not, and with its manifest whole or not. Other programs write a `library.json` too."""
    if (folder / UNFINISHED).is_file():
        return True
    if not (folder / MANIFEST).is_file():
        return False
    return b"navmatch_library" in (folder / MANIFEST).read_bytes() or any((folder / TILES).glob(TILE_NAMES))


def write_manifest(library: Path, tiles: Sequence[tuple[Header, str]]) -> None:
    """Each tile comes with the name of the raster that it was cut from."""
    systems: dict[str, int] = {}
    entries = []
    for header, source in tiles:
        assert header.georeference
        grid = header.georeference.grid
        place = (
            {"transform": grid.crs_from_corner[:2].tolist()}
            if isinstance(grid, Grid)
            else {"gcps": grid.points.tolist()}
        )
        crs = systems.setdefault(header.georeference.crs_wkt, len(systems))
        entries.append(
            {
                "file": header.path.name,
                "source": source,
                "size": header.size,
                "dtype": header.dtype,
                "crs": crs,
                **place,
            }
        )
    write_text(
        library / MANIFEST, json.dumps({"navmatch_library": LIBRARY_FORMAT, "crs": list(systems), "tiles": entries})
    )


def read_manifest(library: Path) -> list[Header]:
    path = library / MANIFEST
    content = read_json(path)
    try:
        if content["navmatch_library"] > LIBRARY_FORMAT:
            raise InputError(f"{library}: was built by a later navmatch; upgrade to open it")
        with np.errstate(all="raise"):
            headers = [_header(library, entry, content["crs"]) for entry in content["tiles"]]
    except (LookupError, TypeError, ValueError, ArithmeticError, ProjError) as error:
        raise InputError(f"{path}: is damaged; run `navmatch map build` again") from error
    present = set((library / TILES).glob("*"))
    if not headers:
        raise InputError(f"{path}: lists no tiles")
    if missing := next((header.path for header in headers if header.path not in present), None):
        raise InputError(f"{missing}: this tile of the library is missing; run `navmatch map build` again")
    return headers


def _header(library: Path, entry: dict[str, Any], systems: list[str]) -> Header:
    width, height = (int(side) for side in entry["size"])
    if "gcps" in entry:
        grid: Grid | ControlPoints = ControlPoints(np.array(entry["gcps"], float).reshape(-1, 4))
    else:
        grid = Grid(np.array([*entry["transform"], [0, 0, 1]], float).reshape(3, 3))
    georeference = Georeference(systems[entry["crs"]], grid, (width, height))
    on_earth = (np.abs(georeference.lon_lat(corners((width, height)))) < 720).all()
    if not (
        0 < min(width, height) <= max(width, height) < 1 << 16 and on_earth and georeference.gsd_m(np.zeros(2)) > 0
    ):
        raise ValueError("the tile has no extent")
    return Header(library / TILES / Path(entry["file"]).name, (width, height), georeference, str(entry["dtype"]))
