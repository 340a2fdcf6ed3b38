"""Lists and tables. Where a file can be read in two ways, it stops and names the flags.

In the launcher, `sample` holds the first rows (`dialect` cuts them, `header` skips titles), `kinds`
says what they are, and `image_choice` or `number_choice` gives each column its role (`roles`,
`label_choice`). The result, an `image_table` or a `number_table`, is what workers run.
"""

import codecs
import re

from shardline import storage
from shardline.errors import InputError
from shardline.storage import Entry
from shardline.transforms.sources import unread
from shardline.transforms.sources.base import ReadOptions, Source, Target
from shardline.transforms.sources.text import image_choice, kinds, number_choice
from shardline.transforms.sources.text.finder import Roots
from shardline.transforms.sources.text.label_choice import check_label_options
from shardline.transforms.sources.text.lines import not_utf8
from shardline.transforms.sources.text.sample import first_lines

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list")


def detect(target: Target, options: ReadOptions) -> Source | None:
    if target.file is None or not _is_text(target.file) or unread.is_json(target.file):
        return None
    check_label_options(options)
    lines = first_lines(target.file)
    if not lines:
        raise InputError(f"The source {target.address} is empty.")
    roots = Roots(options, storage.parent(target.address))
    sample = kinds.best_sample(target, target.file, lines, roots)
    if kinds.names_images(sample, target, roots):
        return image_choice.image_source(sample, target, roots)
    return number_choice.number_source(sample, target, options)


def _is_text(file: Entry) -> bool:
    head = storage.head(file, 4096)
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    control = re.search(rb"[\0-\x08\x0e-\x19]", head)
    if control and (is_wide or file.address.lower().endswith(_TEXT_SUFFIXES)):
        line = head.count(b"\n", 0, control.start()) + 1
        raise not_utf8(file, line, "it has NUL or control bytes, as UTF-16 and binary files do")
    return not control
