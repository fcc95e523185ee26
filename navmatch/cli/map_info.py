"""`navmatch map info`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from navmatch.cli import options
from navmatch.cli.common import frame_size, with_progress
from navmatch.core.camera import Camera
from navmatch.core.clock import Clock
from navmatch.core.errors import InputError
from navmatch.core.priors import Prior, gimbal_prior
from navmatch.io.output import check_picture
from navmatch.io.records import to_json
from navmatch.locate.footprint import ENOUGH_SPAN_PX, Footprint
from navmatch.locate.forecast import GOOD_SHARE, USUAL_RELIEF_M, Forecast, outlook, spread_places
from navmatch.locate.locator import Locator
from navmatch.locate.survey import Survey, describe_map, plan_surveys
from navmatch.maps import ReferenceMap, open_map
from navmatch.matching.search import Area

CACHE_MB = 160
LISTED_SHEETS = 4
FORECAST_OPTIONS = ("camera", "hfov", "size", "mount", "gimbal_pitch")


@click.command(epilog="Example: navmatch map info county --height 120 --hfov 70 --gimbal-pitch -60 --plot county.png")
@click.argument("path", type=options.PATH, metavar="MAP")
@options.number("--span", 0.1, 1e7, "M", "A frame's side on the ground; 256 map pixels by default.")
@options.number("--height", 1, 1e6, "M", "Above the ground. With a camera, forecasts how a flight would match.")
@options.file("--camera", "The camera's calibration.")
@options.number("--hfov", 1, 160, "DEG", "The horizontal field of view, in place of --camera.")
@click.option("--size", metavar="WxH", callback=frame_size, help="Of the frames, for --hfov.  [default: 1920x1080]")
@click.option("--mount", type=options.Numbers("YAW,PITCH,ROLL", *[(-360, 360)] * 3), help="Of a fixed camera.")
@options.number("--gimbal-pitch", -180, 0, "DEG", "Of a gimbal: -90 looks straight down.")
@options.number(
    "--relief", 0, 1000, "M", "How tall buildings and trees stand.", default=USUAL_RELIEF_M, show_default=True
)
@options.file("--plot", "Draw where the map can be navigated by into this picture.")
@options.threads
@options.as_json
def info(path: Path, span: float | None, plot: Path | None, as_json: bool, **flight: Any) -> None:
    """Give the extent, resolution, gaps and texture of MAP, and forecast how well a flight would match it."""
    if plot:
        check_picture(plot, [path, flight["camera"]])
    if span and flight["height"]:
        raise click.UsageError("give --span or --height, not both")
    footprint = _footprint(flight)
    with open_map(path, CACHE_MB) as reference, reference.warnings_held():
        if footprint and not reference.georeferenced:
            raise InputError(f"{path}: has no georeferencing, so nothing says how much of it a frame would cover")
        surveys = plan_surveys(reference, flight["height"] * footprint.span if footprint else span)
        facts = _survey(reference, surveys)
        if footprint:
            facts["forecast"] = _forecast(reference, surveys, footprint, flight)
        if plot:
            from navmatch.plots.survey import plot_surveys

            plot_surveys(plot, surveys)
    if as_json:
        click.echo(to_json(facts))
        return
    for name, text in _map_lines(facts) + _forecast_lines(facts):
        click.echo(f"{name:12}{text}")


def _footprint(flight: dict[str, Any]) -> Footprint | None:
    options.check_one_camera(flight)
    if not flight["height"] and all(flight[name] is None for name in FORECAST_OPTIONS):
        return None
    if not flight["height"] or not (flight["camera"] or flight["hfov"]):
        raise click.UsageError("a forecast needs --height, and --camera or --hfov")
    if flight["camera"]:
        from navmatch.io.calibrations import read_camera  # only those who have one wait for its parsers

        camera = read_camera(flight["camera"], flight["mount"])
    else:
        camera = Camera.from_hfov(flight["size"] or (1920, 1080), flight["hfov"])
        camera = replace(camera, mount_deg=flight["mount"] or camera.mount_deg)
    if flight["gimbal_pitch"] is None:
        return Footprint.of(camera, Prior())
    return Footprint.of(camera, gimbal_prior(None, flight["gimbal_pitch"], 0))


def _survey(reference: ReferenceMap, surveys: list[Survey]) -> dict[str, Any]:
    cells = (cell for survey in surveys for cell in survey.grade_cells())
    for _ in with_progress(cells, "surveying", sum(survey.grades.size for survey in surveys)):
        pass
    if reference.damage:
        raise InputError(reference.damage[0])
    facts = describe_map(reference, surveys)
    if facts["gap_share"] == 1 and not any(Area(each.plane, each.box_m).may_show_ground(Clock()) for each in surveys):
        raise InputError(f"{reference.path}: holds no picture: it is all nodata")
    return facts


def _forecast(
    reference: ReferenceMap, surveys: list[Survey], footprint: Footprint, flight: dict[str, Any]
) -> dict[str, Any]:
    forecast = Forecast(Locator(reference, threads=flight["threads"]), footprint, flight["height"])
    places = spread_places(surveys)
    shares = {}
    for relief_m in {0, flight["relief"]}:
        found = sum(with_progress(forecast.trials(places, relief_m), "trying frames", len(places)))
        shares[relief_m] = found / max(1, len(places))
    finest_m = min(plane.gsd_m for plane in reference.planes)
    return {
        "span_m": forecast.span_m,
        "span_px": forecast.span_m / finest_m,
        "least_height_m": ENOUGH_SPAN_PX * finest_m / footprint.span,
        "frames": len(places),
        "relief_m": flight["relief"],
        "flat_share": shares[0],
        "share": shares[flight["relief"]],
        "outlook": outlook(shares[0], shares[flight["relief"]], flight["height"], flight["relief"]),
    }


def _map_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    sheets = facts["sheets"]
    sizes = ["{} x {}".format(*sheet["size_px"]) for sheet in sheets[:LISTED_SHEETS]]
    if len(sheets) > LISTED_SHEETS:
        sizes.append("...")
    files = sum(sheet["files"] for sheet in sheets)
    lines = [("sheets", f"{len(sheets)} ({', '.join(sizes)} px), from {files} file(s)")]
    if extent := facts["extent_deg"]:
        finest_and_coarsest = dict.fromkeys(f"{gsd_m:.3g}" for gsd_m in facts["gsd_m"])
        lines.append(("extent", "{south:.5f} to {north:.5f} north, {west:.5f} to {east:.5f} east".format(**extent)))
        lines.append(("resolution", f"{' to '.join(finest_and_coarsest)} m a pixel"))
        lines.append(("area", f"{facts['area_km2']:.4g} square km"))
    else:
        lines.append(("extent", "unknown: the map has no georeferencing"))
    lines.append(("gaps", f"{facts['gap_share']:.0%} of the sheets' extent"))
    lines.append(("texture", ", ".join(f"{share:.0%} {name}" for name, share in reversed(facts["shares"].items()))))
    return lines


def _forecast_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    forecast = facts.get("forecast")
    if forecast is None:
        return [("forecast", "texture alone does not say how a flight would match: give --height and --hfov")]
    found = f"{forecast['flat_share']:.0%} over flat ground"
    if forecast["relief_m"]:
        found += f", {forecast['share']:.0%} among buildings or trees of {forecast['relief_m']:g} m"
    return [
        ("frame", f"{forecast['span_m']:.0f} m a side, which is {forecast['span_px']:.0f} map pixels"),
        ("found", f"of {forecast['frames']} simulated frames, {found}"),
        ("forecast", f"{forecast['outlook']}: {_advice(forecast)}"),
    ]


def _advice(forecast: dict[str, Any]) -> str:
    if forecast["outlook"] == "good":
        return "most frames should match by themselves"
    if forecast["outlook"] == "fair":
        return "the tracker must join frames to match them, so expect a slower first fix, and none in a hover"
    if forecast["span_px"] < ENOUGH_SPAN_PX:
        return f"expect few fixes; fly at least {forecast['least_height_m']:.0f} m up, or use a finer map"
    if forecast["flat_share"] >= GOOD_SHARE:
        return "expect few fixes; fly higher above the buildings and trees"
    return "expect few fixes; fly higher, or keep to the ground that --plot shows as distinct"
