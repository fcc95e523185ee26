"""Tables as people save them: any of three separators, decimal commas, titles above the header, stray spaces."""

import csv
import difflib
import io
import logging
import math
import os
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from navmatch.core.errors import InputError
from navmatch.io.text import read_text

HEADER_WITHIN_ROWS = 30
NOT_MISSPELT = {"alt", "altitude", "date", "dir", "file", "line", "weight"}  # words in their own right
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

log = logging.getLogger(__name__)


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
        if not (name := self.cells.get(column)):
            return None
        if "://" in name:
            return Path(name)
        as_written = self.path.parent / name
        return (
            as_written if "\\" not in name or os.path.exists(as_written) else self.path.parent / name.replace("\\", "/")
        )

    def number(self, column: str) -> float | None:
        if column not in self.cells:
            return None
        text = _plain(self.text(column))
        if not NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise self.error(f"{column} is '{self.cells[column]}', which is not a number")
        mark = "," if "," in text else "."
        if MAYBE_THOUSANDS.fullmatch(text) and (self.decimal_marks or {"."}) != {mark}:
            whole = text.replace(mark, "")
            raise self.error(f"{column} is '{text}', which could mean {whole} or {value:g}; write {whole} or {text}0")
        return value


def read_table(
    path: Path, required: Collection[str], optional: Collection[str], aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """The rows below the header. `aliases` gives the columns' other names."""
    known = {name: name for name in (*required, *optional)} | dict(aliases or {})
    text = read_text(path)
    try:
        _, start, separator = min(_headers(text, known))
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        header = _columns(path, next(islice(reader, start, None)), known, required)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}: not a table that can be read: {error}") from error
    rows = [(line, row) for line, row in rows if any(row) and row != ["```"]]
    if not rows:
        raise InputError(f"{path}: has no rows below its header")
    numbers = {
        _plain(cell) for _, row in rows for column, cell in zip(header, row, strict=False) if column and column != "id"
    }
    proofs = [number for number in numbers if NUMBER.fullmatch(number) and not MAYBE_THOUSANDS.fullmatch(number)]
    marks = frozenset(mark for mark in ".," if any(mark in number for number in proofs))
    fault = "has more cells than the header; a comma within a cell needs quotes"
    return [
        Row(
            path,
            line,
            {c: v for c, v in zip(header, row, strict=False) if c and v},
            marks,
            fault * any(row[len(header) :]),
        )
        for line, row in rows
    ]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")


def _name(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", _plain(cell).lower()).strip("_")


def _headers(text: str, known: Collection[str]) -> list[tuple[int, int, str]]:
    """For each separator and early row: minus the number of columns that it names."""
    return [
        (-len({_name(cell) for cell in row} & set(known)), index, separator)
        for separator in ",;\t"
        for index, row in enumerate(
            islice(
                csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True),
                HEADER_WITHIN_ROWS,
            )
        )
    ]


def _columns(path: Path, cells: Sequence[str], known: Mapping[str, str], required: Collection[str]) -> list[str]:
    """The header's columns under their own names; "" for those that are not used."""
    columns = [known.get(_name(cell), "") for cell in cells]
    absent = [name for name, column in known.items() if column not in columns]
    unknown = [cell.strip() for cell, column in zip(cells, columns, strict=True) if cell.strip() and not column]
    for cell in (each for each in unknown if _name(each) not in NOT_MISSPELT):
        stems = [
            name for name in absent if _name(cell).rpartition("_")[0] == name or sorted(name) == sorted(_name(cell))
        ]
        if close := stems or difflib.get_close_matches(_name(cell), absent, 1, cutoff=0.75):
            raise InputError(
                f"{path}: the column '{cell}' is unknown; did you mean '{known[close[0]]}'? If not, rename it"
            )
    if missing := [name for name in required if name not in columns]:
        raise InputError(f"{path}: has no column '{missing[0]}'; its header needs {', '.join(required)}")
    if twice := next((column for column in columns if column and columns.count(column) > 1), None):
        raise InputError(f"{path}: has the column '{twice}' twice")
    if unknown:
        log.warning("%s: these columns are not used: %s", path, ", ".join(unknown))
    return columns
