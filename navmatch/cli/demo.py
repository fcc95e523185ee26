"""`navmatch demo`."""

from pathlib import Path

import click

from navmatch.cli import options
from navmatch.cli.match import describe
from navmatch.core.errors import OutputError
from navmatch.imagery.alignment import paired
from navmatch.io.alignments import read_homography
from navmatch.io.output import make_folder, write_text
from navmatch.jobs.cases import Case, Setup, shared_map
from navmatch.metrics.matches import score_matches
from navmatch.plots.figures import plot_match
from navmatch.simulation.sample import FILES, write_sample

NOTE = "SYNTHETIC.txt"


@click.command("demo", epilog="Example: navmatch demo --flight")
@click.option("-o", "--output", type=options.PATH, default="navmatch-demo", metavar="FOLDER", show_default=True)
@click.option("--flight", is_flag=True, help="Fly a route over hills, and track it.")
def command(output: Path, flight: bool) -> int:
    """Generate a scene, and locate a dark, turned pair of frames on it. Nothing is downloaded."""
    make_folder(output)
    ours = (*FILES, "match.png", "flight.tif", "flight.png", "flight.csv", "camera.json", "frames")
    if not (output / NOTE).exists() and (taken := next((name for name in ours if (output / name).exists()), None)):
        raise OutputError(f"{output / taken}: exists, and no demo wrote it; choose another folder")
    write_text(
        output / NOTE, "`navmatch demo` generated the files here, and may write them again. They show no real place.\n"
    )
    click.echo("The scene is synthetic: navmatch generated it, and it shows no real place.")
    return _flight(output) if flight else _match(output)


def _match(folder: Path) -> int:
    write_sample(folder)
    case = Case(Setup(map=folder / "ref.tif"), folder / "live.png", folder / "ir.png", {})
    live, infrared, _ = case.frames()
    result = case.locate(live, infrared, None)
    size = live.shape[1], live.shape[0]
    click.echo(describe(result, score_matches(result, read_homography(folder / "truth.txt"), size) if result else None))
    plot_match(folder / "match.png", result, *paired(live, infrared, None), shared_map(case.setup.map))
    click.echo(f"{'picture':10}{folder / 'match.png'}")
    return 0 if result else 1


def _flight(folder: Path) -> int:
    from navmatch.experiments.demo_flight import demo_flight

    summary = demo_flight(folder)
    click.echo(
        "{frames} frames: {fixed} fixed, {coasting} coasting, {lost} lost\n"
        "error of the fixed: {median_error_m:.1f} m in the median, {worst_error_m:.1f} m at worst\n"
        "time: {median_ms:.0f} ms a frame in the median".format(**summary)
    )
    click.echo(f"picture: {folder / 'flight.png'}")
    return 0 if summary["fixed"] else 1
