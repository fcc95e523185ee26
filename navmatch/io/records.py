"""Results as JSON lines, CSV, GeoJSON, GPX or KML, chosen by the file's suffix."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from itertools import groupby
from pathlib import Path
from typing import Any

from navmatch.core.errors import OutputError
from navmatch.io.output import check_writable, replacing

Record = Mapping[str, Any]
YEAR_2000_S = 946_684_800
KML_COLOURS = {"fixed": "ff30c030", "coasting": "ff00a5ff"}  # green and orange, as opacity, blue, green and red


def to_json(record: Record) -> str:
    return json.dumps(record, allow_nan=False)


def _json_lines(records: Iterable[Record], utc_offset_s: float | None) -> Iterator[str]:
    return (to_json(record) + "\n" for record in records)


def _flat(record: Record, prefix: str = "") -> dict[str, Any]:
    """One plain value in each cell."""
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if name.endswith("cov_en_m2"):
            (east, shared), (_, north) = value or [(None, None)] * 2
            parts = {"east_m2": east, "north_m2": north, "east_north_m2": shared}
            cells |= _flat(parts, prefix + name.removesuffix("en_m2"))
        elif name.endswith("velocity_en_m_s"):
            east, north = value or (None, None)
            cells |= _flat({"east_m_s": east, "north_m_s": north}, prefix + name.removesuffix("en_m_s"))
        elif isinstance(value, Mapping):
            cells |= _flat(value, f"{prefix}{name}_")
        elif not isinstance(value, list | tuple):
            cells[prefix + name] = value
        elif all(isinstance(each, str) for each in value):
            cells[prefix + name] = " ".join(value)
        else:
            cells |= _flat({str(index): each for index, each in enumerate(value)}, f"{prefix}{name}_")
    return cells


def _as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula; an apostrophe keeps it text."""
    return "'" + value if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def _csv(records: Iterable[Record], utc_offset_s: float | None) -> Iterator[str]:
    rows = [_flat(record) for record in records]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    yield text.getvalue()


def _geojson(records: Iterable[Record], utc_offset_s: float | None) -> Iterator[str]:
    yield '{"type": "FeatureCollection", "features": ['
    for index, record in enumerate(records):
        point = {"type": "Point", "coordinates": [record["lon"], record["lat"]]} if _is_placed(record) else None
        yield ",\n" if index else "\n"
        yield to_json({"type": "Feature", "geometry": point, "properties": _flat(record)})
    yield "\n]}\n"


def _is_placed(record: Record) -> bool:
    return record.get("lat") is not None


def _date(record: Record, utc_offset_s: float | None) -> str | None:
    if utc_offset_s is None or not YEAR_2000_S < record["time_s"] + utc_offset_s < 5 * YEAR_2000_S:
        return None
    moment = datetime.fromtimestamp(round(record["time_s"] + utc_offset_s, 3), timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _gpx(records: Iterable[Record], utc_offset_s: float | None) -> Iterator[str]:
    """Numbers only, so nothing needs escaping. A stretch with no position ends a segment."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<gpx version="1.1" creator="navmatch" xmlns="http://www.topografix.com/GPX/1/1"><trk>\n'
    for is_placed, stretch in groupby(records, _is_placed):
        if not is_placed:
            continue
        yield "<trkseg>\n"
        for record in stretch:
            date = _date(record, utc_offset_s)
            time = f"<time>{date}</time>" if date else ""
            yield f'<trkpt lat="{record["lat"]:.8f}" lon="{record["lon"]:.8f}">{time}</trkpt>\n'
        yield "</trkseg>\n"
    yield "</trk></gpx>\n"


def _kml(records: Iterable[Record], utc_offset_s: float | None) -> Iterator[str]:
    """A line on the ground for each stretch in one state. Numbers only, so nothing needs escaping."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>navmatch track</name>\n'
    for state, colour in KML_COLOURS.items():
        yield f'<Style id="{state}"><LineStyle><color>{colour}</color><width>3</width></LineStyle></Style>\n'
    joint: list[Record] = []  # the end of the stretch before, where this one carries on from it
    for kml_state, stretch in groupby(records, _kml_state):
        points = [*joint, *stretch]
        if kml_state:
            yield _placemark(kml_state, points, utc_offset_s)
        joint = points[-1:] if kml_state else []
    yield "</Document></kml>\n"


def _kml_state(record: Record) -> str | None:
    if not _is_placed(record):
        return None
    return "coasting" if record.get("state") == "coasting" else "fixed"


def _placemark(state: str, points: Sequence[Record], utc_offset_s: float | None) -> str:
    begin, end = _date(points[0], utc_offset_s), _date(points[-1], utc_offset_s)
    span = f"<TimeSpan><begin>{begin}</begin><end>{end}</end></TimeSpan>" if begin and end else ""
    places = " ".join(f"{point['lon']:.8f},{point['lat']:.8f}" for point in points)
    shape = f"<Point><coordinates>{places}</coordinates></Point>"
    if len(points) > 1:
        shape = f"<LineString><tessellate>1</tessellate><coordinates>{places}</coordinates></LineString>"
    return f"<Placemark><name>{state}</name>{span}<styleUrl>#{state}</styleUrl>{shape}</Placemark>\n"


FORMATS: dict[str, Callable[[Iterable[Record], float | None], Iterator[str]]] = {
    ".jsonl": _json_lines,
    ".json": _json_lines,
    ".ndjson": _json_lines,
    ".csv": _csv,
    ".geojson": _geojson,
    ".gpx": _gpx,
    ".kml": _kml,
}


def check_records_file(path: Path, inputs: Iterable[Path | None], suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path}: the name must end in {', '.join(suffixes)}")
    check_writable(path, inputs)


def write_records(path: Path, records: Iterable[Record], utc_offset_s: float | None = None) -> None:
    """GPX and KML state dates in UTC, so they get them only where `utc_offset_s` makes `time_s` Unix time."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(FORMATS[path.suffix.lower()](records, utc_offset_s))
