"""Which output suits which autopilot."""

from navmatch.autopilot.ardupilot import ARDUPILOT
from navmatch.autopilot.dialect import mavlink
from navmatch.autopilot.outputs import Firmware, Output
from navmatch.autopilot.px4 import PX4
from navmatch.autopilot.vehicle import Vehicle
from navmatch.core.errors import InputError

FIRMWARES: dict[int | None, Firmware] = {mavlink.MAV_AUTOPILOT_PX4: PX4, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: ARDUPILOT}


def describe(vehicle: Vehicle) -> str:
    firmware = FIRMWARES.get(vehicle.autopilot)
    if firmware is None:
        return "the autopilot"
    if vehicle.version is None:
        return firmware.name
    return f"{firmware.name} {'.'.join(map(str, vehicle.version))}"


def pair(vehicle: Vehicle, kind: str) -> tuple[str, Output]:
    """The kind, with `auto` settled, and its output. An autopilot of no known family gets what the user names."""
    firmware = FIRMWARES.get(vehicle.autopilot)
    if firmware is None:
        if kind == "auto":
            raise InputError("the autopilot is neither ArduPilot nor PX4, so name the output that it takes")
        firmware = next(each for each in FIRMWARES.values() if kind in each.outputs)
    best = firmware.best_kind(vehicle)
    if kind == "auto":
        kind = best
    if kind not in firmware.outputs:
        raise InputError(f"{describe(vehicle)} ignores the output '{kind}'; use '{best}' or 'auto'")
    if cause := firmware.refusal(vehicle, kind):
        raise InputError(f"{describe(vehicle)} ignores the output '{kind}': {cause}; use '{best}' or 'auto'")
    return kind, firmware.outputs[kind](vehicle)
