"""Frames with times, from a video, a folder, a ROS bag or a live camera."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from navmatch.core.errors import InputError
from navmatch.core.types import Array, Size
from navmatch.flight.sources.bag import BagFrames
from navmatch.flight.sources.folder import Folder
from navmatch.flight.sources.frames import Frames, Shot
from navmatch.flight.sources.live import LiveCamera, is_live
from navmatch.flight.sources.video import Video
from navmatch.io.bags import is_bag

__all__ = ["Folder", "Frames", "LiveCamera", "bag_of", "is_live", "open_frames", "with_partners"]

MAX_APART_S = 0.07

log = logging.getLogger(__name__)


def open_frames(
    name: str, fps: float | None = None, times_s: Sequence[float] | None = None, size: Size | None = None
) -> Frames:
    """`times_s` serve a folder that has as many frames. A live camera is set to `fps` and `size`."""
    if is_live(name):
        return LiveCamera(name, fps, size)
    if size:
        raise InputError(f"{name}: is a recording, and a size can be set only on a live camera")
    if bag := bag_of(name):
        return BagFrames(*bag)
    path = Path(name)
    return Folder(path, fps, times_s) if path.is_dir() else Video(path, fps)


def bag_of(name: str) -> tuple[Path, str | None] | None:
    """The bag that a source's name gives, and its topic where that follows, as in flight.bag:/camera/image."""
    if is_bag(Path(name)):
        return Path(name), None
    path, separator, topic = name.rpartition(":/")
    return (Path(path), f"/{topic}") if separator and is_bag(Path(path)) else None


def with_partners(frames: Frames, infrared: Frames | None) -> Iterator[tuple[float, Array | None, Array | None]]:
    """Each frame, with the infrared one nearest in time if that is near enough to show the same ground."""
    if infrared is None:
        yield from ((time_s, image, None) for time_s, image in frames)
        return
    alone = 0
    for (time_s, image), partner in _with_nearest(frames, infrared):
        if partner is not None and abs(partner[0] - time_s) <= MAX_APART_S:
            alone = 0
            yield time_s, image, partner[1]
            continue
        alone += 1
        if alone == 3:
            log.warning(
                "from %.2f s on, no infrared frame lies within %g s; are the two clocks set alike?", time_s, MAX_APART_S
            )
        yield time_s, image, None


def _with_nearest(frames: Frames, infrared: Frames) -> Iterator[tuple[Shot, Shot | None]]:
    if isinstance(infrared, LiveCamera):
        yield from ((shot, infrared.newest()) for shot in frames)
        return
    others = _until_fault(infrared)
    nearest = next(others, None)
    following = next(others, None)
    for shot in frames:
        while nearest and following and abs(following[0] - shot[0]) <= abs(nearest[0] - shot[0]):
            nearest = following
            following = next(others, None)
        yield shot, nearest


def _until_fault(frames: Frames) -> Iterator[Shot]:
    """A flight goes on without its second sensor."""
    try:
        yield from frames
    except InputError as error:
        log.warning("%s", error)
