"""`navmatch track`."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from navmatch.autopilot.autopilot import KINDS, Autopilot
from navmatch.autopilot.ports import is_address
from navmatch.cli import BAD_INPUT, options, report
from navmatch.cli.common import frame_size, with_progress, with_progress_lines
from navmatch.core.errors import NavmatchError, OutputError
from navmatch.core.priors import Prior, gimbal_prior, merge_priors
from navmatch.flight.clocks import row_times_s
from navmatch.flight.footage import Footage
from navmatch.flight.history import FIXED
from navmatch.flight.lens import recorded_camera
from navmatch.flight.logbook import Logbook
from navmatch.flight.session import Output, Session
from navmatch.io.images import read_image
from navmatch.io.output import check_picture, check_writable, describe
from navmatch.io.records import FORMATS, check_records_file, to_json
from navmatch.io.telemetry import Telemetry, read_telemetry
from navmatch.jobs.cases import Setup, given_priors, shared_map
from navmatch.metrics.review import Review
from navmatch.tracking.learnt import read_learnt, write_learnt

Values = dict[str, Any]
AT_THE_START = ("lat", "lon", "radius_m", "heading_deg", "gsd_m", "height_m")  # the other priors hold throughout
EXAMPLE = "navmatch track flight.mp4 tiles/ --telemetry flight.srt --hfov 70 --use-gps --gps-until 30"


@click.command("track", epilog=f"Example: {EXAMPLE} --report report.html")
@click.argument("source")
@click.argument("map", type=options.PATH)
@click.option("--ir", metavar="SOURCE", help="The infrared video, folder or camera.")
@click.option("--telemetry", metavar="FILE|ADDRESS", help="A table, DJI subtitles, a log, or a MAVLink address.")
@options.number("--fps", 1e-3, 1e4, "HZ", "Of a folder or a live camera, or in place of a video's own.")
@click.option("--size", metavar="WxH", callback=frame_size, help="What to ask of a live camera, in pixels.")
@options.number("--latency-ms", 0, 1e4, "MS", "From an exposure to its frame's time stamp or arrival.", default=0)
@options.number("--clock-offset", -1e12, 1e12, "S", "The telemetry's time less the frames'; else found from turns.")
@click.option("--use-gps", is_flag=True, help="Use the telemetry's GPS wherever it has a position.")
@options.number("--gps-until", 0, 1e12, "S", "Use the GPS until this time, and then only score against it.")
@options.file("--truth", "A table of time, lat and lon, or any telemetry file, to score against.")
@options.file("--learnt", "Start from what an earlier flight learnt of this camera and map.")
@options.file("--save-learnt", "Save what this flight learns: the map's offset, the focal length and the mount.")
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help=f"Write the track: {', '.join(FORMATS)}.")
@options.file("--plot", "Draw the track on the map into this picture.")
@options.file("--report", "Write one HTML page with the track, its errors, and why fixes were missed.")
@click.option("--autopilot", type=click.Choice(KINDS), help="What to send to --link.")
@click.option("--link", metavar="ADDRESS", help="udpout:HOST:PORT, udpin:HOST:PORT, tcp:HOST:PORT or DEVICE,BAUD.")
@click.option("--fixed-camera", is_flag=True, help="Ignore a gimbal that the autopilot reports.")
@click.option("--no-tags", is_flag=True, help="Take nothing from the EXIF and XMP of a folder's frames.")
@options.priors
@options.number("--gimbal-pitch", -180, 0, "DEG", "Of a gimbal that keeps level: -90 looks straight down.")
@options.setup
def command(**values: Any) -> int:
    """Follow the aircraft through SOURCE: a video, a folder of frames, a bag, a camera's number or a stream's URL.

    Prints a JSON line for each frame. --near, --heading, --height and --gsd describe the first frame, and the other
    priors every frame. Nothing is sent or listened for unless an address is given. Exits 0 if any frame was fixed,
    else 1.
    """
    values["use_gps"] = values["use_gps"] or values["gps_until"] is not None
    values = options.with_position(values)
    setup = Setup.taken_from(values)
    _check(values, setup)
    with ExitStack() as stack:
        stack.enter_context(_sigterm_as_interrupt())
        truth = read_telemetry(values["truth"], _near(values, setup)) if values["truth"] else None
        session, autopilot = _open(values, setup, stack)
        review = Review(session, truth, with_frames=bool(values["report"]))
        try:
            with session:
                all_printed = _fly(session, printing=not values["output"], vital=autopilot is not None)
        except NavmatchError:
            _write_files(values, review)
            raise
        except KeyboardInterrupt:  # which is how a live flight ends
            _finish(values, review, autopilot)
            raise
        succeeded = _finish(values, review, autopilot)
    if not all_printed:
        return BAD_INPUT
    return 0 if succeeded else 1


def _check(values: Values, setup: Setup) -> None:
    """Refuse what cannot work before any time is spent."""
    if bool(values["autopilot"]) != bool(values["link"]):
        raise click.UsageError("--autopilot and --link go together")
    if values["gimbal_pitch"] is not None and values["pitch"] is not None:
        raise click.UsageError("give --pitch or --gimbal-pitch, not both")
    named = [Path(values[name]) for name in ("source", "ir", "telemetry", "truth") if values[name]]
    written = [values[name].resolve() for name in ("output", "plot", "report", "save_learnt") if values[name]]
    if len(set(written)) < len(written):
        raise click.UsageError("two outputs have the same name")
    if values["save_learnt"]:
        check_writable(values["save_learnt"], [*setup.files, *named])  # it may replace the file that it starts from
    inputs = [*setup.files, *named, values["learnt"]]
    if values["output"]:
        check_records_file(values["output"], inputs, list(FORMATS))
    if values["plot"]:
        check_picture(values["plot"], inputs)
    if values["report"]:
        if values["report"].suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"{values['report']}: a report's name must end in .html")
        check_writable(values["report"], inputs)


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """A service manager stops a flight that way, and its files must still be written."""
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _open(values: Values, setup: Setup, stack: ExitStack) -> tuple[Session, Autopilot | None]:
    """The session, and the autopilot that it feeds."""
    start, prior = _priors(values)
    latency_s = values["latency_ms"] / 1000
    learnt = read_learnt(values["learnt"]) if values["learnt"] else None
    recorded = _recorded_telemetry(values, setup)
    times_s = row_times_s(recorded, (values["clock_offset"] or 0) - latency_s) if recorded else None
    footage = Footage(
        values["source"],
        values["ir"],
        fps=values["fps"],
        size=values["size"],
        times_s=times_s,
        use_tags=not values["no_tags"],
    )
    stack.enter_context(footage)
    # The session turns and zooms the camera with the frames.
    locator = setup.locator(setup.camera_for(footage.stored_size, fallback=recorded_camera(footage, recorded)))
    if not locator.camera and (prior.pitch_deg or prior.roll_deg or start.height_m or setup.dem):
        report("without --camera or --hfov, a height, a roll, a pitch and an elevation model are not used")
    mask = read_image(setup.mask, with_nodata=False) if setup.mask else None

    outputs: list[Output] = [Logbook(values["output"])] if values["output"] else []
    connect = partial(
        Autopilot,
        camera=locator.camera,
        start=merge_priors(start, prior),
        terrain=locator.dem,
        use_gimbal=not values["fixed_camera"],
    )
    autopilot = None
    if values["autopilot"]:
        autopilot = stack.enter_context(connect(values["link"], values["autopilot"]))
        outputs.append(autopilot)
    listened = None
    if values["telemetry"] and not recorded and values["telemetry"] != values["link"]:
        listened = stack.enter_context(connect(values["telemetry"], None))
    session = Session(
        locator,
        footage,
        telemetry=recorded or listened,
        outputs=outputs,
        start=start,
        prior=prior,
        mask=mask,
        use_gps=values["use_gps"],
        gps_until_s=values["gps_until"],
        clock_offset_s=values["clock_offset"],
        latency_s=latency_s,
        learnt=learnt,
    )
    return stack.enter_context(session), autopilot


def _priors(values: Values) -> tuple[Prior, Prior]:
    """What the options say of the first frame, and of every frame."""
    given = given_priors(values)
    if not values["near"]:
        given.pop("radius_m", None)
    start = Prior(**{name: value for name, value in given.items() if name in AT_THE_START})
    steady = Prior(**{name: value for name, value in given.items() if name not in AT_THE_START})
    if values["gimbal_pitch"] is not None:
        steady = merge_priors(steady, gimbal_prior(None, values["gimbal_pitch"], 0))
    return start, steady


def _recorded_telemetry(values: Values, setup: Setup) -> Telemetry | None:
    name = values["telemetry"]
    if not name or is_address(name):
        return None
    telemetry = read_telemetry(name, _near(values, setup))
    if values["use_gps"] and not telemetry.has_position:
        advice = "" if values["near"] else ", so the whole map is searched; give --near"
        report(f"{name}: names no latitude and longitude for --use-gps{advice}")
    return telemetry


def _near(values: Values, setup: Setup) -> tuple[float, float] | None:
    """Roughly where the flight is, for a file that does not say which of its numbers is the latitude."""
    if values["near"]:
        return values["near_lat"], values["near_lon"]
    reference = shared_map(setup.map)
    if not reference.georeferenced:
        return None
    lon, lat = reference.planes[0].middle_lon_lat.tolist()
    return lat, lon


def _fly(session: Session, printing: bool, vital: bool) -> bool:
    """False if lines were lost. A `vital` flight, which an autopilot relies on, goes on when they cannot be printed."""
    assert session.footage
    total = None if session.footage.times_s is None else len(session.footage.times_s)
    points = with_progress_lines(session, total, lambda: _counts(session))
    lost = False
    for point in with_progress(points, "tracking", total, printing):
        if lost or not printing:
            continue
        try:
            click.echo(to_json(point.to_dict()))
        except OSError as error:
            if not vital:
                raise
            lost = True
            report(f"standard output: {describe(error)}; navigation goes on")
    return not lost


def _counts(session: Session) -> str:
    counts = "{fixed} frames fixed, {coasting} coasting, {lost} lost".format_map(session.states)
    return f"{counts}, and {session.skipped} skipped to keep to real time" if session.skipped else counts


def _finish(values: Values, review: Review, autopilot: Autopilot | None) -> bool:
    """Say how the flight went, and whether it did what was asked."""
    report(_counts(review.session))
    if review.why_no_fix:
        report(review.why_no_fix)
    rows = review.history.rows()
    if values["use_gps"] and len(rows) and not np.isfinite(rows["gnss_lon_lat"]).any():
        report("--use-gps had no effect: no frame had a GPS position")
    if values["save_learnt"] and not review.session.learnt:
        report(f"{values['save_learnt']}: not written, since nothing is learnt before a fix")
    succeeded = review.session.states["fixed"] > 0
    if autopilot:
        feed = autopilot.summary()
        report(feed.text)
        if feed.failure:
            report(feed.failure)
            succeeded = False
    summary = review.summary()
    if summary:
        report(summary[0])
        click.echo("\n".join(summary[1:]), err=True)
    elif review.truth and review.history.count:
        report(f"{review.truth.path}: has no position at the time of any frame that is scored")
    elif values["gps_until"] is not None and len(rows) and not review.scored(rows).any():
        lasted_s = rows["time_s"][-1] - rows["time_s"][0]
        report(f"nothing is scored: the flight ended after {lasted_s:.0f} s, before --gps-until withheld the GPS")
    _write_files(values, review)
    return succeeded


def _write_files(values: Values, review: Review) -> None:
    if not review.history.count:
        return
    if values["save_learnt"] and review.session.learnt:
        write_learnt(values["save_learnt"], review.session.learnt)
    if values["report"]:
        from navmatch.plots.flight.report import write_report

        write_report(values["report"], review)
    if values["plot"]:
        from navmatch.plots.figures import plot_track

        rows = review.history.rows()
        truth = review.true_lon_lat(rows) if review.score() else None
        fixed = (rows["state"] == FIXED).tolist()
        plot_track(values["plot"], review.session.locator.reference, rows["lon_lat"], fixed, truth)
