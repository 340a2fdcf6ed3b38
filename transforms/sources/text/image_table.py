"""The sources whose rows name image files: tables and lists."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import ClassVar

from shardline.errors import BadRecord
from shardline.transforms.holders import FILES, PLANES
from shardline.transforms.reference import Form, Reference
from shardline.transforms.sources.base import Context, Located, Source, local_name, reject
from shardline.transforms.sources.text.fields import Fields, checked_spans, wrong_width
from shardline.transforms.sources.text.finder import Finder, Roots
from shardline.transforms.sources.text.labels import Tags
from shardline.transforms.sources.text.lines import Span
from shardline.transforms.sources.text.table import Table
from shardline.transforms.sources.text.template import Template

LIST_OPTIONS = frozenset({"image_root", "strip_prefix", "label_separator", "label_type"})
COLUMN_OPTIONS = frozenset(
    {"label_column", "label_columns", "split_column", "key_column", "keep_columns"}
)


class ImageTable(Source, frozen=True):
    table: Table
    fields: Fields
    form: Form
    template: Template
    roots: Roots
    suffix: str  # the likeliest extension, for paths that have none
    is_remote: bool  # whether the images are

    heeds: ClassVar = LIST_OPTIONS | COLUMN_OPTIONS | {"path_column", "path_template"}

    @property
    def may_repeat_keys(self) -> bool:
        return True

    @property
    def reads_groups(self) -> bool:
        return self.fields.group is not None

    @property
    def lists_local_files(self) -> bool:
        return not self.is_remote

    def parts(self, context: Context) -> list[Span]:
        return checked_spans(self.table, self.fields, self.cells)

    def cells(self, text: str) -> Sequence[str]:
        """At least every cell that is used."""
        cells, width = self.table.dialect.cells(text), self.table.width
        if len(cells) == width:
            return cells
        last_used = max(*self.fields.columns, *self.template.columns, 0)
        label = self.fields.label
        if len(cells) > width and isinstance(label, Tags) and label.column == width - 1:
            # AutoML gives each further tag a cell of its own.
            return [*cells[: width - 1], label.separator.join(cells[width - 1 :])]
        if len(cells) <= last_used or any(cells[width:]):
            raise wrong_width(cells, width)
        return cells

    def read(self, part: Span, context: Context) -> Iterator[Reference]:
        finder = Finder(self.roots, self.suffix)
        if self.is_remote:
            finder.list_ahead(self._addresses(part, finder))
        fields, form, decimal = self.fields, self.form, self.table.decimal
        for _, line, text in self.table.rows(part):
            key, split, label = "", self.target.split, None
            try:
                cells = self.cells(text)
                key, paths = self.template.fill(cells)
                if fields.key is not None:
                    key = cells[fields.key] or key
                split = fields.read_split(cells, split)
                label, kept, group = fields.read(cells, decimal)
                if len(paths) == 1:
                    file = finder.find(paths[0], split)
                    located: Located = FILES, file.address, file.size, file.fingerprint
                else:
                    located = _planes(finder, paths, split)
            except BadRecord as fault:
                key = key or f"{local_name(self.target.address)}, line {line}"
                yield reject(key, split, label, form, str(fault), line)
            else:
                yield Reference(key, split, label, form, *located, "", kept, line, group)

    def _addresses(self, part: Span, finder: Finder) -> Iterator[str]:
        for _, _, text in self.table.rows(part):
            with contextlib.suppress(BadRecord):
                cells = self.cells(text)
                split = self.fields.read_split(cells, self.target.split)
                yield from (finder.address(path, split) for path in self.template.fill(cells)[1])


class ImageList(ImageTable, frozen=True):
    """A list beside tables, whose flags for columns are not meant for it."""

    heeds: ClassVar = LIST_OPTIONS


def _planes(finder: Finder, paths: Sequence[str], split: str) -> Located:
    files = [finder.find(path, split) for path in paths]
    return (
        PLANES,
        tuple(file.address for file in files),
        sum(file.size for file in files),
        "+".join(file.fingerprint for file in files),
    )
