"""A flight's frames, visible and infrared together, with what must be known of them before the first is tracked."""

import bisect
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from os import PathLike

from typing_extensions import Self

from navmatch.core.clock import now_s
from navmatch.core.errors import InputError
from navmatch.core.priors import Prior
from navmatch.core.types import Array, Size
from navmatch.flight.sources import Folder, Frames, open_frames, with_partners
from navmatch.io.images import CLOCKWISE_DEG
from navmatch.io.tags import Tags, read_tags

Pair = tuple[float, Array | None, Array | None]  # a time, and None for a frame that is missing or cannot be read
FIRST_FRAME_S = 10.0  # that a live camera is given to start


class Footage:
    """A video, a folder of frames, a bag, a camera's number or a stream's URL, and an infrared one beside it.

    `fps` and `size` are a live camera's settings. `fps` also gives a folder its times, as do `times_s`.
    """

    def __init__(
        self,
        source: str | PathLike[str],
        infrared: str | PathLike[str] | None = None,
        *,
        fps: float | None = None,
        size: Size | None = None,
        times_s: Sequence[float] | None = None,
        use_tags: bool = True,
    ) -> None:
        self.name = os.fspath(source)
        self._use_tags = use_tags
        self._settings = fps, times_s, size
        with ExitStack() as stack:
            self._frames = stack.enter_context(closing(self.reopened()))
            self._partners: Frames | None = None
            if infrared is not None:
                self._partners = stack.enter_context(closing(open_frames(os.fspath(infrared), fps, times_s)))
            height, width = self._first_image().shape[:2]
            self._opened = stack.pop_all()
        self.clockwise_deg = CLOCKWISE_DEG.get(self._frames.orientation, 0)  # from how the frames are stored
        self.size: Size = width, height
        self.stored_size: Size = (height, width) if self.clockwise_deg % 180 else self.size

    @property
    def times_s(self) -> Sequence[float] | None:
        """As far as they are known beforehand; None for a live camera."""
        return self._frames.times_s

    @property
    def live(self) -> bool:
        return self.times_s is None

    @property
    def utc_offset_s(self) -> float | None:
        """Unix time less the frames' time, where they are tied to UTC."""
        return self._frames.utc_offset_s

    def tags_at(self, time_s: float) -> Tags:
        """What the file of the frame at that time says of itself. Only a folder's frames have tags."""
        if self._use_tags and isinstance(self._frames, Folder):
            with suppress(InputError):  # the frame is reported when its pixels are read
                return read_tags(self._frames.paths[bisect.bisect_left(self._frames.times_s or (), time_s)])
        return Tags(Prior())

    def reopened(self) -> Frames:
        """The visible frames from their start, for a reading of one's own."""
        return open_frames(self.name, *self._settings)

    def __iter__(self) -> Iterator[Pair]:
        return with_partners(self._frames, self._partners)

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _first_image(self) -> Array:
        if not self.live:
            return self._first_recorded()
        give_up_s = now_s() + FIRST_FRAME_S
        for _, image in self._frames:
            if image is not None:
                return image
            if now_s() > give_up_s:
                break
        raise InputError(f"{self.name}: sent no frame in {FIRST_FRAME_S:g} s")

    def _first_recorded(self) -> Array:
        with closing(self.reopened()) as frames:
            for _, image in frames:
                if image is not None:
                    return image
        raise InputError(f"{self.name}: holds no frame that can be read")
