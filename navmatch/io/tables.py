"""Tables as people save them: any of three separators, decimal commas, titles above the header, stray spaces."""

import csv
import difflib
import io
import logging
import math
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from navmatch.core.errors import InputError
from navmatch.io.text import read_text

SEPARATORS = ",;\t"
HEADER_WITHIN_ROWS = 30
HEADER_WITHIN_CHARACTERS = 1 << 17
NOT_MISSPELT = {"alt", "altitude", "date", "dir", "file", "line", "weight"}  # words in their own right
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED = re.compile(r"[+-]?\d{1,3}([,. '])\d{3}(\1\d{3})*(?!\1)[.,]\d+")  # as 1,200.25 or 1 200,25
TOO_MANY_CELLS = "has more cells than the header; a comma within a cell needs quotes"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Grid:
    """A table's cells, before any meaning is given to them."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # of each row in the file
    ends_in_newline: bool

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}")

    def overflows(self, row: Sequence[str]) -> bool:
        return any(cell.strip() for cell in row[len(self.header) :])

    def column(self, index: int) -> list[str]:
        return [row[index].strip() if index < len(row) else "" for row in self.rows]


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: Mapping[str, str]  # by column; empty cells are left out
    decimal_marks: frozenset[str]  # those that other numbers of the table prove
    fault: str = ""

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {cause}")

    def text(self, column: str) -> str:
        if self.fault or column not in self.cells:
            raise self.error(self.fault or f"the column '{column}' is empty")
        return self.cells[column]

    def file(self, column: str) -> Path | None:
        """A path relative to the table, with either kind of slash."""
        name = self.cells.get(column)
        if not name:
            return None
        if "://" in name:
            return Path(name)
        as_written = self.path.parent / name
        if "\\" not in name or os.path.exists(as_written):
            return as_written
        return self.path.parent / name.replace("\\", "/")

    def number(self, column: str) -> float | None:
        if column not in self.cells:
            return None
        try:
            return parse_number(self.text(column), self.decimal_marks)
        except ValueError as error:
            raise self.error(f"{column} {error}") from None


def read_table(
    path: Path, required: Collection[str], optional: Collection[str], aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """The rows below the header. `aliases` gives the columns' other names."""
    known = {name: name for name in (*required, *optional)} | dict(aliases or {})
    grid = read_grid(path, lambda cell: plain_name(cell) in known)
    columns = _columns(path, grid.header, known, required)
    if not grid.rows:
        raise InputError(f"{path}: has no rows below its header")
    numeric = [index for index, column in enumerate(columns) if column not in ("", "id")]
    marks = decimal_marks(cell for index in numeric for cell in grid.column(index))
    rows = []
    for line, row in zip(grid.lines, grid.rows, strict=True):
        cells = {column: cell.strip() for column, cell in zip(columns, row, strict=False) if column and cell.strip()}
        rows.append(Row(path, line, cells, marks, TOO_MANY_CELLS if grid.overflows(row) else ""))
    return rows


def read_grid(path: Path, is_known: Callable[[str], bool]) -> Grid:
    """The header is the early row, under any separator, that names the most known columns."""
    text = read_text(path)
    rows = []
    lines = []
    try:
        start, separator = _find_header(text[:HEADER_WITHIN_CHARACTERS], is_known)
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        header = [cell.strip() for cell in next(islice(reader, start, None))]
        for row in reader:
            if "".join(row).strip() not in ("", "```"):
                rows.append(row)
                lines.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"{path}: not a table that can be read: {error}") from error
    return Grid(path, header, rows, lines, text.endswith(("\n", "\r")))


def _find_header(text: str, is_known: Callable[[str], bool]) -> tuple[int, str]:
    candidates = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        for index, row in enumerate(islice(reader, HEADER_WITHIN_ROWS)):
            named = {cell for cell in row if is_known(cell)}
            candidates.append((-len(named), index, separator))
    _, index, separator = min(candidates)
    return index, separator


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """The marks of those numbers in which a mark cannot be grouping thousands."""
    texts = {_ungrouped(cell) for cell in set(cells)}
    proofs = [text for text in texts if NUMBER.fullmatch(text) and not MAYBE_THOUSANDS.fullmatch(text)]
    return frozenset(mark for mark in ".," if any(mark in number for number in proofs))


def parse_number(cell: str, marks: frozenset[str]) -> float:
    """A ValueError's text continues a sentence that starts with the column's name."""
    text = _ungrouped(cell)
    if not NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
        raise ValueError(f"is '{cell[:60]}', which is not a number")
    mark = "," if "," in text else "."
    if MAYBE_THOUSANDS.fullmatch(text) and (marks or {"."}) != {mark}:
        whole = text.replace(mark, "")
        raise ValueError(f"is '{text}', which could mean {whole} or {value:g}; write {whole} or {text}0")
    return value


def _ungrouped(cell: str) -> str:
    text = _plain(cell)
    grouped = GROUPED.fullmatch(text)
    return text.replace(grouped[1], "") if grouped else text


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")


def plain_name(cell: str) -> str:
    """A header's cell in lower case, with its words joined by underscores."""
    return re.sub(r"[\W_]+", "_", _plain(cell).lower()).strip("_")


def check_spelling(path: Path, cell: str, name: str, absent: Mapping[str, str]) -> None:
    """Refuse an unknown column whose `name` is close to one of the `absent`, which maps names to columns."""
    if name in NOT_MISSPELT:
        return
    stem = name.rpartition("_")[0]
    close = [each for each in absent if each == stem or sorted(each) == sorted(name)]
    close = close or difflib.get_close_matches(name, absent, 1, cutoff=0.75)
    if close:
        raise InputError(
            f"{path}: the column '{cell}' is unknown; did you mean '{absent[close[0]]}'? If not, rename it"
        )


def _columns(path: Path, cells: Sequence[str], known: Mapping[str, str], required: Collection[str]) -> list[str]:
    """The header's columns under their own names; "" for those that are not used."""
    columns = [known.get(plain_name(cell), "") for cell in cells]
    absent = {name: column for name, column in known.items() if column not in columns}
    unknown = [cell for cell, column in zip(cells, columns, strict=True) if cell and not column]
    for cell in unknown:
        check_spelling(path, cell, plain_name(cell), absent)
    for name in required:
        if name not in columns:
            raise InputError(f"{path}: has no column '{name}'; its header needs {', '.join(required)}")
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise InputError(f"{path}: has the column '{column}' twice")
    if unknown:
        log.warning("%s: these columns are not used: %s", path, ", ".join(unknown))
    return columns
