"""`navmatch match`."""

from pathlib import Path
from typing import Any

import click

from navmatch.cli import options
from navmatch.core.results import CameraFix, ErrorBudget, Fix, NoFix
from navmatch.io.alignments import read_homography
from navmatch.io.output import check_picture
from navmatch.io.records import to_json
from navmatch.jobs.cases import Case
from navmatch.metrics.matches import score_matches

ABOVE = {
    "sea level": "above sea level",
    "ellipsoid": "above the ellipsoid",
    "unknown": "in the elevation model's datum, which it does not name",
}


@click.command("match", epilog="Example: navmatch match live.png ref.tif --ir ir.png --heading 80 --gsd 0.2")
@click.argument("live", type=options.PATH)
@click.argument("map", type=options.PATH)
@options.file("--ir", "An infrared frame of the same view, to fuse with LIVE.")
@options.priors
@options.setup
@options.stills
@options.diagnose(default=True)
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
    job = case.job(*case.frames())
    result = case.run(job)
    scores = None
    if result and homography is not None:
        scores = score_matches(result, homography, (job.live.shape[1], job.live.shape[0]))
    if plot:
        from navmatch.plots.figures import plot_match

        plot_match(plot, result, *job.shown(), job.locator.reference)
    if as_json:
        click.echo(to_json(result.to_dict() | ({"truth": scores} if scores else {})))
    else:
        click.echo(describe(result, scores))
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
    elif fix.camera:
        lines = _aircraft_lines(fix.camera)
        lines["centre"] = f"{_position(fix)}, at {fix.gsd_m:.3g} m a pixel"
    else:
        lines = {
            "fix": _position(fix),
            "error": _sources(fix.error_budget),
            "heading": f"{fix.heading_deg:.1f} deg, at {fix.gsd_m:.3g} m a pixel",
        }
    frame = f"the pair fused by {fix.fusion}" if fix.fusion else f"the {fix.sensors[0]} frame"
    lines["matches"] = f"{fix.matches}, with {fix.inliers} inliers ({fix.method}, on {frame})"
    if fix.priors_from_tags:
        lines["tags"] = "gave " + ", ".join(fix.priors_from_tags)
    if fix.contradicted_priors:
        names = " and ".join(fix.contradicted_priors).replace("_", " ")
        lines["note"] = f"the frame contradicts the prior for {names}"
    return lines


def _aircraft_lines(camera: CameraFix) -> dict[str, str]:
    height = f"{camera.height_m:.1f} m above the ground"
    if camera.altitude_m is not None:
        height += f", {camera.altitude_m:.1f} m {ABOVE[camera.altitude_datum or 'unknown']}"
    heading = f"{camera.heading_deg:.1f} deg"
    if camera.gimballed:
        logged = "unknown" if camera.airframe_heading_deg is None else f"logged as {camera.airframe_heading_deg:.1f}"
        heading += f", of the camera; the airframe's is {logged}"
    return {"aircraft": _position(camera), "error": _sources(camera.error_budget), "height": height, "heading": heading}


def _position(place: Fix | CameraFix) -> str:
    return f"{place.lat:.7f}, {place.lon:.7f}  +/- {place.sigma_m:.1f} m"


def _sources(budget: ErrorBudget | None) -> str:
    """The largest first, and none that rounds to nothing."""
    assert budget
    sigmas_m = sorted(budget.sigmas_m().items(), key=lambda item: -item[1])
    shown = [(source, sigma_m) for source, sigma_m in sigmas_m if sigma_m >= 0.05] or sigmas_m[:1]
    return ", ".join(f"{source.replace('_', ' ')} {sigma_m:.1f} m" for source, sigma_m in shown)
