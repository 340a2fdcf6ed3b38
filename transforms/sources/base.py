"""What every source is. A new one is a file here and a line in `detect.py`.

A reader module has one entry point, which runs in the launcher and reads only enough to decide:

    def detect(target: Target, options: ReadOptions) -> Source | None

It returns None for what is not its kind, and raises `InputError` for what is but cannot be read as
asked. When `options.format` names it, it is the only one asked. A source is pickled into the job's
graph, so it stays small. In the job, `parts` cuts it into pieces that workers `read` side by side.
"""

import os
import re
from collections.abc import Iterable
from typing import Any, ClassVar

from msgspec import Struct

from shardline import checksum, storage
from shardline.errors import InputError
from shardline.storage import Entry
from shardline.transforms.holders import FAULTY, Holder
from shardline.transforms.reference import Form, Label, Reference

_SPLIT_ALIASES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_USUAL_SPLITS = {"train", "val", "test", *_SPLIT_ALIASES}


Argument = str | os.PathLike[str]


def as_list(value: Argument | Iterable[Argument]) -> list[str]:
    """Python callers may give one path or name where several are allowed."""
    values = [value] if isinstance(value, str | os.PathLike) else value
    return [os.fspath(each) for each in values]


def is_usual_split(name: str) -> bool:
    return name.lower() in _USUAL_SPLITS


def split_name(text: str) -> str:
    """The stored name of a split. It becomes part of file names, and TFDS reserves `all`."""
    name = text.strip().lower()
    if name == "all" or not re.fullmatch(r"[a-z0-9_][a-z0-9_-]{0,63}", name):
        raise InputError(
            f"{text!r} cannot name a split. Use letters, digits, _ and -, and not the word 'all'."
        )
    return _SPLIT_ALIASES.get(name, name)


def text_label(text: str) -> str | None:
    """A label as a source gives it. A blank and -1 are unlabelled."""
    text = text.strip()
    return None if text in ("", "-1", "-1.0") else text


def printable(name: str) -> str:
    """A file name as valid Unicode, whatever bytes it was made of."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


class ReadOptions(Struct, frozen=True, kw_only=True):
    """The options that say how to read sources, named as their flags and valued as typed."""

    format: str | None = None
    image_root: tuple[str, ...] = ()  # each DIR or SPLIT=DIR, with DIR absolute
    strip_prefix: str | None = None
    path_column: str | None = None
    path_template: str | None = None
    label_column: str | None = None
    label_columns: str | None = None
    label_separator: str | None = None
    label_type: str | None = None
    split_column: str | None = None
    key_column: str | None = None
    keep_columns: str | None = None
    shape: str | None = None
    label_bytes: int | None = None
    header_bytes: int | None = None
    layout: str | None = None
    image_feature: str | None = None
    label_feature: str | None = None
    group_by: str | None = None
    unlabelled: tuple[str, ...] = ()  # split names; applied after reading, for every source

    def image_root_for(self, split: str) -> str | None:
        roots = dict(map(named_split, self.image_root))
        return roots.get(split, roots.get(""))

    def image_shape(self) -> tuple[int, int, int] | None:
        """`--shape` as (height, width, channels). HxW is one channel."""
        if self.shape is None:
            return None
        side = r"([1-9]\d{0,4})"
        match = re.fullmatch(f"{side}x{side}(?:x([134]))?", self.shape.lower())
        if not match:
            raise InputError(
                f"--shape is {self.shape!r}; expected HxWxC with C 1, 3 or 4: 28x28x1."
            )
        return int(match[1]), int(match[2]), int(match[3] or 1)


def named_split(argument: str) -> tuple[str, str]:
    """`[SPLIT=]ADDRESS` as (split or "", address). A path that exists is never taken apart."""
    name, equals, address = argument.partition("=")
    if equals and re.fullmatch(r"[\w-]+", name) and not os.path.exists(argument):
        return split_name(name), address
    return "", argument


class Target(Struct, frozen=True):
    """One SOURCE argument, known to exist. A glob has become one target a match, or `pattern`."""

    address: str
    split: str  # from SPLIT=, else empty
    file: Entry | None  # None for a folder
    pattern: str | None = None  # for a glob of images: its part below `address`


class Context(Struct, frozen=True):
    """What a source may need to know of the job that reads it."""

    output: str | None = None  # never a source, even if it lies inside one
    scratch: str | None = None  # a folder that the commit removes
    file_bytes: int = 0  # of all the sources that are files


class Source(Struct, frozen=True):
    target: Target

    # The options that this kind of source heeds. One that no source heeds is an error.
    heeds: ClassVar[frozenset[str]] = frozenset()
    # Its keys are paths, which a second source of the same split could repeat.
    keys_are_paths: ClassVar[bool] = True

    @property
    def may_repeat_keys(self) -> bool:
        """Whether it can give one key twice, as a list can."""
        return False

    @property
    def reads_groups(self) -> bool:
        """Whether it fills `Reference.group` from a column. If not, `--group-by` is a regex."""
        return False

    @property
    def lists_local_files(self) -> bool:
        """Whether reading it is mostly a `stat` of each image."""
        return False

    def parts(self, context: Context) -> Iterable[Any]:
        """Small picklable pieces of the work. Runs on one worker."""
        return [None]

    def read(self, part: Any, context: Context) -> Iterable[Reference]:
        """A part's references. Their split is the data's own, else `target.split`."""
        raise NotImplementedError


def reject(key: str, split: str, label: Label, form: Form, reason: str, row: int = 0) -> Reference:
    """A record that is known to be bad when it is listed."""
    reason = printable(reason)
    return Reference(key, split, label, form, FAULTY, reason, 0, reason, row=row)


def container_fingerprint(file: Entry, form: Form) -> str:
    """For records inside `file`. Append something that tells them apart, such as the offset."""
    return checksum.of_bytes(file.fingerprint.encode(), form.reading)[:16] + "@"


Located = tuple[Holder, Any, int, str]  # a reference's holder, place, size and fingerprint


def local_name(address: str) -> str:
    return printable(storage.name(address))
