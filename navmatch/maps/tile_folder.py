"""Tiles as files: `z/x/y.jpg`, or `z_x_y.jpg` side by side."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.io.output import describe
from navmatch.io.text import read_json, read_text
from navmatch.maps.tile_layout import layout_by_seams
from navmatch.maps.tiles import MAX_ZOOM, TMS, XYZ, Layout, TileSet

ENDING = r"(?:@\dx)?\.(?:png|jpe?g|webp)(?:\.tile)?"
NESTED = re.compile(rf"(.*/)(\d\d?)/(\d{{1,9}})/(\d{{1,9}}){ENDING}", re.IGNORECASE | re.ASCII | re.DOTALL)
FLAT = re.compile(
    rf"(.*/[^/\d]*)(\d\d?)[_-]x?(\d{{1,9}})[_-]y?(\d{{1,9}}){ENDING}", re.IGNORECASE | re.ASCII | re.DOTALL
)
MERCATOR = re.compile(r"3857|900913|3785|102100|102113|41001|pseudo.mercator", re.IGNORECASE)
MAX_TILE_BYTES = 32 << 20

Key = tuple[int, int, int]  # the zoom level, and the two other numbers of a name


def tile_names(files: Iterable[str]) -> dict[str, dict[Key, str]]:
    """The files that are named as tiles, grouped by what comes before the numbers. Names are absolute, with `/`."""
    sets: dict[str, dict[Key, str]] = {}
    for file in files:
        if found := NESTED.fullmatch(file) or FLAT.fullmatch(file):
            zoom = int(found[2])
            if zoom <= MAX_ZOOM:
                sets.setdefault(found[1], {})[zoom, int(found[3]), int(found[4])] = file
    return sets


class TileFolder(TileSet):
    def __init__(self, path: Path, files: dict[Key, str]) -> None:
        self.path = path
        self._files = files
        keys = np.array(list(files), np.int64)
        self.numbers = {zoom: keys[keys[:, 0] == zoom, 1:] for zoom in np.unique(keys[:, 0]).tolist()}

    def content(self, zoom: int, first: int, second: int) -> bytes | None:
        if (zoom, first, second) not in self._files:
            return None
        try:
            with self.file(zoom, first, second)[0].open("rb") as file:
                return file.read(MAX_TILE_BYTES)
        except OSError as error:
            raise InputError(f"{self.name(zoom, first, second)}: {describe(error)}") from error

    def name(self, zoom: int, first: int, second: int) -> str:
        return str(self.file(zoom, first, second)[0])

    def state(self, zoom: int, first: int, second: int) -> object:
        if (zoom, first, second) not in self._files:
            return None
        state = self.file(zoom, first, second)[0].stat()
        return state.st_size, state.st_mtime_ns

    def file(self, zoom: int, first: int, second: int) -> tuple[Path, None]:
        return Path(self._files[zoom, first, second]), None

    def close(self) -> None:
        """No file stays open."""

    def layout(self, root: Path) -> Layout:
        """What the pictures show. Failing that, what a file in `root` says: some exporters copy a wrong scheme."""
        self._check_mercator(root)
        layout = layout_by_seams(self) or _declared_layout(root)
        if layout is None:
            raise InputError(
                f"{self.path}: its tiles do not show whether their rows count from the north or the south; "
                'put a metadata.json beside them that holds {"scheme": "xyz"} or {"scheme": "tms"}'
            )
        return layout

    def _check_mercator(self, root: Path) -> None:
        mend = "only Web Mercator tiles can be placed by their names; export the map as a GeoTIFF"
        for zoom, numbers in self.numbers.items():
            if numbers.max() >= 2**zoom:
                name = self.name(zoom, *numbers[numbers.max(axis=1).argmax()].tolist())
                raise InputError(f"{name}: its numbers are too large for zoom level {zoom}; {mend}")
        resource = root / "tilemapresource.xml"
        if resource.is_file():
            text = read_text(resource)
            system = re.search(r"<SRS>(.*?)</SRS>", text, re.DOTALL)
            if re.search(r'profile="(raster|[\w-]*geodetic)"', text) or (system and not MERCATOR.search(system[1])):
                raise InputError(f"{resource}: describes another grid, and {mend}")
        stated = _metadata(root)
        system_name = str(stated.get("crs") or stated.get("srs") or stated.get("profile") or "3857")
        if "mercator" not in system_name.lower() and not MERCATOR.search(system_name):
            raise InputError(f"{root / 'metadata.json'}: describes another grid, and {mend}")


def _metadata(root: Path) -> dict[str, object]:
    content = read_json(root / "metadata.json") if (root / "metadata.json").is_file() else {}
    return content if isinstance(content, dict) else {}


def _declared_layout(root: Path) -> Layout | None:
    scheme = str(_metadata(root).get("scheme")).lower()
    if scheme == "xyz":
        return XYZ
    if scheme == "tms" or (root / "tilemapresource.xml").is_file():
        return TMS
    return None
