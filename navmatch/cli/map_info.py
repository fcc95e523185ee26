"""`navmatch map info`."""

from pathlib import Path

import click

from navmatch.cli import options
from navmatch.cli.common import with_progress
from navmatch.core.clock import Clock
from navmatch.core.errors import InputError
from navmatch.io.output import check_picture
from navmatch.io.records import to_json
from navmatch.locate.survey import describe_map, plan_surveys
from navmatch.maps import open_map
from navmatch.matching.search import Area

CACHE_MB = 160


@click.command(epilog="Example: navmatch map info county --span 120 --plot county.png")
@click.argument("path", type=options.PATH, metavar="MAP")
@options.number("--span", 0.1, 1e7, "M", "A frame's side on the ground; 256 map pixels by default.")
@options.file("--plot", "Draw where the map can be navigated by into this picture.")
@options.as_json
def info(path: Path, span: float | None, plot: Path | None, as_json: bool) -> None:
    """Give the extent, resolution and gaps of MAP, and how much of it has distinct texture."""
    if plot:
        check_picture(plot, [path])
    with open_map(path, CACHE_MB) as reference, reference.warnings_held():
        surveys = plan_surveys(reference, span)
        cells = (cell for survey in surveys for cell in survey.grade_cells())
        for _ in with_progress(cells, "surveying", sum(survey.grades.size for survey in surveys)):
            pass
        if reference.damage:
            raise InputError(reference.damage[0])
        facts = describe_map(reference, surveys)
        if facts["gap_share"] == 1 and not any(
            Area(each.plane, each.box_m).may_show_ground(Clock()) for each in surveys
        ):
            raise InputError(f"{path}: holds no picture: it is all nodata")
        if plot:
            from navmatch.plots.survey import plot_surveys

            plot_surveys(plot, surveys)
    if as_json:
        click.echo(to_json(facts))
        return
    pixels = ", ".join("{} x {}".format(*sheet["size_px"]) for sheet in facts["sheets"][:4]) + ", ..." * (
        len(facts["sheets"]) > 4
    )
    files = sum(sheet["files"] for sheet in facts["sheets"])
    click.echo(f"sheets      {len(facts['sheets'])} ({pixels} px), from {files} file(s)")
    if facts["extent_deg"]:
        click.echo(
            "extent      {south:.5f} to {north:.5f} north, {west:.5f} to {east:.5f} east".format(**facts["extent_deg"])
        )
        finest_and_coarsest = dict.fromkeys(f"{gsd_m:.3g}" for gsd_m in facts["gsd_m"])
        click.echo(f"resolution  {' to '.join(finest_and_coarsest)} m a pixel")
        click.echo(f"area        {facts['area_km2']:.4g} square km")
    else:
        click.echo("extent      unknown: the map has no georeferencing")
    click.echo(f"gaps        {facts['gap_share']:.0%} of the sheets' extent")
    click.echo("texture     " + ", ".join(f"{share:.0%} {name}" for name, share in reversed(facts["shares"].items())))
