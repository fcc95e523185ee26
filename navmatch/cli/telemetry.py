"""`navmatch telemetry`."""

from datetime import datetime, timezone
from pathlib import Path

import click

from navmatch.cli import options
from navmatch.cli.common import print_table
from navmatch.io.records import to_json
from navmatch.io.telemetry import Telemetry, read_telemetry
from navmatch.io.telemetry.columns import COLUMNS, UNIX_TIMES_S

UNITS = {"position": "deg", "angle": "deg", "length": "m", "speed": "m/s", "focal length": "mm", "ratio": ""}


@click.command("telemetry", epilog="Example: navmatch telemetry flight.srt")
@click.argument("file", type=options.PATH)
@click.option(
    "--near",
    type=options.Numbers("LAT,LON", (-90, 90), (-180, 360)),
    help="Roughly where it flew, for subtitles that do not say which number is the latitude.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each sample.")
def command(file: Path, near: tuple[float, float] | None, as_json: bool) -> None:
    """Show what navmatch understands of FILE.

    FILE is a table, DJI subtitles (.srt), an ArduPilot log (.bin, .tlog), a PX4 log (.ulg) or a ROS bag.
    """
    telemetry = read_telemetry(file, near)
    if as_json:
        for sample in telemetry.samples():
            print(to_json(sample))
        return
    print(_overview(file, telemetry))
    print_table("", ("column", "unit", "samples", "first", "lowest", "highest"), _rows(telemetry))
    for line in (*telemetry.notes, _camera(telemetry)):
        print(line)


def _overview(file: Path, telemetry: Telemetry) -> str:
    first_s, last_s = telemetry.times_s[[0, -1]]
    text = f"{file}: {telemetry.format}, {len(telemetry.times_s)} samples from {first_s:.3f} s to {last_s:.3f} s"
    if telemetry.utc_offset_s is None or not 0 < first_s + telemetry.utc_offset_s < UNIX_TIMES_S[1]:
        return text
    start = datetime.fromtimestamp(first_s + telemetry.utc_offset_s, timezone.utc)
    return f"{text}, starting at {start:%Y-%m-%d %H:%M:%S} UTC"


def _rows(telemetry: Telemetry) -> list[list[object]]:
    rows = []
    for name, column in COLUMNS.items():
        if name in telemetry.columns:
            values = telemetry.columns[name].values
            decimals = 7 if column.quantity == "position" else 2
            figures = [f"{value:.{decimals}f}" for value in (values[0], values.min(), values.max())]
            rows.append([name, UNITS[column.quantity], len(values), *figures])
    return rows


def _camera(telemetry: Telemetry) -> str:
    if telemetry.is_gimballed:
        return "The camera's angles are the gimbal's."
    if "pitch" in telemetry.columns or "roll" in telemetry.columns:
        return "The camera is taken to be fixed to the aircraft, and to tilt with it."
    return "Nothing here says how the camera is tilted."
