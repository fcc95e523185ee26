"""`navmatch align`."""

from pathlib import Path

import click

from navmatch.cli import options
from navmatch.cli.common import with_progress
from navmatch.core.geometry import apply, centre, jacobian, turn_and_scale
from navmatch.io.alignments import write_alignment
from navmatch.io.images import read_image
from navmatch.io.output import check_writable
from navmatch.io.pairs import pairs_in
from navmatch.registration.align import align

MAX_PAIRS = 24


@click.command("align", epilog="Example: navmatch align visible.jpg thermal.tif -o rig.json")
@click.argument("frames", type=options.PATH, nargs=-1, required=True, metavar="VISIBLE INFRARED [VISIBLE INFRARED]...")
@click.option("-o", "--output", type=options.PATH, metavar="FILE", required=True, help="The JSON file to write.")
@options.threads
def command(frames: tuple[Path, ...], output: Path, threads: int | None) -> None:
    """Measure how an infrared camera's view lies in a visible camera's, from pairs of frames or two folders.

    `match`, `batch`, `track` and `fuse` take the result as --alignment.
    """
    if len(frames) % 2:
        raise click.UsageError("frames come in pairs: a visible one, then its infrared one")
    if len({path.parent for path in frames[::2]} & {path.parent for path in frames[1::2]}) > 1 and (
        frames[0].parent == frames[1].parent and len({path.parent for path in frames}) == 2
    ):
        raise click.UsageError("this pairs files within each folder; to pair two folders, name the folders themselves")
    if output.suffix.lower() != ".json":
        raise click.UsageError("--output must end in .json")
    given = zip(frames[::2], frames[1::2], strict=True)
    pairs = [
        pair for first, second in given for pair in (pairs_in(first, second) if first.is_dir() else [(first, second)])
    ]
    check_writable(output, [path for pair in pairs for path in pair])
    pairs = pairs[:: -(-len(pairs) // MAX_PAIRS)]
    images = ((read_image(first), read_image(second)) for first, second in with_progress(pairs, "aligning", len(pairs)))
    alignment = align(images, threads)
    write_alignment(output, alignment)
    middle = centre(alignment.infrared_size)
    turn_deg, scale = turn_and_scale(jacobian(alignment.visible_from_infrared, middle))
    x, y = apply(alignment.visible_from_infrared, middle) - centre(alignment.visible_size)
    click.echo(
        f"{output}: the infrared view is centred {x:+.1f}, {y:+.1f} px from the visible one's centre,"
        f" turned {(turn_deg + 180) % 360 - 180:+.2f} deg, at {scale:.4g} visible pixels a pixel"
    )
