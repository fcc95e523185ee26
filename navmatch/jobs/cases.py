"""One job as the commands give it: files and numbers in, a result out."""

import logging
import math
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from navmatch.core.camera import Camera
from navmatch.core.errors import InputError, NavmatchError
from navmatch.core.geometry import same_shape
from navmatch.core.priors import Prior, merge_priors
from navmatch.core.results import Fix, NoFix
from navmatch.core.types import Array, Size
from navmatch.detection.detector import Detector
from navmatch.imagery.alignment import paired
from navmatch.imagery.arrays import MIN_SIDE_PX, REDRAW, check_same_view, checked
from navmatch.imagery.sources import Source
from navmatch.io.alignments import read_alignment
from navmatch.io.images import read_image
from navmatch.io.output import describe
from navmatch.io.tables import Row, read_table
from navmatch.io.tags import Tags, read_tags
from navmatch.locate.locator import Locator
from navmatch.maps import ReferenceMap, open_map
from navmatch.maps.terrain import Terrain
from navmatch.pose.level import TooSteepError

# Columns of a table, and the prior that each gives.
PRIORS = {
    "near_lat": "lat", "near_lon": "lon", "radius": "radius_m", "heading": "heading_deg", "gsd": "gsd_m",
    "height": "height_m", "roll": "roll_deg", "pitch": "pitch_deg", "heading_error": "heading_error_deg",
    "scale_error": "scale_error", "attitude_error": "attitude_error_deg", "takeoff_elevation": "takeoff_elevation_m",
}  # fmt: skip
FILES = ("ir", "camera", "dem", "mask", "alignment")
NUMBERS = (*PRIORS, "map_error", "hfov")
ALIASES = {name: column for column, name in PRIORS.items() if column not in ("near_lat", "near_lon")} | {
    "map_error_m": "map_error",
    "hfov_deg": "hfov",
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
    features: Path | None = None
    deadline_ms: float | None = None
    threads: int | None = None
    exhaustive: bool = False

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Setup":
        return cls(**{field.name: options[field.name] for field in fields(cls) if field.name in options})

    @property
    def files(self) -> list[Path | None]:
        return [
            self.map,
            self.camera,
            self.dem,
            self.mask,
            self.detector,
            self.alignment,
            self.features,
            Path(self.fusion),
        ]

    def camera_for(
        self, size: Size, clockwise_deg: int = 0, fallback: Camera | None = None, digital_zoom: float = 1.0
    ) -> Camera | None:
        """The camera for upright frames of `size`, which were turned by `clockwise_deg` from how they were stored.

        A calibration comes first, then a field of view, then `fallback`, which describes the frames as they are.
        """
        stored = (size[1], size[0]) if clockwise_deg % 180 else size
        if self.camera:
            camera = self._calibration(self.camera, stored)
            if same_shape(camera.size, size) and not same_shape(camera.size, stored):
                return _with_zoom(camera, digital_zoom, fallback)  # it was made from upright frames
            camera = _with_zoom(camera, digital_zoom, fallback)
        elif self.hfov is not None:
            camera = _with_zoom(Camera.from_hfov(stored, self.hfov), digital_zoom, fallback)
        elif fallback and self.mount:
            camera = fallback.turned(-clockwise_deg)
        elif self.mount:
            raise InputError(MOUNT_NEEDS_CAMERA)
        else:
            return fallback
        if self.mount:
            camera = replace(camera, mount_deg=self.mount)
        return camera.turned(clockwise_deg)

    def _calibration(self, path: Path, size: Size | None = None) -> Camera:
        from navmatch.io.calibrations import read_camera  # only those who have one wait for its parsers

        return read_camera(path, self.mount, size)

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
            features=self.features,
        )


def _with_zoom(camera: Camera, factor: float, tagged: Camera | None) -> Camera:
    """The user's camera under a frame's digital zoom, unless the tags show that it describes the zoomed view."""
    if factor == 1:
        return camera
    if tagged and tagged.focal_px / max(tagged.size) < math.sqrt(factor) * camera.focal_px / max(camera.size):
        return camera
    return camera.zoomed(factor)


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


@dataclass(frozen=True, eq=False)
class Job:
    """A case with all of its files read."""

    locator: Locator
    prior: Prior
    live: Array
    infrared: Array | None
    mask: Array | None

    def shown(self) -> tuple[Source, Source | None]:
        """The frames as the search saw them: in the live frame's pixels, and without what was left out."""
        ignore = self.locator.ignored(self.live, self.infrared, self.mask)
        return paired(self.live, self.infrared, self.locator.alignment, ignore)


@dataclass(frozen=True)
class Case:
    setup: Setup
    live: Path
    ir: Path | None
    priors: dict[str, Any]
    use_tags: bool = True
    use_gps: bool = False
    diagnose: bool = False

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Case":
        return cls(
            Setup.taken_from(options),
            options["live"],
            options.get("ir"),
            given_priors(options),
            use_tags=not options["no_tags"],
            use_gps=options["use_gps"],
            diagnose=options.get("diagnose", False),
        )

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
        return self.run(self.job(live, infrared, mask))

    def job(self, live: Array, infrared: Array | None, mask: Array | None) -> Job:
        tags = read_tags(self.live)
        given = self._given_prior(tags)
        tagged = self._tagged_prior(tags, given)
        camera = self._camera(tags, (live.shape[1], live.shape[0]))
        if camera and given.pitch_deg is not None:
            # That pitch is an airframe's, so the mount will be added to the tags' angles too, which have it already.
            tagged = tagged.turned(round(camera.mount_deg[0]))
        prior = merge_priors(given, tagged)
        if camera and not (self.setup.camera or self.setup.hfov):
            prior = replace(prior, from_tags=(*prior.from_tags, "camera"))
        # Tags are sometimes wrong, so a search under tags alone widens to everything.
        only_tags = bool(tagged.from_tags) and not self.priors.keys() & {"heading_deg", "gsd_m", "height_m"}
        locator = replace(self.setup, exhaustive=self.setup.exhaustive or only_tags).locator(camera)
        if camera is None and self._needs_camera:
            log.warning("%s: without --camera or --hfov, height, roll, pitch and --dem are not used", self.live)
        return Job(locator, prior, live, infrared, mask)

    def run(self, job: Job) -> Fix | NoFix:
        """A refusal on a damaged map is an error, since the frame may show the part that is lost."""
        reference = job.locator.reference
        with reference.warnings_held():
            result = self._located(job)
            if not result and reference.damage:
                raise InputError(reference.damage[0])
        return result

    def _located(self, job: Job) -> Fix | NoFix:
        try:
            return job.locator.locate(job.live, job.infrared, job.prior, job.mask, diagnose=self.diagnose)
        except TooSteepError as error:
            is_tagged = {"pitch_deg", "roll_deg"} & set(job.prior.from_tags)
            advice = "its tags say so, and --no-tags sets them aside" if is_tagged else "a pitch of 0 looks down"
            raise InputError(f"{self.live}: {error}; {advice}") from None

    @property
    def _needs_camera(self) -> bool:
        return bool(self.setup.dem or self.setup.mount or self.priors.keys() & {"height_m", "roll_deg", "pitch_deg"})

    def _given_prior(self, tags: Tags) -> Prior:
        if not self.use_gps or "lat" in self.priors:
            return Prior(**self.priors)
        if tags.lat_lon is None:
            raise InputError(f"{self.live}: has no GPS tags for --use-gps")
        position: dict[str, Any] = {"lat": tags.lat_lon[0], "lon": tags.lat_lon[1], "from_tags": ("lat", "lon")}
        return Prior(**self.priors | position)

    def _tagged_prior(self, tags: Tags, given: Prior) -> Prior:
        """`--mount` says that the camera is fixed in the airframe, so it overrules a gimbal's angles."""
        if not self.use_tags:
            return Prior()
        prior = tags.prior
        if self.setup.mount:
            prior = Prior(above_takeoff_m=prior.above_takeoff_m, from_tags=prior.from_tags)
        if given.gsd_m or given.height_m:
            prior = replace(prior, above_takeoff_m=None)
        return prior

    def _camera(self, tags: Tags, size: Size) -> Camera | None:
        """A focal length alone makes no camera: an ordinary photograph stays one, unless an option needs it."""
        is_wanted = tags.prior.from_tags or self._needs_camera or self.setup.camera or self.setup.hfov
        tagged = tags.camera if self.use_tags and is_wanted else None
        camera = self.setup.camera_for(size, tags.clockwise_deg, tagged, tags.digital_zoom if self.use_tags else 1.0)
        try:
            return camera.resized(size) if camera else None
        except InputError as error:
            raise InputError(f"{self.live}: {error}") from None


def read_cases(table: Path, options: dict[str, Any]) -> list[tuple[str, Case | NavmatchError]]:
    """Each row's id, with its case or with what is wrong with it. A row's cells overrule `options`."""
    rows = read_table(table, ("id", "live", "map"), (*FILES, *NUMBERS), ALIASES)
    return [(row.cells.get("id", ""), _case(row, options)) for row in rows]


def _case(row: Row, options: dict[str, Any]) -> Case | NavmatchError:
    try:
        for column in ("live", "map"):
            row.text(column)  # it refuses an empty cell
        cells: dict[str, Any] = {column: row.file(column) for column in ("live", "map", *FILES)}
        cells |= {column: row.number(column) for column in NUMBERS}
        if cells["camera"] and cells["hfov"] is not None:
            raise row.error("give a camera or an hfov, not both")
    except InputError as error:
        return error
    values = options | {column: value for column, value in cells.items() if value is not None}
    if cells["hfov"] is not None:
        values["camera"] = None
    return Case.taken_from(values)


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
