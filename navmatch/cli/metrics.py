"""`navmatch metrics`."""

from pathlib import Path

import click

from navmatch.cli import options
from navmatch.imagery.arrays import check_same_view, checked, clean_grey
from navmatch.imagery.pixels import resize
from navmatch.io.images import read_image
from navmatch.io.records import to_json
from navmatch.metrics.fusion import MIN_SIDE_PX, fusion_metrics


@click.command("metrics", epilog="Example: navmatch metrics visible.png infrared.png fused.png --json")
@click.argument("paths", type=options.PATH, nargs=3, metavar="A B FUSED")
@options.as_json
def command(paths: tuple[Path, Path, Path], as_json: bool) -> None:
    """Score the image FUSED against its sources A and B. Higher is better for each metric."""
    first, second, fused = (checked(str(path), read_image(path), MIN_SIDE_PX) for path in paths)
    sources = []
    for path, image in ((paths[0], first), (paths[1], second)):
        check_same_view(fused, image, str(path))
        image = image if image.dtype == "uint8" or image.ndim == 3 else clean_grey(image).astype(image.dtype)
        sources.append(resize(image, (fused.shape[1], fused.shape[0])))
    scores = fusion_metrics(sources[0], sources[1], fused)
    click.echo(to_json(scores) if as_json else "\n".join(f"{name:8}{value:.4f}" for name, value in scores.items()))
