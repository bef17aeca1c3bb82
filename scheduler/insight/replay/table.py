"""Rows and columns out of text, as a spreadsheet or `sacct` saves it, with errors that name a line and a column."""

from __future__ import annotations

import csv
import io
import unicodedata
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeVar

from scheduler.config.findings import quote
from scheduler.scene.manifests import InsightError

_T = TypeVar("_T")
_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE, _MOST_COLUMNS, _LONGEST_CELL = 20, 500, 1000


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class Table:
    file: str
    text: str
    delimiter: str
    header: Row

    def __post_init__(self) -> None:
        self.columns: dict[str, int] = {}
        """By their headings, in lower case."""
        self._repeated: set[str] = set()
        for i, heading in enumerate(self.header.cells):
            if heading and self.columns.setdefault(heading.lower(), i) != i:
                self._repeated.add(heading.lower())

    def refuse_repeats(self, used: Collection[str]) -> None:
        if repeated := self._repeated.intersection(used):
            raise self.error(self.header, min(repeated), "there are two columns of this name")

    def rows(self) -> Iterator[Row]:
        """Those below the header that are not blank. Each has a cell for every column that has a heading."""
        width = max(self.columns.values()) + 1
        for row in _rows(self.file, self.text, self.delimiter, self.header.line):
            if not any(row.cells):
                continue
            if len(row.cells) < width:
                lacking = next(name for name, i in self.columns.items() if i >= len(row.cells))
                raise self.error(row, lacking, "the row ends before this column")
            if any(row.cells[len(self.header.cells) :]):
                raise InsightError(
                    f"{self.where(row)}: column {len(self.header.cells) + 1}: the row has more cells than the header; "
                    f"is there a {quote(self.delimiter)} in one of them?"
                )
            yield row

    def cell(self, row: Row, column: str) -> str:
        """Empty if there is no such column."""
        return row.cells[self.columns[column]] if column in self.columns else ""

    def read(self, row: Row, column: str, parse: Callable[[str], _T]) -> _T:
        """`parse` raises ValueError, with a message for the user."""
        if len(cell := self.cell(row, column)) > _LONGEST_CELL:
            raise self.error(row, column, f"it is longer than the limit of {_LONGEST_CELL:,} characters")
        try:
            return parse(cell)
        except ValueError as error:
            raise self.error(row, column, str(error) if cell else "it is empty") from None

    def where(self, row: Row) -> str:
        return f"{self.file}:{row.line}"

    def error(self, row: Row, column: str, message: str) -> InsightError:
        i = self.columns[column]
        return InsightError(f"{self.where(row)}: column {i + 1} ({self.header.cells[i]}): {message}")


def find_table(file: str, text: str, headings: Collection[str]) -> Table | None:
    """The header is the first line that has two of these headings. A title may stand above it."""
    for number, line in enumerate(islice(io.StringIO(text[: 2**16]), _MOST_LINES_ABOVE + 1), 1):
        for delimiter in _DELIMITERS:
            cells = [_tidy(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            if sum(cell.lower() in headings for cell in cells) >= 2:
                if len([cell for cell in cells if cell]) > _MOST_COLUMNS:
                    raise InsightError(f"{file}:{number}: there are more columns than the limit of {_MOST_COLUMNS}")
                return Table(file, text, delimiter, Row(number, cells))
    return None


def _rows(file: str, text: str, delimiter: str, after_line: int) -> Iterator[Row]:
    lines = islice(io.StringIO(text), after_line, None)
    # sacct quotes nothing, so a quote in a job's name is part of that name.
    if delimiter == "|":
        reader = csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE)
    else:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = after_line + 1
    try:
        for cells in reader:
            yield Row(line, [_tidy(cell) for cell in cells])
            line = after_line + reader.line_num + 1
    except csv.Error as error:
        raise InsightError(f"{file}:{line}: this row cannot be read ({error}); is a quote out of place?") from None


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())
