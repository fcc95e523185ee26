"""`navmatch track`."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from navmatch.autopilot.feed import AVERAGING_S, Feed, aside_m
from navmatch.autopilot.ports import is_address
from navmatch.cli import options, report
from navmatch.cli.common import with_progress
from navmatch.core.clock import now_s
from navmatch.core.priors import RANGES, Prior
from navmatch.flight.logbook import Logbook
from navmatch.flight.sources import Frames, LiveCamera, open_frames, with_partners
from navmatch.io.images import read_image
from navmatch.io.output import check_picture
from navmatch.io.records import FORMATS, check_records_file, to_json
from navmatch.io.telemetry import read_telemetry
from navmatch.jobs.cases import Setup, given_priors, shared_map
from navmatch.tracking.tracker import Tracker, TrackPoint

Lookup = Callable[[float], dict[str, Any]]
STEADY_PRIORS = (
    "heading_error_deg",
    "scale_error",
    "attitude_error_deg",
    "takeoff_elevation_m",
    "roll_deg",
    "pitch_deg",
)


@click.command(
    "track", epilog="Example: navmatch track flight.mp4 ref.tif --near 47.4,8.54 --telemetry flight.srt -o track.gpx"
)
@click.argument("source")
@click.argument("map", type=options.PATH)
@click.option("--ir", metavar="SOURCE", help="The infrared video, folder or camera.")
@click.option("--telemetry", metavar="FILE|ADDRESS", help="A table, a DJI .srt, or a MAVLink address.")
@options.number("--fps", 1e-3, 1e4, "HZ", "Of a folder of frames, or in place of a video's own.")
@options.number("--latency-ms", 0, 1e4, "MS", "From an exposure to its frame's time stamp or arrival.", default=0)
@options.number("--clock-offset", -1e12, 1e12, "S", "The telemetry's time, less the frames'.", default=0)
@click.option("--use-gps", is_flag=True, help="Start from the telemetry's position.")
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="Write .jsonl, .csv, .geojson or .gpx.")
@options.file("--plot", "Draw the track on the map into this picture.")
@click.option(
    "--autopilot", type=click.Choice(["px4", "ardupilot", "vision", "external", "nmea"]), help="What to send to --link."
)
@click.option("--link", metavar="ADDRESS", help="udpout:HOST:PORT, udpin:HOST:PORT, tcp:HOST:PORT or DEVICE,BAUD.")
@options.number(
    "--averaging-s", 0, 600, "S", "How long the autopilot averages; sets the accuracy sent.", default=AVERAGING_S
)
@options.priors
@options.setup
def command(source: str, output: Path | None, plot: Path | None, **values: Any) -> int:
    """Follow the aircraft through SOURCE: a video, a folder of frames, a camera's number or a stream's URL.

    Prints a JSON line for each frame. The priors hold at the first frame. Nothing is sent or listened for unless an
    address is given. Exits 0 if any frame was fixed, else 1.
    """
    values = options.with_position(values)
    if bool(values["autopilot"]) != bool(values["link"]):
        raise click.UsageError("--autopilot and --link go together")
    setup = Setup.taken_from(values)
    inputs = [*setup.files, *(Path(name) for name in (source, values["ir"], values["telemetry"]) if name)]
    if output:
        check_records_file(output, inputs, list(FORMATS))
    if plot:
        check_picture(plot, inputs)
    tracker, states = (
        Tracker(setup.locator(), Prior(**given_priors({**values, "radius": values["near"] and values["radius"]}))),
        Counter[str](),
    )
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        logbook = stack.enter_context(closing(Logbook(output)))
        if plot:
            stack.callback(_plot, plot, logbook, setup.map)
        for point in _fly(source, values | {"output": output}, tracker, stack):
            states[point.state] += 1
            if output or plot:
                logbook.add(point.to_dict())
            if not output:
                click.echo(to_json(point.to_dict()))
        report("{fixed} frames fixed, {coasting} coasting, {lost} lost".format_map(states))
    return 0 if states["fixed"] else 1


def _fly(source: str, values: dict[str, Any], tracker: Tracker, stack: ExitStack) -> Iterator[TrackPoint]:
    name, latency_s = values["telemetry"], values["latency_ms"] / 1000
    recorded = read_telemetry(Path(name)) if name and not is_address(name) else None
    if values["use_gps"] and not values["near"] and recorded and not recorded.has_position:
        report(f"{name}: names no latitude and longitude for --use-gps, so the whole map is searched; give --near")
    offset_s = values["clock_offset"] - latency_s
    row_times_s = [time_s - offset_s for time_s in recorded.times_s] if recorded else None
    frames = _opened(source, values["fps"], row_times_s, stack)
    infrared = _opened(values["ir"], values["fps"], row_times_s, stack) if values["ir"] else None
    if recorded and frames.times_s:
        recorded.check_covers(Path(name), frames.times_s[0] + offset_s, frames.times_s[-1] + offset_s)
    feed, live_telemetry = _connect(values, stack)
    if feed and not tracker.locator.camera:
        report("without --camera, what is sent is the ground at the frame's centre, with an error that allows for tilt")
    mask = read_image(values["mask"], with_nodata=False) if values["mask"] else None
    steady = {name: value for name, value in given_priors(values).items() if name in STEADY_PRIORS}
    paced, start_s = bool(frames.times_s and (feed or live_telemetry)), None
    shots = with_progress(
        with_partners(frames, infrared), "tracking", len(frames.times_s or ()) or None, not values["output"]
    )
    for time_s, image, other in shots:
        wall_s = time_s
        if paced:  # a recording that feeds an autopilot plays as if live: frames wait for their time, or are dropped
            start_s = now_s() - time_s if start_s is None else start_s
            if (wait_s := (wall_s := start_s + time_s) - now_s()) < -0.1:
                continue
            time.sleep(max(0.0, wait_s))
        known: dict[str, Any] = (
            recorded.at(time_s + offset_s) if recorded else live_telemetry(wall_s + offset_s) if live_telemetry else {}
        )
        known = {key: value for key, value in known.items() if RANGES[key][0] <= value <= RANGES[key][1]}
        if values["use_gps"] and "lat" in known:
            known["radius_m"] = values["radius"]
        else:
            known = {key: value for key, value in known.items() if key not in ("lat", "lon")}
        point = tracker.update(time_s - latency_s, image, other, telemetry := Prior(**steady | known), mask)
        if feed:
            long_side_px = max((max(each.shape) for each in (image, other) if each is not None), default=0)
            feed.give(point, wall_s - latency_s, aside_m(point, long_side_px, telemetry))
        yield replace(point, time_s=round(point.time_s, 6))


def _opened(name: str, fps: float | None, times_s: list[float] | None, stack: ExitStack) -> Frames:
    frames = open_frames(name, fps, times_s)
    return stack.enter_context(closing(frames)) if isinstance(frames, LiveCamera) else frames


def _connect(values: dict[str, Any], stack: ExitStack) -> tuple[Feed | None, Lookup | None]:
    kind, address = values["autopilot"], values["link"]
    listened = values["telemetry"] if values["telemetry"] and is_address(values["telemetry"]) else None
    links: dict[str, Any] = {}
    for each in set(filter(None, (listened, None if kind == "nmea" else address))):
        from navmatch.autopilot.link import Link

        links[each] = stack.enter_context(closing(Link(each, each == listened, each == address and kind == "vision")))
    feed: Feed | None = None
    if kind == "nmea":
        from navmatch.autopilot.nmea import NmeaFeed

        feed = NmeaFeed(address, values["averaging_s"])
    elif kind:
        from navmatch.autopilot.messages import mavlink_feed

        feed = mavlink_feed(links[address], kind, values["averaging_s"])
    if feed:
        stack.callback(_report_counts, feed, links.get(address))
        stack.callback(feed.close)
    return feed, links[listened].at if listened else None


def _report_counts(feed: Feed, link: Any) -> None:
    counts = feed.counts | Counter(
        {f"refused as {name}": count for name, count in (link.refusals if link else {}).items()}
    )
    named = {"sent": "messages sent", "late": "fixes too late to be used"}
    report(", ".join(f"{counts[name]} {named.get(name, name)}" for name in dict.fromkeys([*named, *counts])))


def _plot(path: Path, logbook: Logbook, map_path: Path) -> None:
    from navmatch.plots.figures import plot_track

    rows = np.array([(each["lon"], each["lat"], each["state"] == "fixed") for each in logbook.records()], float)
    if len(rows):
        plot_track(path, shared_map(map_path), rows[:, :2], rows[:, 2].astype(bool).tolist())
