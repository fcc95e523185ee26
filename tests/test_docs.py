"""The manual's `sh` and `python` examples run as typed, and its links lead somewhere."""

import os
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from navmatch.cli import navmatch as group

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *ROOT.glob("*/README.md"),
    ROOT / "navmatch/models/README.md",
]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
EACH_PAGE = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def lines_of(page, language):
    """Each line's words, where it runs navmatch or changes the folder."""
    lines = "".join(examples(page, language)).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.startswith(("navmatch ", "cd "))]


def programs(page):
    """tests/autopilot runs that page's example, against its mock."""
    return [] if page.name == "autopilots.md" else examples(page, "python")


@pytest.fixture(scope="module")
def demo_flight(tmp_path_factory):
    """Where the demo's flight is kept, so that it is flown once however many pages show it."""
    return tmp_path_factory.mktemp("docs") / "navmatch-demo"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page, "sh") or programs(page)], ids=lambda page: page.name
)
def test_examples(page, run, sample, demo_flight, capfd):
    """A page's programs run after its commands, in the folder that those leave."""
    shutil.copytree(ROOT / "reference_maps", sample / "reference_maps")
    assert lines_of(page, "sh") or programs(page)
    for program, *arguments in lines_of(page, "sh"):
        is_demo_flight = arguments == ["demo", "--flight"]
        if program == "cd":
            os.chdir(*arguments)
        elif is_demo_flight and demo_flight.exists():
            shutil.copytree(demo_flight, "navmatch-demo", dirs_exist_ok=True)
        else:
            outcome = run(*arguments)
            assert outcome.status == 0, (arguments, outcome)
            if is_demo_flight:
                shutil.copytree("navmatch-demo", demo_flight)
    for code in programs(page):
        exec(code, {})
        assert capfd.readouterr().out.startswith("47.401")


@EACH_PAGE
def test_commands_that_need_your_own_files_parse(page):
    for program, *arguments in lines_of(page, "text"):
        command = group
        while program == "navmatch" and isinstance(command, click.Group):
            command = command.get_command(None, arguments.pop(0))
        assert program == "cd" or command.make_context(command.name, arguments).params


@EACH_PAGE
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)", page.read_text("utf-8")):
        if target.startswith("https://"):
            continue
        content = (page.parent / target).read_text("utf-8", "replace").lower()
        headings = [re.sub(r"[^\w -]", "", line).replace(" ", "-") for line in re.findall(r"(?m)^#+ (.+)", content)]
        assert not anchor or anchor in headings, (target, anchor)
