"""The source whose rows are the data themselves: float vectors, or pixels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np
from msgspec import Struct, structs

from shardline.errors import BadRecord
from shardline.pixels.samples import each_as_bytes
from shardline.transforms.reference import Form, Label, Reference
from shardline.transforms.sources.base import Context, Source, local_name, reject
from shardline.transforms.sources.spool import spooled
from shardline.transforms.sources.text.fields import Fields, checked_spans, wrong_width
from shardline.transforms.sources.text.image_table import COLUMN_OPTIONS
from shardline.transforms.sources.text.lines import TOO_LONG, Span
from shardline.transforms.sources.text.numerals import number, numbers_in
from shardline.transforms.sources.text.table import Table
from shardline.transforms.sources.text.vectors import parse_rows
from shardline.transforms.sources.text.words import shown

# The rows of so much text, in all a job's sources, travel with their references and need no spool.
CARRIED_BYTES = 256 << 20
_CHUNK_CHARACTERS = 1 << 19  # parsed at once
_FEWEST_HALVED = 4
_FLOAT32_MAX = float(np.finfo(np.float32).max)

Run = tuple[int, int]  # the first of some neighbouring columns, and the one after the last


class _Row(Struct, gc=False):
    line: int
    text: str
    key: str
    split: str
    label: Label = None
    kept: tuple[int | float | str, ...] = ()
    group: str = ""
    numbers: str | None = None  # between delimiters; None if the row needs a closer look


class NumberTable(Source, frozen=True):
    table: Table
    fields: Fields
    form: Form
    runs: tuple[Run, ...]  # the columns that hold the numbers
    longest: Run
    in_one_cell: bool

    heeds: ClassVar = COLUMN_OPTIONS | {"shape", "layout", "label_separator", "label_type"}
    keys_are_paths: ClassVar = False

    @property
    def may_repeat_keys(self) -> bool:
        return self.fields.key is not None

    @property
    def reads_groups(self) -> bool:
        return self.fields.group is not None

    def parts(self, context: Context) -> list[Span]:
        return checked_spans(self.table, self.fields, self._cells)

    def read(self, part: Span, context: Context) -> Iterator[Reference]:
        rejects: list[Reference] = []
        form = self.form
        if context.file_bytes <= CARRIED_BYTES:
            context = structs.replace(context, scratch=None)
        for row, located in spooled(self._records(part, rejects), context):
            key, split, label, kept = row.key, row.split, row.label, row.kept
            yield Reference(key, split, label, form, *located, "", kept, row.line, row.group)
        yield from rejects

    def _cells(self, text: str) -> list[str]:
        """By column, but the longest run of numbers is left whole in its first cell."""
        width = self.table.width
        start, end = self.longest
        if self.in_one_cell or '"' in text or text == TOO_LONG:
            cells = self._all_cells(text)
            cells[start] = self.table.dialect.delimiter.join(cells[start:end])
            return cells
        cells = self.table.dialect.cells_around(text, start, width - end)
        if len(cells) != start + 1 + width - end:
            raise wrong_width(cells, width)
        if end < width:
            cells[start + 1 : start + 1] = [""] * (end - start - 1)
        return cells

    def _all_cells(self, text: str) -> list[str]:
        cells, width = self.table.dialect.cells(text), self.table.width
        if len(cells) < width or any(cells[width:]):
            raise wrong_width(cells, width)
        return cells

    def _records(self, part: Span, rejects: list[Reference]) -> Iterator[tuple[_Row, Form, bytes]]:
        for chunk in _chunks(self._rows(part)):
            for row, data in zip(chunk, self._parsed(chunk), strict=True):
                row.text, row.numbers = "", None  # the spool keeps many rows waiting
                if isinstance(data, bytes):
                    yield row, self.form, data
                else:
                    rejects.append(reject(row.key, row.split, None, self.form, str(data), row.line))

    def _rows(self, part: Span) -> Iterator[_Row]:
        name = local_name(self.target.address)
        runs = [(run[0], run[0] + 1) if run == self.longest else run for run in self.runs]
        for position, (_, line, text) in enumerate(self.table.rows(part), part.position):
            row = _Row(line, text, f"{name}:{position}", self.target.split)
            try:
                cells = self._cells(text)
                self._fill(row, cells)
            except BadRecord:
                pass
            else:
                row.numbers = self._joined(
                    [cell for start, end in runs for cell in cells[start:end]]
                )
            yield row

    def _fill(self, row: _Row, cells: Sequence[str]) -> None:
        fields = self.fields
        row.label, row.kept, row.group = fields.read(cells, self.table.decimal)
        row.split = fields.read_split(cells, self.target.split)
        if fields.key is not None:
            row.key = cells[fields.key] or row.key

    def _joined(self, numbers: list[str]) -> str:
        if self.in_one_cell:
            return numbers[0].strip("[]()").replace(", ", " ").replace(",", " ")
        return self.table.dialect.delimiter.join(numbers)

    def _parsed(self, rows: list[_Row]) -> Sequence[bytes | BadRecord]:
        """All at once if it can be done; else by halves, down to the rows that need care."""
        texts = [row.numbers for row in rows if row.numbers is not None]
        delimiter = " " if self.in_one_cell else self.table.dialect.delimiter
        decimal = "." if self.in_one_cell else self.table.decimal
        if len(texts) == len(rows):
            values = parse_rows(texts, delimiter, math.prod(self.form.shape), decimal)
            if values is not None and not self._unfit(values).any():
                return each_as_bytes(self._stored(values))
        if len(rows) > _FEWEST_HALVED:
            return [*self._parsed(rows[: len(rows) // 2]), *self._parsed(rows[len(rows) // 2 :])]
        return [self._parsed_with_care(row, decimal) for row in rows]

    def _parsed_with_care(self, row: _Row, decimal: str) -> bytes | BadRecord:
        try:
            cells = self._all_cells(row.text)
            self._fill(row, cells)
            texts = [cell for start, end in self.runs for cell in cells[start:end]]
            texts = numbers_in(texts[0]) if self.in_one_cell else texts
            if len(texts) != (count := math.prod(self.form.shape)):
                raise BadRecord(f"the row has {len(texts)} numbers; expected {count}")
            values = np.array([number(text, decimal) for text in texts])
        except BadRecord as fault:
            return fault
        if (unfit := self._unfit(values)).any():
            wanted = "a pixel from 0 to 255" if self._is_bytes else "a finite 32-bit float"
            return BadRecord(f"{shown(texts[unfit.argmax()])} is not {wanted}")
        return self._stored(values).tobytes()

    @property
    def _is_bytes(self) -> bool:
        return self.form.content == "pixels" and self.form.dtype == "u1"

    def _unfit(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "u":
            return values > (255 if self._is_bytes else 65535)
        if self._is_bytes:
            return values != values.round().clip(0, 255)
        too_large = np.abs(values) > _FLOAT32_MAX
        return too_large | np.isnan(values) if self.form.content == "pixels" else too_large

    def _stored(self, values: np.ndarray) -> np.ndarray:
        return values.astype("u1" if self._is_bytes else "<f4")


def _chunks(rows: Iterable[_Row]) -> Iterator[list[_Row]]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += len(row.text)
        if size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
