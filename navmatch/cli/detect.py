"""`navmatch detect`."""

from dataclasses import asdict
from pathlib import Path

import click

from navmatch.cli import options, report
from navmatch.cli.common import print_table, with_progress
from navmatch.core.errors import InputError
from navmatch.detection.detector import MIN_SCORE, Detector
from navmatch.imagery.arrays import check_same_view, checked, in_colour
from navmatch.io.alignments import read_alignment
from navmatch.io.images import read_image
from navmatch.io.output import check_picture
from navmatch.io.records import to_json

NO_MODEL = (
    "no detector ships with navmatch; train one on your own labelled pairs with"
    " `navmatch train FOLDER --model detector -o detector.onnx`, and give it as --model"
)


@click.command("detect", epilog="Example: navmatch detect visible.png --ir ir.png --model detector.onnx --plot out.png")
@click.argument("visible", type=options.PATH, required=False)
@options.file("--ir", "The infrared frame of the same view.")
@click.option("--model", "--detector", type=options.PATH, metavar="FILE", help="From `train --model detector`.")
@options.number("--min-score", 1e-6, 1, "SCORE", "Leave out less certain boxes.", default=MIN_SCORE, show_default=True)
@options.file("--plot", "Draw the boxes, or a folder's precision against recall, into this picture.")
@options.alignment
@options.threads
@options.as_json
def command(
    visible: Path | None,
    ir: Path | None,
    model: Path | None,
    min_score: float,
    plot: Path | None,
    alignment: Path | None,
    threads: int | None,
    as_json: bool,
) -> None:
    """Print the objects in the frame VISIBLE, in --ir, or in both. Boxes are in the first frame's pixels.

    Where VISIBLE is a labelled folder, as `train` takes, score the model on it.
    """
    if not model:
        raise InputError(NO_MODEL)
    if not visible and not ir:
        raise click.UsageError("give a frame, a labelled folder, or --ir")
    if plot:
        check_picture(plot, (visible, ir, model, alignment))
    detector = Detector(model, threads=threads)
    if not (visible and visible.is_dir()):
        _find(detector, (visible, ir), alignment, min_score, plot, as_json)
    elif ir or alignment:
        raise click.UsageError("a labelled folder holds its own infrared frames, in register with the visible ones")
    else:
        _score(detector, visible, min_score, plot, as_json)


def _find(
    detector: Detector,
    paths: tuple[Path | None, Path | None],
    alignment_path: Path | None,
    min_score: float,
    plot: Path | None,
    as_json: bool,
) -> None:
    visible, infrared = (checked(str(path), read_image(path)) if path else None for path in paths)
    alignment = read_alignment(alignment_path) if alignment_path else None
    if visible is not None and infrared is not None and not alignment:
        check_same_view(visible, infrared, str(paths[1]))
    if visible is not None and infrared is None and "infrared" in detector.design.sensors:
        if "visible" not in detector.design.sensors:
            visible, infrared = None, visible
        elif not in_colour(visible):
            report(f"{paths[0]}: is grey, and is taken as a visible frame; if it is infrared, give it as --ir alone")
    if infrared is not None and in_colour(infrared):
        report(f"{paths[1]}: is in false colour; only a palette that brightens with heat keeps its meaning")
    found = detector.detect(visible, infrared, alignment=alignment, min_score=min_score)
    if plot:
        from navmatch.plots.detection import plot_boxes

        plot_boxes(plot, found, visible, infrared, alignment)
    if as_json:
        click.echo(to_json({"detections": [asdict(each) for each in found]}))
    else:
        rows = [(each.name, f"{each.score:.2f}", *(f"{edge:.1f}" for edge in each.box)) for each in found]
        print_table(f"{len(found)} found", ("class", "score", "left", "top", "right", "bottom"), rows)


def _score(detector: Detector, folder: Path, min_score: float, plot: Path | None, as_json: bool) -> None:
    from navmatch.io.labels import read_labelled
    from navmatch.metrics.detection import score_detector

    names, moments = read_labelled(folder)
    scores = score_detector(detector, folder, names, with_progress(moments, "detecting", len(moments)), min_score)
    if plot:
        from navmatch.plots.detection import plot_precision

        plot_precision(plot, scores.curves)
    overall = scores.to_dict()
    if as_json:
        click.echo(to_json(overall))
        return
    columns = ("AP50", "AP50:95", "precision", "recall")
    rows = [
        (name, row["boxes"], *(f"{row[column]:.3f}" for column in columns))
        for name, row in (*scores.classes.items(), *[("all", overall)] * (len(scores.classes) > 1))
    ]
    print_table(f"{scores.frames} frames, at {scores.frames_per_s:.1f} a second", ("class", "boxes", *columns), rows)
