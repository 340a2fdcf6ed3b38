"""The first rows of a table, from which the launcher decides how to read all of it."""

import functools
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence

from shardline.errors import InputError
from shardline.storage import Entry
from shardline.transforms.sources.text import words
from shardline.transforms.sources.text.dialect import (
    MAX_COLUMNS,
    SEP_LINE,
    Dialect,
    PathAndLabel,
    parsed,
    usual_width,
)
from shardline.transforms.sources.text.header import Clues, find_header, mostly
from shardline.transforms.sources.text.lines import (
    TOO_LONG,
    TOO_LONG_REASON,
    Line,
    Span,
    read_lines,
)
from shardline.transforms.sources.text.numerals import MISSING, decimal_mark, is_number, number
from shardline.transforms.sources.text.table import HEADER_KEPT, Table

_SAMPLE_LINES = 1000
_SAMPLE_CHARACTERS = 1 << 18
_FEWEST_LINES = 4
_INDEX = re.compile(r"-?\d{1,9}")


class NoSuchColumn(InputError):
    """A flag names a column that this table lacks, though another source may have it."""


def first_lines(file: Entry) -> list[Line]:
    lines: list[Line] = []
    size = 0
    for line in read_lines(file, Span(0, file.size)):
        if line[2] == TOO_LONG and not lines:
            raise InputError(f"{file.address}, line {line[1]}: {TOO_LONG_REASON}. Is it a table?")
        if line[2].strip():
            lines.append(line)
            size += len(line[2])
        if len(lines) >= _SAMPLE_LINES or (
            size > _SAMPLE_CHARACTERS and len(lines) >= _FEWEST_LINES
        ):
            break
    return lines


def flag(name: str, value: str) -> str:
    """As it is typed in a shell."""
    return f"--{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


class Column:
    def __init__(self, index: int, name: str, cells: Sequence[str], decimal: str) -> None:
        self.index, self.name, self.cells, self._decimal = index, name, cells, decimal

    def __str__(self) -> str:
        return f"column {words.shown(self.name) if self.name else self.index}"

    @functools.cached_property
    def values(self) -> set[str]:
        return set(self.cells) - {""}

    @functools.cached_property
    def numbers(self) -> set[float]:
        return {number(cell, self._decimal or ".") for cell in self.values if is_number(cell)}

    @functools.cached_property
    def is_numeric(self) -> bool:
        """A stray word does not change that: its row will be a reject."""
        return all(map(str.isdecimal, self.values - MISSING)) or mostly(is_number, self.cells)

    @property
    def is_whole(self) -> bool:
        return self.is_numeric and all(value.is_integer() for value in self.numbers)

    @property
    def is_binary(self) -> bool:
        return self.is_numeric and bool(self.numbers) and self.numbers <= {-1, 0, 1}

    @property
    def is_distinct(self) -> bool:
        return len(self.values) == len(self.cells)

    @property
    def is_padding(self) -> bool:
        """Whether it is one of the empty columns that spreadsheets add."""
        return not self.name and not self.values


class Sample:
    """Also gathers what only the user can decide, so that one message names every flag."""

    def __init__(self, file: Entry, lines: Sequence[Line], dialect: Dialect, clues: Clues) -> None:
        found = list(parsed(dialect, lines[1:] if SEP_LINE.fullmatch(lines[0][2]) else lines))
        rows = [cells for _, cells in found]
        width = usual_width(rows)
        if width > MAX_COLUMNS:
            raise InputError(
                f"{file.address} has more than the limit of {MAX_COLUMNS:,} columns. "
                "Put the numbers of a row in one cell of a CSV, with spaces between them."
            )
        first, header, names = find_header(rows, width, clues)
        if first == len(rows) or not width:
            raise InputError(
                f"{file.address} holds no records that can be read as rows of a table."
            )
        if names and len(names) > 1 and any(len(row) == len(names) for row in rows[first:]):
            width = len(names)  # a header outranks rows that lack their last cells
        self.has_header = names is not None
        self.rows = [row for row in rows[first:] if len(row) == width and row != names]
        self.rows = self.rows or [(rows[first] + [""] * width)[:width]]
        marked = {cell for row in self.rows[:200] for cell in row[:200] if not cell.isdecimal()}
        decimal = decimal_mark(marked, dialect.delimiter)
        self.columns = [
            Column(index, names[index] if names else "", cells, decimal)
            for index, cells in enumerate(zip(*self.rows, strict=True))
        ]
        start, line, _ = found[first][0]
        # A record may look the same as a header of numbers.
        is_worded = header is not None and not mostly(is_number, rows[header][:100])
        repeated = found[header or 0][0][2][:HEADER_KEPT] if is_worded else ""
        self.table = Table(file, dialect, Span(start, file.size, line), width, decimal, repeated)
        self._doubts: list[str] = []
        self._flags: list[str] = []

    @property
    def is_list(self) -> bool:
        return isinstance(self.table.dialect, PathAndLabel)

    def unused(self, used: Iterable[int | None]) -> list[Column]:
        """The other columns that hold data."""
        taken = set(used)
        for one in self.columns[:3]:  # less the row numbers that pandas and R write
            unnamed = not one.name or one.name.startswith("Unnamed: ")
            if self.has_header and unnamed and one.is_distinct and one.is_whole:
                taken.add(one.index)
        filled = [one for one in self.columns if not one.is_padding]
        if filled and not self.has_header:  # an inner column may only be empty so far
            filled = self.columns[filled[0].index : filled[-1].index + 1]
        return [one for one in filled if one.index not in taken]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Column]]:
        columns = defaultdict(list)
        for column in self.columns:
            if column.name:
                columns[words.plain(column.name)].append(column)
        return columns

    def named(self, name: str) -> Column | None:
        """Exactly so if possible, else whatever the case, spaces and punctuation."""
        alike = self._by_name.get(words.plain(name), [])
        for same in (str, str.casefold, words.plain):
            wanted = same(name.strip())
            found = [one for one in alike if wanted and same(one.name) == wanted]
            if len(found) > 1:
                indices = " or ".join(str(one.index) for one in found[:5])
                raise self.error(f"Several columns are called {name!r}. Give an index: {indices}.")
            if found or _INDEX.fullmatch(name.strip()):
                return found[0] if found else None
        return None

    def _at(self, text: str) -> Column | None:
        if not _INDEX.fullmatch(text.strip()):
            return None
        index, end = int(text), len(self.columns)
        while index < 0 and end > 1 and self.columns[end - 1].is_padding:
            end -= 1
        return self.columns[:end][index] if -end <= index < end else None

    def lookup(self, text: str) -> Column | None:
        return self.named(text) or self._at(text)

    def column(self, text: str, option: str) -> Column:
        """By name, or by index from 0."""
        named, counted = self.named(text), self._at(text)
        if named and counted and named is not counted:
            raise self.error(
                f"{flag(option, text)} may be a name or an index. For the column of that name use "
                f"{flag(option, self.spelling(named))}; for the other, "
                f"{flag(option, self.spelling(counted))}."
            )
        if found := named or counted:
            return found
        problem = f"--{option} names {text!r}, which is none of its columns."
        raise NoSuchColumn(*self.error(problem + " Give a name, or an index from 0.").args)

    def selection(self, text: str, option: str) -> list[Column]:
        """Columns and FIRST:LAST ranges, between commas."""
        found: list[Column] = []
        for item in [text] if "," in text and self._has_name(text) else text.split(","):
            first, colon, last = item.partition(":")
            if not colon or self._has_name(item):
                found.append(self.column(item, option))
                continue
            ends = [self.named(first), self.named(last)]
            start, end = ends if all(ends) else (self._at(first), self._at(last))
            start, end = start or self.column(first, option), end or self.column(last, option)
            if start.index > end.index:
                raise self.error(f"In {flag(option, item)} the first column comes after the last.")
            found += self.columns[start.index : end.index + 1]
        return list(dict.fromkeys(found))

    def _has_name(self, text: str) -> bool:
        return any(one.name == text for one in self.columns)

    def spelling(self, column: Column) -> str:
        """What to type for this column, with no second meaning."""
        name = column.name
        is_plain = re.fullmatch(r"[^,:{}]+", name) and name.isprintable()
        if (
            is_plain
            and len(self._by_name[words.plain(name)]) == 1
            and name != words.NONE
            and not _INDEX.fullmatch(name)
        ):
            return name
        if self.named(str(column.index)) in (None, column):
            return str(column.index)
        padding = next(i for i, one in enumerate(reversed(self.columns)) if not one.is_padding)
        return str(column.index + padding - len(self.columns))

    def flag_for(self, option: str, column: Column) -> str:
        return flag(option, self.spelling(column))

    def doubt(self, problem: str, *flags: str) -> None:
        """Notes a question, and the flags that give the likeliest answer."""
        self._doubts.append(problem)
        self._flags += flags

    @property
    def has_doubts(self) -> bool:
        return bool(self._doubts)

    def settle(self) -> None:
        if self._doubts:
            raise self.error()

    def error(self, *problems: str) -> InputError:
        lines = [f"{self.table.file.address} cannot be read as it is."]
        lines += [f"  {problem}" for problem in (*self._doubts, *problems)]
        shown = [
            f"{one.index} {words.shown(one.name) + ' ' if one.name else ''}"
            f"({words.shown(one.cells[0], 24)})"
            for one in (self.columns if len(self.columns) <= 48 else self._ends())
        ]
        if len(shown) < len(self.columns):
            shown.insert(len(shown) // 2, "...")
        lines.append(f"  Its columns, with their first cells: {', '.join(shown)}")
        if self._flags:
            lines.append(f"  Add: {' '.join(self._flags)}")
        return InputError("\n".join(lines))

    def _ends(self) -> list[Column]:
        return [*self.columns[:4], *self.columns[-4:]]
