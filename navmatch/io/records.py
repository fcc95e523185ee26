"""Results as JSON lines, CSV, GeoJSON or GPX, chosen by the file's suffix."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from navmatch.core.errors import OutputError
from navmatch.io.output import check_writable, replacing

Record = Mapping[str, Any]
YEAR_2000_S = 946_684_800


def to_json(record: Record) -> str:
    return json.dumps(record, allow_nan=False)


def _json_lines(records: Iterable[Record]) -> Iterator[str]:
    return (to_json(record) + "\n" for record in records)


def _flat(record: Record, prefix: str = "") -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, Mapping):
            cells |= _flat(value, f"{prefix}{name}_")
        elif isinstance(value, list | tuple):
            cells[prefix + name] = (
                " ".join(value) if all(isinstance(each, str) for each in value) else json.dumps(value)
            )
        else:
            cells[prefix + name] = value
    return cells


def _as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula; an apostrophe keeps it text."""
    return "'" + value if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def _csv(records: Iterable[Record]) -> Iterator[str]:
    rows = [_flat(record) for record in records]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in row.items()} for row in rows)
    yield text.getvalue()


def _geojson(records: Iterable[Record]) -> Iterator[str]:
    yield '{"type": "FeatureCollection", "features": ['
    for index, record in enumerate(records):
        point = None if record.get("lat") is None else {"type": "Point", "coordinates": [record["lon"], record["lat"]]}
        yield (",\n" if index else "\n") + to_json({"type": "Feature", "geometry": point, "properties": _flat(record)})
    yield "\n]}\n"


def _gpx(records: Iterable[Record]) -> Iterator[str]:
    """Numbers only, so nothing needs escaping. A stretch with no position ends a segment."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<gpx version="1.1" creator="navmatch" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>\n'
    previous = None
    for record in records:
        if record.get("lat") is not None:
            is_date = YEAR_2000_S < record["time_s"] < 5 * YEAR_2000_S
            time = (
                f"<time>{datetime.fromtimestamp(record['time_s'], timezone.utc).isoformat()}</time>" if is_date else ""
            )
            yield f'<trkpt lat="{record["lat"]:.8f}" lon="{record["lon"]:.8f}">{time}</trkpt>\n'
        elif previous is not None:
            yield "</trkseg><trkseg>\n"
        previous = record.get("lat")
    yield "</trkseg></trk></gpx>\n"


FORMATS: dict[str, Callable[[Iterable[Record]], Iterator[str]]] = {
    ".jsonl": _json_lines, ".json": _json_lines, ".ndjson": _json_lines,
    ".csv": _csv, ".geojson": _geojson, ".gpx": _gpx,
}  # fmt: skip


def check_records_file(path: Path, inputs: Iterable[Path | None], suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path}: the name must end in {', '.join(suffixes)}")
    check_writable(path, inputs)


def write_records(path: Path, records: Iterable[Record]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(FORMATS[path.suffix.lower()](records))
