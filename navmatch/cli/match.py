"""`navmatch match`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from navmatch.cli import options
from navmatch.core.results import Fix, NoFix, sigma_of
from navmatch.imagery.alignment import paired
from navmatch.io.alignments import read_homography
from navmatch.io.output import check_picture
from navmatch.io.records import to_json
from navmatch.jobs.cases import Case
from navmatch.metrics.matches import score_matches


@click.command("match", epilog="Example: navmatch match live.png ref.tif --ir ir.png --heading 80 --gsd 0.2")
@click.argument("live", type=options.PATH)
@click.argument("map", type=options.PATH)
@options.file("--ir", "An infrared frame of the same view, to fuse with LIVE.")
@options.priors
@options.setup
@options.stills
@options.file("--truth", "The true 3 x 3 homography, to count correct matches.")
@options.file("--plot", "Draw the matches and the footprint into this picture.")
@options.as_json
def command(truth: Path | None, plot: Path | None, as_json: bool, **values: Any) -> int:
    """Locate the frame LIVE on MAP: a raster, a folder of tiles or a library.

    Exits 0 with a fix, 1 with none, and 2 on bad input.
    """
    case = Case.taken_from(options.with_position(values))
    if plot:
        check_picture(plot, [*case.files, truth])
    homography = read_homography(truth) if truth else None
    frames = case.frames()
    result = case.locate(*frames)
    size = frames[0].shape[1], frames[0].shape[0]
    scores = score_matches(result, homography, size) if result and homography is not None else None
    if plot:
        from navmatch.plots.figures import plot_match

        locator = replace(case.setup, mount=None).locator()
        shown = paired(*frames[:2], locator.alignment, locator.ignored(*frames))
        plot_match(plot, result, *shown, locator.reference)
    click.echo(
        to_json(result.to_dict() | ({"truth": scores} if scores else {})) if as_json else describe(result, scores)
    )
    return 0 if result else 1


def describe(result: Fix | NoFix, scores: dict[str, float] | None = None) -> str:
    timing = result.timing_ms
    lines = _fix_lines(result) if result else {"no fix": f"{result.message} ({result.reason})"}
    if scores:
        lines["truth"] = (
            "{correct_before} correct before RANSAC ({precision_before:.1%}), {correct_after} after"
            " ({precision_after:.1%}); corners off by {corner_error_px:.2f} px"
        ).format(**scores)
    lines["time"] = (
        f"{timing.total:.0f} ms (fusion {timing.fusion:.0f}, matching {timing.matching:.0f}),"
        f" and {timing.map:.0f} ms preparing the map"
    )
    return "\n".join(f"{name:10}{text}" for name, text in lines.items())


def _fix_lines(fix: Fix) -> dict[str, str]:
    if fix.lat is None:
        rows = "; ".join(" ".join(f"{value:.6g}" for value in row) for row in fix.homography)
        lines = {"fix": f"the map has no georeferencing; frame to map pixels: {rows}"}
    else:
        lines = {
            "fix": f"{fix.lat:.7f}, {fix.lon:.7f}  +/- {fix.sigma_m:.1f} m",
            "heading": f"{fix.heading_deg:.1f} deg, at {fix.gsd_m:.3g} m a pixel",
        }
    if camera := fix.camera:
        lines["aircraft"] = (
            f"{camera.lat:.7f}, {camera.lon:.7f}  +/- {sigma_of(camera.cov_en_m2):.1f} m,"
            f" {camera.height_m:.1f} m above ground, heading {camera.heading_deg:.1f} deg"
        )
    frame = f"the pair fused by {fix.fusion}" if fix.fusion else f"the {fix.sensors[0]} frame"
    lines["matches"] = f"{fix.matches}, with {fix.inliers} inliers ({fix.method}, on {frame})"
    if fix.priors_from_tags:
        lines["tags"] = "gave " + ", ".join(fix.priors_from_tags)
    if fix.contradicted_priors:
        lines["note"] = "the frame contradicts the prior for " + " and ".join(fix.contradicted_priors)
    return lines
