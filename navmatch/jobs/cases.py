"""One job as the commands give it: files and numbers in, a result out."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from navmatch.core.camera import Camera
from navmatch.core.errors import InputError, NavmatchError
from navmatch.core.geometry import same_shape
from navmatch.core.priors import Prior
from navmatch.core.results import Fix, NoFix
from navmatch.core.types import Array, Size
from navmatch.detection.detector import Detector
from navmatch.imagery.arrays import MIN_SIDE_PX, REDRAW, check_same_view, checked
from navmatch.io.alignments import read_alignment
from navmatch.io.images import read_image
from navmatch.io.output import describe
from navmatch.io.tables import Row, read_table
from navmatch.io.tags import read_tags
from navmatch.locate.locator import Locator
from navmatch.maps import ReferenceMap, open_map
from navmatch.maps.terrain import Terrain

# Columns of a table, and the prior that each gives.
PRIORS = {
    "near_lat": "lat", "near_lon": "lon", "radius": "radius_m", "heading": "heading_deg", "gsd": "gsd_m",
    "height": "height_m", "roll": "roll_deg", "pitch": "pitch_deg", "heading_error": "heading_error_deg",
    "scale_error": "scale_error", "attitude_error": "attitude_error_deg", "takeoff_elevation": "takeoff_elevation_m",
}  # fmt: skip
FILES = ("ir", "camera", "dem", "mask", "alignment")
ALIASES = {name: column for column, name in PRIORS.items() if column not in ("near_lat", "near_lon")} | {
    "map_error_m": "map_error",
    "infrared": "ir",
}
MOUNT_NEEDS_CAMERA = "--mount needs a camera: give --camera or --hfov"

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What stays the same from frame to frame."""

    map: Path
    camera: Path | None = None
    hfov: float | None = None
    dem: Path | None = None
    mask: Path | None = None
    detector: Path | None = None
    alignment: Path | None = None
    mount: tuple[float, float, float] | None = None
    map_error: float | None = None
    method: str = "auto"
    fusion: str = "resnet34-nav"
    deadline_ms: float | None = None
    threads: int | None = None
    exhaustive: bool = False

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Setup":
        return cls(**{field.name: options[field.name] for field in fields(cls) if field.name in options})

    @property
    def files(self) -> list[Path | None]:
        return [self.map, self.camera, self.dem, self.mask, self.detector, self.alignment, Path(self.fusion)]

    def camera_for(self, size: Size, clockwise_deg: int = 0, fallback: Camera | None = None) -> Camera | None:
        """The camera for upright frames of `size`, which were turned by `clockwise_deg` from how they were stored.

        A calibration comes first, then a field of view, then `fallback`, which describes the upright frames.
        """
        stored = (size[1], size[0]) if clockwise_deg % 180 else size
        if self.camera:
            camera = self._calibration(self.camera)
            if same_shape(camera.size, size) and not same_shape(camera.size, stored):
                return camera  # it was made from upright frames
        elif self.hfov:
            camera = Camera.from_hfov(stored, self.hfov)
        elif fallback and self.mount:
            camera = fallback.turned(-clockwise_deg)
        elif self.mount:
            raise InputError(MOUNT_NEEDS_CAMERA)
        else:
            return fallback
        if self.mount:
            camera = replace(camera, mount_deg=self.mount)
        return camera.turned(clockwise_deg)

    def _calibration(self, path: Path) -> Camera:
        from navmatch.io.calibrations import read_camera  # only those who have one wait for its parsers

        return read_camera(path, self.mount)

    def locator(self, camera: Camera | None = None) -> Locator:
        """`camera` comes from `camera_for`. Without it, only a calibration file is used, as it stands."""
        if camera is None and self.camera:
            camera = self._calibration(self.camera)
        if camera is None and self.mount and not self.hfov:
            raise InputError(MOUNT_NEEDS_CAMERA)
        return Locator(
            shared_map(self.map),
            self.method,
            self.fusion,
            camera=camera,
            dem=_shared_terrain(self.dem) if self.dem else None,
            alignment=read_alignment(self.alignment) if self.alignment else None,
            detector=Detector(self.detector, threads=self.threads) if self.detector else None,
            map_error_m=self.map_error,
            deadline_ms=self.deadline_ms,
            threads=self.threads,
            exhaustive=self.exhaustive,
        )


@lru_cache(maxsize=3)
def shared_map(path: Path) -> ReferenceMap:
    """A command's rows share their maps, and with them all the work done on them."""
    return open_map(path)


@lru_cache(maxsize=3)
def _shared_terrain(path: Path) -> Terrain:
    return Terrain(path)


def forget_files() -> None:
    shared_map.cache_clear()
    _shared_terrain.cache_clear()


def given_priors(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options[column] for column, name in PRIORS.items() if options.get(column) is not None}


@dataclass(frozen=True)
class Case:
    setup: Setup
    live: Path
    ir: Path | None
    priors: dict[str, float]
    use_tags: bool = True
    use_gps: bool = False

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Case":
        flags = not options["no_tags"], options["use_gps"]
        return cls(Setup.taken_from(options), options["live"], options.get("ir"), given_priors(options), *flags)

    @property
    def files(self) -> list[Path | None]:
        return [self.live, self.ir, *self.setup.files]

    def frames(self) -> tuple[Array, Array | None, Array | None]:
        """The live frame, the infrared frame and the mask; a fault in them is reported under its file's name."""
        live = checked(str(self.live), read_image(self.live), MIN_SIDE_PX)
        infrared = checked(str(self.ir), read_image(self.ir), MIN_SIDE_PX) if self.ir else None
        mask = read_image(self.setup.mask, with_nodata=False) if self.setup.mask else None
        if infrared is not None and not self.setup.alignment:
            check_same_view(live, infrared, str(self.ir))
        if mask is not None:
            check_same_view(live, mask, str(self.setup.mask), REDRAW)
        return live, infrared, mask

    def locate(self, live: Array, infrared: Array | None, mask: Array | None) -> Fix | NoFix:
        setup, prior, camera = self._with_tags()
        locator = setup.locator(setup.camera_for((live.shape[1], live.shape[0]), 0, camera))
        if not locator.camera and (setup.dem or self.priors.keys() & {"height_m", "roll_deg", "pitch_deg"}):
            log.warning(
                "%s: without a calibration, height, roll, pitch and the elevation model are not used", self.live
            )
        return locator.locate(live, infrared, prior, mask)

    def _with_tags(self) -> tuple[Setup, Prior, Camera | None]:
        """What the user gives overrules the tags. Since tags can be wrong, a search under tags alone widens to all."""
        tags, given = read_tags(self.live), dict(self.priors)
        if self.use_gps and "lat" not in given:
            if tags.lat_lon is None:
                raise InputError(f"{self.live}: has no GPS tags for --use-gps")
            given["lat"], given["lon"] = tags.lat_lon
        gps = ("lat", "lon") if given.keys() != self.priors.keys() else ()
        overruled = {
            *given,
            *["above_takeoff_m"] * bool(given.keys() & {"gsd_m", "height_m"}),
            *["camera"] * bool(self.setup.camera or self.setup.hfov),
        }
        overruled |= {"heading_deg", "pitch_deg", "roll_deg"} if self.setup.mount else set()
        used = tuple(name for name in tags.prior.from_tags if name not in overruled and self.use_tags)
        values: dict[str, Any] = {name: getattr(tags.prior, name) for name in used if name != "camera"}
        for name, error in (("heading_deg", "heading_error_deg"), ("pitch_deg", "attitude_error_deg")):
            values |= {error: getattr(tags.prior, error)} if name in used else {}
        values["gimballed"] = "pitch_deg" in used
        merged: dict[str, Any] = {**values, **given}
        only_tags = bool(used) and not given.keys() & {"heading_deg", "gsd_m", "height_m"}
        setup = replace(self.setup, exhaustive=self.setup.exhaustive or only_tags)
        return setup, Prior(**merged, from_tags=used + gps), tags.camera if "camera" in used else None


def read_cases(table: Path, options: dict[str, Any]) -> list[tuple[str, Case | NavmatchError]]:
    """Each row's id, with its case or with what is wrong with it. A row's cells overrule `options`."""
    rows = read_table(table, ("id", "live", "map"), (*PRIORS, *FILES, "map_error", "hfov"), ALIASES)
    return [(row.cells.get("id", ""), _case(row, options)) for row in rows]


def _case(row: Row, options: dict[str, Any]) -> Case | NavmatchError:
    try:
        row.text("live"), row.text("map")
        cells: Iterable[tuple[str, Any]] = [
            *((column, row.file(column)) for column in ("live", "map", *FILES)),
            *((column, row.number(column)) for column in (*PRIORS, "map_error", "hfov")),
        ]
    except InputError as error:
        return error
    return Case.taken_from(options | {column: value for column, value in cells if value is not None})


def run_case(task: tuple[str, Case | NavmatchError]) -> dict[str, Any]:
    """A row's JSON object."""
    name, case = task
    try:
        if isinstance(case, NavmatchError):
            raise case
        return {"id": name, **case.locate(*case.frames()).to_dict()}
    except NavmatchError as error:
        return {"id": name, "fix": False, "error": str(error)}
    except OSError as error:
        return {"id": name, "fix": False, "error": f"{error.filename}: {describe(error)}"}
