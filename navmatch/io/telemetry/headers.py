"""What a table's header says: which column each cell names, and in which unit."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from navmatch.core.errors import InputError
from navmatch.io.tables import check_spelling, plain_name
from navmatch.io.telemetry.columns import COLUMNS, Quantity

# Where a table has several names of one column, the earlier one here is read.
NAMES = {
    "time": "time t timestamp time_stamp elapsed elapsed_time unix_time epoch datetime date_time utc",
    "lat": "lat latitude gps_lat gps_latitude",
    "lon": "lon longitude lng long gps_lon gps_longitude",
    "height": "height height_above_ground height_agl agl alt_agl altitude_agl",
    "above_takeoff": "above_takeoff height_above_takeoff relative_alt rel_alt relative_altitude altitude_relative",
    "altitude": "altitude_above_sea_level altitude_amsl altitude_msl abs_alt altitude alt",
    "heading": "heading yaw compass_heading hdg",
    "gimbal_yaw": "gimbal_yaw gimbal_heading",
}
# Flight apps: Airdata, Litchi, and the converters of DJI's flight records. Their other columns are no misspellings.
APP_NAMES = {
    "time": "osd_fly_time custom_date_time custom_update_time",
    "lat": "osd_latitude",
    "lon": "osd_longitude",
    "above_takeoff": "osd_height",
    "altitude": "osd_altitude",
    "heading": "osd_yaw",
    "pitch": "osd_pitch",
    "roll": "osd_roll",
    "gimbal_pitch": "gimbal_pitch_raw",
    "gimbal_roll": "gimbal_roll_raw",
}
# What these names mean in an app's table. Anywhere else, x and y could point any way.
APP_VELOCITIES = {
    "gnss_velocity_north": "x_speed osd_x_speed velocity_x",
    "gnss_velocity_east": "y_speed osd_y_speed velocity_y",
}
APP_MARKS = {"heightabovetakeoff", "compassheading", "gimbalpitchraw", "osdlatitude", "osdheight", "altituderelative"}
ANGLES = {"deg degree degrees deg_true": 1.0, "rad radian radians": 180 / math.pi, "cdeg centidegrees": 0.01}
UNITS: dict[Quantity, dict[str, float]] = {
    "time": {
        "s sec secs second seconds": 1.0,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us μs usec micros microsecond microseconds": 1e-6,
        "ns nsec nanos nanosecond nanoseconds": 1e-9,
        "min minute minutes": 60.0,
    },
    "position": ANGLES | {"dege7 deg_e7 e7 1e7": 1e-7},
    "angle": ANGLES,
    "length": {
        "m meter meters metre metres m_px m_agl": 1.0,
        "ft foot feet ft_agl": 0.3048,
        "cm cm_px": 0.01,
        "mm": 1e-3,
        "km": 1e3,
    },
    "speed": {
        "m_s mps": 1.0,
        "cm_s": 0.01,
        "km_h kmh kph": 1 / 3.6,
        "mph": 0.44704,
        "kt kts kn knot knots": 1852 / 3600,
        "ft_s fps": 0.3048,
    },
    "focal length": {"mm": 1.0},
    "ratio": {"x": 1.0},
}
# What may stand in a unit's place without being one.
REMARKS = {"time": {"utc", "gmt", "local", "unix", "epoch"}, "angle": {"360", "true"}, "position": {"wgs84"}}
SCALES = {
    quantity: {word: scale for words, scale in units.items() for word in words.split()}
    for quantity, units in UNITS.items()
}


def _spellings(column: str) -> list[str]:
    return " ".join([NAMES.get(column, column), APP_NAMES.get(column, ""), APP_VELOCITIES.get(column, "")]).split()


# Without underscores, so that GimbalPitch, GIMBAL.pitch and gimbal pitch are one name.
KNOWN = {
    name.replace("_", ""): (column, rank)
    for column in ("time", *COLUMNS)
    for rank, name in enumerate(_spellings(column))
}


@dataclass(frozen=True)
class Label:
    """A cell of the header that names a column."""

    cell: str
    column: str
    name: str  # as in `KNOWN`
    unit: str  # as written; "" for none

    @property
    def quantity(self) -> Quantity:
        return "time" if self.column == "time" else COLUMNS[self.column].quantity

    @property
    def scale(self) -> float | None:
        """To seconds, metres or degrees; None where the header gives no unit."""
        if self.name.endswith("raw"):  # Litchi's tenths of a degree
            return 0.1
        return SCALES[self.quantity].get(self.unit)

    @property
    def is_understood(self) -> bool:
        return not self.unit or self.scale is not None or self.unit in REMARKS.get(self.quantity, ())

    @property
    def says_utc(self) -> bool:
        return bool({"utc", "gmt"} & {self.unit, self.name})


def parse_label(cell: str) -> Label | None:
    """A name, and after it perhaps a unit: in brackets, or as its last words."""
    text = cell[:200].replace("°", " deg ")
    name, *bracketed = re.split(r"[(\[]", text, maxsplit=1)
    words = plain_name(name).split("_")
    for count in range(len(words), 0, -1):
        stem = "".join(words[:count])
        if stem not in KNOWN:
            continue
        suffix = "_".join(words[count:])
        label = Label(cell, KNOWN[stem][0], stem, suffix or plain_name("".join(bracketed)))
        if not suffix or label.is_understood:
            return label
    if words[-1] in ("timems", "timeus"):  # ArduPilot's
        return Label(cell, "time", "time", words[-1][-2:])
    return None


def choose_columns(path: Path, cells: Sequence[str]) -> tuple[dict[int, Label], list[str]]:
    """The label to read for each column, by its place in the row, and the cells that are not used."""
    labels = {index: label for index, cell in enumerate(cells) if (label := parse_label(cell))}
    names = {label.name for label in labels.values()}
    labels = {index: meant for index, label in labels.items() if (meant := _as_meant(label, names))}
    chosen: dict[str, int] = {}
    for index in sorted(labels, key=lambda each: _preference(labels[each])):
        rival = labels[chosen.setdefault(labels[index].column, index)]
        if rival is not labels[index] and _preference(rival) == _preference(labels[index]):
            raise InputError(f"{path}: has the column '{rival.column}' twice")
    if not names & APP_MARKS:
        _check_spellings(path, [cell for index, cell in enumerate(cells) if cell and index not in labels], chosen)
    _check_complete(path, chosen)
    used = {index: labels[index] for index in sorted(chosen.values())}
    for label in used.values():
        if not label.is_understood:
            units = ", ".join(words.split()[0].replace("_", "/") for words in UNITS[label.quantity])
            raise InputError(f"{path}: the column '{label.cell}' has a unit that is not known; use one of {units}")
    return used, [cell for index, cell in enumerate(cells) if cell and index not in used]


def _as_meant(label: Label, names: set[str]) -> Label | None:
    """Some names mean what the header's other `names` show. None for a column that is better left unread."""
    if label.column in APP_VELOCITIES and not label.name.startswith("gnss"):
        marks = {"gimbalpitchraw"} if label.name.startswith("velocity") else APP_MARKS
        return label if names & marks and label.scale else None
    if label.column == "altitude" and label.unit.endswith("_agl"):
        return replace(label, column="height")
    if label.name == "altitude" and "gimbalpitchraw" in names:  # Litchi's
        return replace(label, column="above_takeoff")
    if label.column == "altitude" and not label.is_understood:
        return None
    return label


def _preference(label: Label) -> tuple[int, bool, bool, str]:
    return KNOWN[label.name][1], label.scale is None, not label.says_utc, label.unit


def _check_spellings(path: Path, unknown: Sequence[str], chosen: dict[str, int]) -> None:
    absent = {column: column for column in ("time", *COLUMNS) if column not in chosen}
    absent |= {name: column for name, column in (("latitude", "lat"), ("longitude", "lon")) if column in absent}
    # Too like other instruments' columns, such as velocity_x and gimbal_mode, for a likeness to mean anything.
    absent = {name: column for name, column in absent.items() if "velocity" not in name and name != "altitude"}
    for cell in unknown:
        check_spelling(path, cell, plain_name(re.split(r"[(\[]", cell[:200])[0]), absent)


def _check_complete(path: Path, chosen: dict[str, int]) -> None:
    if "time" not in chosen:
        raise InputError(f"{path}: has no column 'time'; its header needs one")
    for prefix, pair in (("", ("lat", "lon")), ("velocity_", ("east", "north")), ("gnss_velocity_", ("east", "north"))):
        first, second = (prefix + name for name in pair)
        if (first in chosen) != (second in chosen):
            present, missing = (first, second) if first in chosen else (second, first)
            raise InputError(f"{path}: has the column '{present}' and no column '{missing}'")
