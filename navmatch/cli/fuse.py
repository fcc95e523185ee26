"""`navmatch fuse`."""

from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from navmatch.cli import options
from navmatch.cli.common import with_progress
from navmatch.core.errors import OutputError
from navmatch.fusion.methods import METHODS
from navmatch.fusion.pictures import fuse, fuse_stack, selects_focus
from navmatch.imagery.arrays import check_same_view, valid_pixels
from navmatch.io.alignments import read_alignment
from navmatch.io.georeferenced import check_same_ground, on_grid, read_place, write_geotiff, write_sidecar
from navmatch.io.images import DEPTHS, check_depth, read_image, write_image
from navmatch.io.output import check_writable, make_folder
from navmatch.io.pairs import pairs_in

TIFF = (".tif", ".tiff")


@click.command("fuse", epilog="Example: navmatch fuse visible.png thermal.tif -o fused.png --color")
@click.argument("first", type=options.PATH, metavar="A")
@click.argument("second", type=options.PATH, metavar="B")
@click.argument("more", type=options.PATH, nargs=-1, metavar="[MORE]...")
@click.option("-o", "--output", type=options.PATH, required=True, help="The image to write; a folder for two folders.")
@click.option(
    "--method", default="resnet34", metavar="NAME", show_default=True, help=f"{', '.join(METHODS)}, or an .onnx file."
)
@click.option("--color", is_flag=True, help="Keep the hue and saturation of A.")
@options.file("--decision", "With multifocus: also save which image each pixel came from, as shades of grey.")
@options.alignment
@options.threads
def command(
    first: Path,
    second: Path,
    more: tuple[Path, ...],
    output: Path,
    decision: Path | None,
    alignment: Path | None,
    **values: Any,
) -> None:
    """Fuse the visible image A and the infrared image B, or two folders of them, pair by pair.

    With multifocus, A, B and MORE are a focus stack. The result has A's size and bit depth and georeferencing.
    """
    if (more or decision) and not selects_focus(values["method"]):
        raise click.UsageError("more than two images, and --decision, need --method multifocus")
    if (more or decision) and first.is_dir():
        raise click.UsageError("a focus stack is given as files, not folders")
    if alignment and selects_focus(values["method"]):
        raise click.UsageError("multifocus takes no --alignment; its images must already be in register")
    if decision and decision.resolve() == output.resolve():
        raise click.UsageError("--decision and --output name the same file")
    if values["threads"]:
        cv2.setNumThreads(values["threads"])
    values["alignment"] = read_alignment(alignment) if alignment else None
    if not first.is_dir():
        _fuse_files([first, second, *more], output, values, decision)
        return
    pairs = pairs_in(first, second)
    if output.exists() and any(output.samefile(folder) for folder in (first, second)):
        raise OutputError(f"{output}: is also an input; choose another folder for the output")
    make_folder(output)
    for pair in with_progress(pairs, "fusing", len(pairs)):
        keeps_format = pair[0].suffix.lower() in DEPTHS and (pair[0].suffix.lower() in TIFF or not read_place(pair[0]))
        _fuse_files(list(pair), output / (pair[0].name if keeps_format else f"{pair[0].stem}.tif"), values)


def _fuse_files(paths: list[Path], output: Path, values: dict[str, Any], decision: Path | None = None) -> None:
    if decision:
        check_writable(decision, paths)
        check_depth(decision, np.dtype(np.uint8))
    check_writable(output, [*paths, Path(values["method"])])
    images = [read_image(path) for path in paths]
    check_depth(output, images[0].dtype)
    places = [read_place(path) for path in paths]
    if values["alignment"] is None:
        for path, image, place in zip(paths[1:], images[1:], places[1:], strict=True):
            check_same_view(images[0], image, str(path))
            if places[0] and place:
                check_same_ground(places[0], place, path)
    if decision or len(images) > 2:
        fused, choices = fuse_stack(images, values["method"], threads=values["threads"])
        if decision:
            write_image(decision, choices * np.uint8(255 // (len(images) - 1)))
    else:
        fused = fuse(images[0], images[1], **values)
    known = places[0] or (None if values["alignment"] else next(filter(None, places), None))
    place = known and on_grid(known, (fused.shape[1], fused.shape[0]))
    if place and output.suffix.lower() in TIFF:
        write_geotiff(output, fused, place, valid_pixels(images[0]))
    else:
        write_image(output, fused)
    write_sidecar(output, None if output.suffix.lower() in TIFF else place)
