"""ROS 1 and ROS 2 bags and MCAP files, through rosbags."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from navmatch.core.errors import InputError, MissingExtraError
from navmatch.io.text import check_file

# With the command that mends one whose recording was cut off.
SUFFIXES = {".bag": "rosbag reindex", ".mcap": "mcap recover", ".db3": "ros2 bag reindex"}
MAX_TRANSPORT_S = 5.0  # a stamp farther than this from the moment of recording is by some other clock

Value = TypeVar("Value")


def is_bag(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or os.path.exists(path / "metadata.yaml")


class Bag:
    """An open bag. rosbags raises errors of every kind on a damaged one, so each call into it is guarded."""

    def __init__(self, path: Path) -> None:
        try:
            from rosbags.highlevel import AnyReader
            from rosbags.typesys import Stores, get_typestore
        except ModuleNotFoundError as error:
            raise MissingExtraError("Reading ROS bags", "logs") from error
        if not path.is_dir():
            check_file(path)
        self._open = ExitStack()
        try:
            # Bags of ROS 2 Humble and older do not define their messages.
            self._reader = AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE))
            self._open.enter_context(self._reader)
            self.span_s = self._reader.start_time / 1e9, self._reader.end_time / 1e9
        except Exception as error:
            mend = SUFFIXES.get(path.suffix.lower(), SUFFIXES[".db3"])
            cause = " ".join(str(error).split())[:120].rstrip(".")
            raise InputError(f"{path}: not a bag that can be read ({cause}); if it was cut off, try {mend}") from error
        self._connections = list(self._reader.connections)
        self.topics = {each.topic: each.msgtype.rpartition("/")[2] for each in self._connections}  # and their types
        self.damage: str | None = None  # what `read` could not read

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._open.close()

    def count(self, topic: str) -> int:
        return sum(each.msgcount for each in self._connections if each.topic == topic)

    def read(self, extractors: Mapping[str, Callable[[Any], Value]]) -> Generator[tuple[str, float, Value], None, None]:
        """For each message on these topics: the topic, the time, and what the topic's extractor takes from it."""
        connections = [each for each in self._connections if each.topic in extractors]
        for connection, recorded_ns, content in self._contents(connections):
            try:
                message = self._reader.deserialize(content, connection.msgtype)
                time_s = _time_s(message, recorded_ns / 1e9)
                value = extractors[connection.topic](message)
            except InputError:
                raise
            except Exception:
                self.damage = f"some messages on {connection.topic} cannot be decoded, and were passed over"
                continue
            yield connection.topic, time_s, value

    def _contents(self, connections: list[Any]) -> Iterator[tuple[Any, int, bytes]]:
        try:
            if connections:  # rosbags takes none to mean all
                yield from self._reader.messages(connections)
        except Exception:
            self.damage = "it is damaged part of the way through, and the rest was not read"


def _time_s(message: Any, recorded_s: float) -> float:
    """When it was measured, where its header says so by the recorder's clock; else when it was recorded."""
    if not hasattr(message, "header"):
        return recorded_s
    stamp_s = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
    return stamp_s if stamp_s and abs(stamp_s - recorded_s) < MAX_TRANSPORT_S else recorded_s
