"""Output and parsing that several commands share."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
PROGRESS_LINE_S = 15.0


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("navmatch: %(message)s"))
    logger = logging.getLogger("navmatch")
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def progress() -> "Progress":
    """A progress bar on standard error, shown only on a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


def with_progress(items: Iterable[Item], description: str, total: int | None, printed: bool = False) -> Iterator[Item]:
    """`printed` items show their own progress where they go to the terminal too."""
    if not sys.stderr.isatty() or (printed and sys.stdout.isatty()):
        yield from items
        return
    with progress() as bar:
        yield from bar.track(items, total, description=description)


def with_progress_lines(items: Iterable[Item], total: int | None, status: Callable[[], str]) -> Iterator[Item]:
    """Where standard error is no terminal, and so shows no bar, a line now and then says that work goes on."""
    if sys.stderr.isatty():
        yield from items
        return
    due_s = time.monotonic() + PROGRESS_LINE_S
    for count, item in enumerate(items, 1):
        yield item
        if time.monotonic() >= due_s:
            due_s = time.monotonic() + PROGRESS_LINE_S
            done = f"{count} of {total}" if total else str(count)
            logging.getLogger("navmatch").info("%s done; %s", done, status())


def frame_size(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    """The callback of an option that takes WxH."""
    if text is None:
        return None
    width, _, height = text.lower().partition("x")
    if not all(side.isdecimal() and len(side) <= 5 and int(side) > 0 for side in (width, height)):
        raise click.BadParameter(f"'{text}' is not a width and a height, as in 1280x720.")
    return int(width), int(height)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 240
    with console.capture() as text:  # rich would end the process itself on a closed pipe
        console.print(table)
    print(text.get(), end="", flush=True)
