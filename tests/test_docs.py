"""The manual's `sh` and `python` examples run as typed, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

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


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "sh")], ids=lambda page: page.name)
def test_commands(page, run, sample):
    shutil.copytree(ROOT / "reference_maps", sample / "reference_maps")
    lines = [
        line
        for block in examples(page, "sh")
        for line in block.replace("\\\n", " ").splitlines()
        if line.startswith("navmatch ")
    ]
    assert lines
    for line in lines:
        outcome = run(*shlex.split(line, comments=True)[1:])
        assert outcome.status == 0, (line, outcome)


@EACH_PAGE
def test_commands_that_need_your_own_files_parse(page):
    lines = "".join(examples(page, "text")).replace("\\\n", " ").splitlines()
    for line in (line for line in lines if line.startswith("navmatch ")):
        name, *arguments = shlex.split(line, comments=True)[1:]
        assert group.get_command(None, name).make_context(name, arguments).params


@pytest.mark.parametrize(
    "code",
    # tests/autopilot runs that page's example, against its mock.
    [block for page in PAGES if page.name != "autopilots.md" for block in examples(page, "python")],
    ids=lambda code: str(len(code)),
)
def test_python(code, sample, capsys):
    exec(code, {})
    assert capsys.readouterr().out.startswith("47.401")


@EACH_PAGE
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)", page.read_text("utf-8")):
        content = (page.parent / target).read_text("utf-8", "replace").lower()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in content, (target, anchor)
