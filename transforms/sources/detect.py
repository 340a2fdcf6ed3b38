"""From SOURCE arguments to sources. It runs in the launcher, and reads only enough to decide."""

import importlib
import itertools
import re
from collections.abc import Iterable, Iterator

from msgspec import structs

from shardline import foreign, storage
from shardline.errors import InputError
from shardline.recipe import check_choice, flag
from shardline.storage import Entry
from shardline.transforms.sources import folder, glance, globs, unread
from shardline.transforms.sources.base import (
    Argument,
    ReadOptions,
    Source,
    Target,
    as_list,
    named_split,
    split_name,
)

# Each reader's module with its --format names, in the order in which they are asked.
READERS = {
    "fixed": ("fixed",),
    "cifar": ("cifar10", "cifar100"),
    "zips": ("zip",),
    "tars": ("tar",),
    "tfrecords": ("tfrecord",),
    "folder": ("folder",),
    "text": ("list", "table", "numbers"),
}
FORMATS = tuple(itertools.chain(*READERS.values()))
_FOR_EVERY_SOURCE = {"format", "group_by", "unlabelled"}


def read_options(
    image_root: Argument | Iterable[Argument] = (),
    unlabelled: str | Iterable[str] = (),
    **options: object,
) -> ReadOptions:
    """From options as the command or a Python caller gives them."""
    roots = [named_split(root) for root in as_list(image_root)]
    for name, value in options.items():
        if isinstance(value, tuple | list):
            options[name] = ("x" if name == "shape" else ",").join(map(str, value))
        elif isinstance(value, int) and not name.endswith("_bytes"):
            options[name] = str(value)  # a column's index
    if options.get("format") is not None:
        check_choice("--format", options["format"], FORMATS)
    return ReadOptions(
        image_root=tuple(f"{split}={storage.absolute(at)}".lstrip("=") for split, at in roots),
        unlabelled=tuple(map(split_name, as_list(unlabelled))),
        **options,  # type: ignore[arg-type]
    )


def _targets(argument: str) -> Iterator[Target]:
    split, typed = named_split(argument)
    if not typed:
        raise InputError(f"The source {argument!r} names no path.")
    address = storage.absolute(typed)
    if (file := storage.stat(address)) or storage.is_folder(address):
        yield Target(address, split, file)
        return
    divided = globs.divide(address)
    if divided is None or not storage.is_folder(divided[0]):
        raise InputError(f"The source {typed} does not exist. Check the path.")
    found = []
    for match in globs.expand(*divided):
        if isinstance(match, Entry) and folder.is_image_file(match):
            yield Target(divided[0], split, None, divided[1])  # the job lists these
            return
        found.append(
            Target(match, split, None)
            if isinstance(match, str)
            else Target(match.address, split, match)
        )
    if not found:
        raise InputError(f"Nothing matches the source {typed}. Check the pattern.")
    yield from sorted(found, key=lambda target: target.address)


@glance.remembered()
def _source(target: Target, options: ReadOptions) -> Source:
    for reader, formats in READERS.items():
        if options.format in (*formats, None) and (reader == "folder" or not target.pattern):
            module = importlib.import_module(f"shardline.transforms.sources.{reader}")
            if source := module.detect(target, options):
                return source
    if target.file and (advice := unread.advice(target.file)):
        raise InputError(advice)
    if options.format:
        raise InputError(f"{target.address} cannot be read as --format {options.format}.")
    raise InputError(
        f"{target.address} is no kind of source that shardline knows. "
        f"If it is one of {', '.join(FORMATS)}, say which with --format."
    )


def _check_heeded(sources: list[Source], options: ReadOptions) -> None:
    heeded = _FOR_EVERY_SOURCE.union(*(source.heeds for source in sources))
    for name, value in structs.asdict(options).items():
        if value not in (None, ()) and name not in heeded:
            raise InputError(
                f"{flag(name)} does not apply to {sources[0].target.address}. "
                "Leave it out, or say with --format what the source is."
            )
    if options.group_by and not all(source.reads_groups for source in sources):
        try:
            re.compile(options.group_by)
        except re.error as error:
            raise InputError(
                f"--group-by {options.group_by!r} is neither a column nor a regex ({error})."
            ) from None


def detect_all(arguments: Argument | Iterable[Argument], options: ReadOptions) -> list[Source]:
    sources = []
    images: dict[str, list[Entry]] = {}
    seen, empty = set(), []
    for target in itertools.chain.from_iterable(map(_targets, as_list(arguments))):
        if target in seen:
            raise InputError(f"The source {target.address} is given twice. Give it once.")
        seen.add(target)
        if target.file and target.file.size == 0 and not folder.is_image_file(target.file):
            empty.append(target.address)
        elif (
            target.file and options.format in (None, "folder") and folder.is_image_file(target.file)
        ):
            images.setdefault(target.split, []).append(target.file)
        else:
            sources.append(_source(target, options))
    sources += [folder.of_files(files, split, options) for split, files in images.items()]
    for address in empty:
        if not sources or not foreign.is_named_as_records(address):  # one of many may be
            raise InputError(f"The source {address} is empty.")
    if not sources:
        raise InputError("No source is given. Name a folder, an archive, a list or a table.")
    _check_heeded(sources, options)
    return sources
