"""The `navmatch` command: a file for each subcommand, which parses, calls and prints."""

import importlib
import os
import sys
from collections.abc import Sequence

import click

from navmatch.core.errors import NavmatchError

COMMANDS = {
    "match": "Locate one frame, or a visible and infrared pair, on a map.",
    "batch": "Locate every row of a table.",
    "track": "Follow a video or a camera, and feed an autopilot.",
    "preflight": "Check that an autopilot is set up to take navmatch's positions.",
    "telemetry": "Show what is understood of a flight log, a table or subtitles.",
    "fuse": "Fuse a visible and an infrared image into one.",
    "detect": "Find objects with a detector that you trained, or score it.",
    "align": "Measure how two cameras' views lie in each other.",
    "map": "Build an onboard map library, check one, or describe a map.",
    "demo": "See it work on a generated scene.",
    "bench": "Run the paper's experiments on RIT-18 or your own imagery.",
    "metrics": "Score a fused image.",
    "train": "Train a network on your own imagery.",
    "calibrate": "Fit the integrity check to a dense model.",
    "ablate": "Train and score the paper's ablations.",
}
BAD_INPUT = 2
INTERRUPTED = 130


class LazyGroup(click.Group):
    """Imports a command only when it is asked for, which keeps each one quick to start."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        from navmatch.cli.common import warnings_as_lines

        try:
            with warnings_as_lines():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            report("interrupted")
            return INTERRUPTED
        except BrokenPipeError:  # the reader has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141


@click.group(
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Example: navmatch match live.png ref.tif --ir ir.png",
)
@click.version_option(package_name="navmatch")
def navmatch() -> None:
    """Find where an aircraft is by matching its camera frames to a map."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line on standard error."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # navmatch words these errors itself
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "2")  # seconds until a silent camera is opened again
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and navmatch gives them no work
    os.environ["PROJ_NETWORK"] = "OFF"  # conda turns it on, and a map's datum would then be looked up online
    try:
        return navmatch.main(arguments, "navmatch", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
    except click.ClickException as error:
        report(error.format_message())
    except NavmatchError as error:
        report(str(error))
    except OSError as error:
        report(f"{error.filename or 'standard output'}: {(error.strerror or str(error)).lower()}")
        if error.filename is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try to flush it again on leaving
    except MemoryError:
        report("out of memory")
    return BAD_INPUT


def report(message: str) -> None:
    print("navmatch:", " ".join(message.splitlines()), file=sys.stderr)
