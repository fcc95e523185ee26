"""Options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)  # the readers name what is wrong with a file


class Number(click.FloatRange):
    """Unlike its base, it refuses NaN."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number

    def _describe_range(self) -> str:
        return f"{self.min:g} to {self.max:g}"


class Numbers(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """Numbers between commas, each with its own range."""

    def __init__(self, name: str, *ranges: tuple[float, float]) -> None:
        self.name = name
        self._ranges = ranges

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if len(parts := str(value).split(",")) != len(self._ranges):
            self.fail(f"'{value}' is not {self.name}, with decimal points.", param, ctx)
        return tuple(
            Number(*limits).convert(part, param, ctx) for part, limits in zip(parts, self._ranges, strict=True)
        )


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def number(name: str, low: float, high: float, metavar: str, text: str, **more: Any) -> Callable[[Command], Command]:
    return click.option(name, type=Number(low, high), metavar=metavar, help=text, **more)


def file(name: str, text: str) -> Callable[[Command], Command]:
    return click.option(name, type=PATH, metavar="FILE", help=text)


threads = click.option("--threads", type=click.IntRange(1, 1024), metavar="N", help="CPU threads.  [default: all]")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
alignment = file("--alignment", "How the two cameras' views lie, from `navmatch align`.")
priors = together(
    number("--gsd", 1e-4, 1e4, "M", "Metres of ground for each frame pixel."),
    number("--heading", -360, 360, "DEG", "Of the frame's top, clockwise from true north."),
    click.option("--near", type=Numbers("LAT,LON", (-90, 90), (-180, 360)), help="Search only around this position."),
    number("--radius", 1e-3, 2.1e7, "M", "Around --near; 500 by default."),
    number("--height", 0.1, 1e6, "M", "Above the ground below; needs --camera or --hfov."),
    number("--roll", -90, 90, "DEG", "Positive looks left."),
    number("--pitch", -90, 90, "DEG", "Positive looks ahead."),
)
setup = together(
    number("--heading-error", 0, 180, "DEG", "How far the heading may be off; 10 by default."),
    number("--scale-error", 0, 3, "SHARE", "How far the scale may be off; 0.1 by default."),
    number("--attitude-error", 0.01, 30, "DEG", "One sigma of roll and pitch; 1.2 by default."),
    file("--camera", "An OpenCV, ROS or Kalibr calibration; the result then has the aircraft's own position."),
    number("--hfov", 1, 160, "DEG", "The horizontal field of view, in place of --camera."),
    click.option("--mount", type=Numbers("YAW,PITCH,ROLL", *[(-360, 360)] * 3), help="Of the camera in the airframe."),
    file("--dem", "An elevation model."),
    number("--takeoff-elevation", -500, 9000, "M", "In the elevation model's datum."),
    number("--map-error", 0, 1e6, "M", "One sigma of the map's georeferencing; by default 5, or one pixel if larger."),
    file("--mask", "An image of the frame's view; its non-zero pixels are left out."),
    file("--detector", "A model from `navmatch train`; what it finds is left out too."),
    alignment,
    click.option("--method", type=click.Choice(["auto", "sift", "dense"]), default="auto", show_default=True),
    click.option("--fusion", default="resnet34-nav", metavar="NAME", show_default=True, help="Or an .onnx file."),
    file("--features", "Dense features from `navmatch train --model dense`; their calibration lies beside them."),
    number("--deadline-ms", 1e-3, 1e9, "MS", "Refuse by this time."),
    threads,
)
stills = together(
    click.option("--exhaustive", is_flag=True, help="If the priors fail, search every heading and scale."),
    click.option("--no-tags", is_flag=True, help="Take no priors from EXIF and XMP."),
    click.option("--use-gps", is_flag=True, help="Take the position prior from the frame's GPS tags."),
)
workers = together(
    click.option("--jobs", type=click.IntRange(1, 256), default=1, metavar="N", show_default=True, help="Processes."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files."),
)


def with_position(options: dict[str, Any]) -> dict[str, Any]:
    """`--near` under the names that a table's columns have."""
    if options["radius"] and not (options["near"] or options.get("use_gps")):
        raise click.UsageError("--radius needs --near")
    check_one_camera(options)
    if not options["near"]:
        return options
    lat, lon = options["near"]
    return options | {"near_lat": lat, "near_lon": lon}


def check_one_camera(options: dict[str, Any]) -> None:
    if options.get("camera") and options.get("hfov"):
        raise click.UsageError("give --camera or --hfov, not both")


def diagnose(default: bool) -> Callable[[Command], Command]:
    text = "After a refusal, search again without each prior, to name one that is wrong."
    return click.option("--diagnose/--no-diagnose", default=default, show_default=True, help=text)
