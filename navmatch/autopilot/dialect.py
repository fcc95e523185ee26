"""The MAVLink messages. ArduPilot's dialect holds the common ones, and its estimator's status besides."""

from typing import Any

from navmatch.core.errors import MissingExtraError

try:
    from pymavlink.dialects.v20 import ardupilotmega as mavlink
except ModuleNotFoundError as error:
    raise MissingExtraError("MAVLink", "autopilot") from error

__all__ = ["Message", "degrees_e7", "mavlink"]

Message = Any


def degrees_e7(degrees: float) -> int:
    return round(degrees * 1e7)
