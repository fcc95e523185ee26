"""Visual navigation: fuse a visible and an infrared frame, match them to a map, and get a position or a refusal."""

import importlib

TYPE_CHECKING = False  # type checkers know this name, and importing `typing` would slow every command
if TYPE_CHECKING:
    from navmatch.alignment import Alignment as Alignment
    from navmatch.camera import Camera as Camera
    from navmatch.detection.detector import Detection as Detection
    from navmatch.detection.detector import Detector as Detector
    from navmatch.errors import InputError as InputError
    from navmatch.errors import NavmatchError as NavmatchError
    from navmatch.errors import OutputError as OutputError
    from navmatch.flight.tracker import Tracker as Tracker
    from navmatch.flight.tracker import TrackPoint as TrackPoint
    from navmatch.fusion.pictures import fuse as fuse
    from navmatch.fusion.pictures import fuse_stack as fuse_stack
    from navmatch.io.alignments import read_alignment as read_alignment
    from navmatch.io.calibrations import read_camera as read_camera
    from navmatch.io.images import read_image as read_image
    from navmatch.io.tags import read_tags as read_tags
    from navmatch.locator import Locator as Locator
    from navmatch.maps import open_map as open_map
    from navmatch.matching.align import align as align
    from navmatch.pose.terrain import open_dem as open_dem
    from navmatch.results import Fix as Fix
    from navmatch.results import NoFix as NoFix
    from navmatch.results import Prior as Prior
    from navmatch.results import Reason as Reason

_HOMES = {
    "Alignment": "alignment", "Camera": "camera", "Fix": "results", "InputError": "errors", "Locator": "locator",
    "NavmatchError": "errors", "NoFix": "results", "OutputError": "errors", "Prior": "results", "Reason": "results",
    "TrackPoint": "flight.tracker", "Tracker": "flight.tracker", "align": "matching.align", "fuse": "fusion.pictures",
    "open_dem": "pose.terrain", "open_map": "maps", "read_alignment": "io.alignments",
    "fuse_stack": "fusion.pictures", "Detection": "detection.detector", "Detector": "detection.detector",
    "read_camera": "io.calibrations", "read_image": "io.images", "read_tags": "io.tags",
}  # fmt: skip
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import each name when it is first used."""
        if name not in _HOMES:
            raise AttributeError(f"module 'navmatch' has no attribute '{name}'")
        return getattr(importlib.import_module(f"navmatch.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
