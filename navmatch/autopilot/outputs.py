"""What every way of feeding an autopilot has in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from navmatch.autopilot.dialect import Message, mavlink
from navmatch.autopilot.feed import Report
from navmatch.autopilot.vehicle import Origin, Vehicle

UNKNOWN_ANGLE_RAD = math.pi


@dataclass(frozen=True)
class Finding:
    """With an `unsafe` setting navmatch does not feed; without a `change` the autopilot would not use the feed."""

    severity: Literal["unsafe", "change", "note"]
    text: str


class Output(ABC):
    """One kind of message to one kind of autopilot, and the settings that it depends on."""

    message_name: str
    needs_altitude: ClassVar[bool] = False
    needs_origin: ClassVar[bool] = False
    max_gap_s: ClassVar[float]  # between two messages, beyond which the autopilot holds it against them

    def __init__(self, vehicle: Vehicle) -> None:
        self.vehicle = vehicle

    @property
    @abstractmethod
    def lag_s(self) -> float:
        """How much older than its message the autopilot takes a position to be."""

    @abstractmethod
    def encode(self, report: Report) -> list[Message]: ...

    @abstractmethod
    def findings(self) -> Iterator[Finding]:
        """What the parameters that could be read call for."""

    def encode_loss(self, now_s: float, last: Report | None) -> list[Message]:
        """What says that there is no position. Where no message can, silence does."""
        return []

    def why_unused(self, report: Report) -> str | None:
        """What in a report may keep the autopilot from using it."""
        return None


class LocalOutput(Output):
    """An output in metres from the autopilot's origin."""

    needs_origin = True

    def __init__(self, vehicle: Vehicle) -> None:
        super().__init__(vehicle)
        self._origins: list[Origin] = []

    @staticmethod
    @abstractmethod
    def north_east_m(origin: Origin, lat: float, lon: float) -> tuple[float, float]:
        """The autopilot's own projection, or it would put the position elsewhere."""

    def place(self, report: Report) -> tuple[list[float], int]:
        """North, east and down, and a counter that changes whenever they jump."""
        origin = self.vehicle.origin
        assert origin is not None
        if origin not in self._origins[-1:]:
            self._origins.append(origin)
        # The height is the autopilot's own. It is there because both drop a position that lacks one.
        if report.altitude_m is None:
            up_m = self.vehicle.above_takeoff_at(report.time_s) or 0.0
        else:
            up_m = report.altitude_m - origin.altitude_m
        resets = report.resets + len(self._origins) - 1
        return [*self.north_east_m(origin, report.lat, report.lon), -up_m], resets % 256

    def vision_position(self, report: Report, height_sigma_m: float, roll_pitch_yaw: Sequence[float]) -> Message:
        position, resets = self.place(report)
        sigmas = [report.sigma_m, report.sigma_m, height_sigma_m, *[UNKNOWN_ANGLE_RAD] * 3]
        return mavlink.MAVLink_vision_position_estimate_message(
            microseconds(report.sent_s), *position, *roll_pitch_yaw, upper_triangle(sigmas), resets
        )


@dataclass(frozen=True, kw_only=True)
class Firmware:
    """One family of autopilots."""

    name: str
    outputs: Mapping[str, type[Output]]  # by kind
    best_kind: Callable[[Vehicle], str]
    parameters: Sequence[str]  # to be read
    height_stream: str
    status_stream: str
    interpret: Callable[[Vehicle], None]  # tells the vehicle what its parameters say of its receivers
    refusal: Callable[[Vehicle, str], str | None] = lambda vehicle, kind: None  # why this version cannot take a kind


def microseconds(time_s: float) -> int:
    return round(time_s * 1e6)


def upper_triangle(sigmas: Sequence[float]) -> list[float]:
    """MAVLink's form of a diagonal covariance."""
    return list(np.diag(np.square(sigmas))[np.triu_indices(len(sigmas))].tolist())


def has_bit(value: float, bit: int) -> bool:
    return bool(int(value) >> bit & 1)
