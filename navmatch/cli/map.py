"""`navmatch map build` and `navmatch map info`."""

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
from navmatch.maps.build import Build
from navmatch.maps.region import Region
from navmatch.matching.dense.prepare import USUAL_SPANS_PX, feature_jobs
from navmatch.matching.search import Area

CACHE_MB = 160


@click.group("map", epilog="Example: navmatch map build tiles/ -o county")
def command() -> None:
    """Build an onboard map library, or describe a map."""


@command.command(epilog="Example: navmatch map build tiles/ extra.jp2 -o county --area route.geojson --corridor 400")
@click.argument("sources", type=options.PATH, nargs=-1, required=True)
@click.option(
    "-o", "--output", type=options.PATH, metavar="LIBRARY", required=True, help="A new folder, or a library to remake."
)
@options.file("--area", "GeoJSON: keep its polygons, and a corridor around its lines and points.")
@options.number("--corridor", 1, 1e6, "M", "To each side of a route.", default=500, show_default=True)
@click.option(
    "--spans",
    type=options.Numbers("LEAST,MOST", (50, 1e6), (50, 1e6)),
    default="{:g},{:g}".format(*USUAL_SPANS_PX),
    show_default=True,
    help="Prepare features for frames whose side covers this many map pixels.",
)
@click.option("--no-features", is_flag=True, help="Leave all features to be worked out when first needed.")
@options.threads
def build(
    sources: tuple[Path, ...],
    output: Path,
    area: Path | None,
    corridor: float,
    spans: tuple[float, float],
    no_features: bool,
    threads: int | None,
) -> None:
    """Make one library of the rasters and folders in SOURCES. Run it again to resume."""
    job = Build(sources, output, Region(area, corridor) if area else None)
    for _ in with_progress(job.cut(), "cutting tiles", len(job.pieces)):
        pass
    with open_map(output, CACHE_MB) as reference:
        jobs = [] if no_features else feature_jobs(reference, (min(spans), max(spans)), threads)
        for work in with_progress(jobs, "features", len(jobs)):
            work()
        assert reference.store
        job.finish(reference.store.folder)
        tiles = sum(len(sheet.data_boxes) for sheet in reference.sheets)
    megabytes = sum(path.stat().st_size for path in output.rglob("*") if path.is_file()) / 1e6
    click.echo(f"{output}: {tiles} tile(s) in {len(reference.sheets)} sheet(s), {megabytes:.1f} MB")


@command.command(epilog="Example: navmatch map info county --span 120 --plot county.png")
@click.argument("path", type=options.PATH, metavar="MAP")
@options.number("--span", 0.1, 1e7, "M", "A frame's side on the ground; 256 map pixels by default.")
@options.file("--plot", "Draw where the map can be navigated by into this picture.")
@options.as_json
def info(path: Path, span: float | None, plot: Path | None, as_json: bool) -> None:
    """Give the extent, resolution and gaps of MAP, and how much of it has distinct texture."""
    if plot:
        check_picture(plot, [path])
    with open_map(path, CACHE_MB) as reference:
        surveys = plan_surveys(reference, span)
        cells = (cell for survey in surveys for cell in survey.grade_cells())
        for _ in with_progress(cells, "surveying", sum(survey.grades.size for survey in surveys)):
            pass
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
