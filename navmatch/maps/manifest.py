"""`library.json`: the format version of a map library, where each of its tiles lies, and their digests."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from pyproj.exceptions import ProjError
from rasterio.crs import CRS

from navmatch.core.datum import Operations, UnknownDatumError
from navmatch.core.errors import InputError
from navmatch.core.geo import Georeference, Grid, Placement
from navmatch.core.geometry import corners
from navmatch.core.types import Array
from navmatch.io.output import write_text
from navmatch.io.text import read_json
from navmatch.maps.control import ControlPoints
from navmatch.maps.damage import MEND
from navmatch.maps.header import Header, by_control_points

Datum = Literal["sea level", "ellipsoid", "unknown"]

LIBRARY_FORMAT = 2
MANIFEST = "library.json"
UNFINISHED = ".navmatch-unfinished"
LOCK = ".navmatch-lock"
TILES = "tiles"
TERRAIN = "terrain"
CACHE = "cache"
TILE_NAMES = "[0-9a-f]" * 20 + ".tif"
COARSEST_OVERVIEW = 32


@dataclass(frozen=True, eq=False)
class Manifest:
    format: int
    tiles: tuple[Header, ...]
    terrain: tuple[Header, ...]
    terrain_datum: Datum
    tiles_digest: str  # of all that is said about the map's tiles, and not about its terrain


def is_library(folder: Path) -> bool:
    """Finished or not, and with its manifest whole or not. Other programs write a `library.json` too."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises for a long URL)
        return False
    if (folder / UNFINISHED).is_file():
        return True
    if not (folder / MANIFEST).is_file():
        return any((folder / TILES).glob(TILE_NAMES)) and (folder / LOCK).is_file()
    return b"navmatch_library" in (folder / MANIFEST).read_bytes() or any((folder / TILES).glob(TILE_NAMES))


def write_manifest(
    library: Path, tiles: Sequence[tuple[Header, str]], terrain: Sequence[tuple[Header, str]], terrain_datum: Datum
) -> None:
    """Each tile comes with the name of the source that it was cut from."""
    systems: dict[str, int] = {}
    content: dict[str, Any] = {"navmatch_library": LIBRARY_FORMAT}
    content["tiles"] = [_entry(header, source, systems) for header, source in tiles]
    content["terrain"] = [_entry(header, source, systems) for header, source in terrain]
    content["terrain_datum"] = terrain_datum
    content["crs"] = list(systems)
    write_text(library / MANIFEST, json.dumps(content | {"sha256": _digest(content)}))


def read_manifest(library: Path) -> Manifest:
    path = library / MANIFEST
    if not path.is_file():
        raise InputError(f"{library}: this library is unfinished; run the same `navmatch map build` again")
    try:
        content = read_json(path)
    except InputError as error:
        raise InputError(f"{error}; {MEND}") from error
    try:
        if content["navmatch_library"] > LIBRARY_FORMAT:
            raise InputError(f"{library}: was built by a later navmatch; upgrade to open it")
        with np.errstate(all="raise"):
            return _parsed(library, content)
    except UnknownDatumError as error:
        raise InputError(f"{library}: was built from a raster that cannot be placed: {error}") from error
    except (LookupError, TypeError, ValueError, ArithmeticError, ProjError) as error:
        raise InputError(f"{path}: is damaged; {MEND}") from error


def _parsed(library: Path, content: dict[str, Any]) -> Manifest:
    # Format 1 has just these three keys. Anything else must bear out its digest, whatever version it claims.
    is_first = content["navmatch_library"] == 1 and set(content) == {"navmatch_library", "crs", "tiles"}
    if not is_first and content.pop("sha256") != _digest(content):
        raise ValueError("the digest differs")
    operations = Operations()
    systems = content["crs"]
    tiles = tuple(_header(library / TILES, entry, systems, operations) for entry in content["tiles"])
    terrain = tuple(_header(library / TERRAIN, entry, systems, operations) for entry in content.get("terrain", ()))
    datum = content.get("terrain_datum", "unknown")
    if not tiles or datum not in get_args(Datum):
        raise ValueError("no tiles, or no such datum")
    used_systems = [systems[number] for number in sorted({entry["crs"] for entry in content["tiles"]})]
    return Manifest(content["navmatch_library"], tiles, terrain, datum, _digest([content["tiles"], used_systems]))


def _digest(content: object) -> str:
    """Of what is said rather than of the file's bytes, which an editor or a version control system may respace."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _entry(header: Header, source: str, systems: dict[str, int]) -> dict[str, Any]:
    georeference = header.georeference
    assert georeference
    entry = {
        "file": header.path.name,
        "sha256": header.digest,
        "source": source,
        "size": header.size,
        "dtype": header.dtype,
        "crs": systems.setdefault(georeference.crs_wkt, len(systems)),
        "control_error_m": georeference.control_error_m,
    }
    if isinstance(georeference.grid, ControlPoints):
        return entry | {"gcps": georeference.grid.points.tolist()}
    assert isinstance(georeference.grid, Grid)
    return entry | {"transform": georeference.grid.crs_from_corner[:2].tolist()}


def _header(folder: Path, entry: dict[str, Any], systems: list[str], operations: Operations) -> Header:
    width, height = (int(side) for side in entry["size"])
    size = width, height
    if not 0 < min(size) <= max(size) < 1 << 16:
        raise ValueError("the tile has no extent")
    crs_wkt = systems[entry["crs"]]
    if "gcps" in entry and "sha256" not in entry:  # format 1 kept control points unchecked
        georeference, _ = by_control_points(_points(entry), CRS.from_wkt(crs_wkt), size, operations)
    else:
        georeference = Georeference(crs_wkt, _placement(entry), size, operations, entry.get("control_error_m", 0.0))
    if not ((np.abs(georeference.lon_lat(corners(size))) < 720).all() and georeference.gsd_m(np.zeros(2)) > 0):
        raise ValueError("the tile is not on the Earth")
    path = folder / Path(entry["file"]).name
    dtype, digest = str(entry["dtype"]), entry.get("sha256")
    return Header(path, size, georeference, dtype, COARSEST_OVERVIEW, in_library=True, digest=digest)


def _placement(entry: dict[str, Any]) -> Placement:
    if "gcps" in entry:
        return ControlPoints(_points(entry))
    return Grid(np.array([*entry["transform"], [0, 0, 1]], float).reshape(3, 3))


def _points(entry: dict[str, Any]) -> Array:
    return np.array(entry["gcps"], float).reshape(-1, 4)
