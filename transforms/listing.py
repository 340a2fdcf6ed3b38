"""What is done to the references of every source, whatever its kind."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import structs

from shardline.errors import InputError
from shardline.transforms import labels, placement, turns
from shardline.transforms.batch import Batch
from shardline.transforms.holders import Faulty
from shardline.transforms.packing import batched
from shardline.transforms.reference import Reference, with_forms
from shardline.transforms.sources.base import (
    Context,
    ReadOptions,
    Source,
    local_name,
    printable,
    reject,
)


def key_prefixes(sources: Iterable[Source]) -> list[str]:
    """A second folder or list of one split could repeat the first one's keys."""
    taken: dict[str, set[str]] = {}
    prefixes = []
    for source in sources:
        prefix, folders = "", source.target.address.split("/")
        if source.keys_are_paths:
            of_split = taken.setdefault(source.target.split or "train", set())
            while prefix in of_split and folders:  # a third `images` takes its parent's name too
                prefix = f"{printable(folders.pop())}/{prefix}"
            of_split.add(prefix)
        prefixes.append(prefix)
    return prefixes


def _grouped(reference: Reference, pattern: re.Pattern[str]) -> Reference:
    if reference.split or isinstance(reference.holder, Faulty):
        return reference
    match = pattern.search(reference.key)
    if not match or not (group := next(filter(None, match.groups()), match[0])):
        raise InputError(
            f"--group-by {pattern.pattern!r} is no column, and as a regex it finds nothing in the "
            f"key {reference.where}. Give a column's name, or a regex that matches every key."
        )
    return structs.replace(reference, group=group)


def read_part(
    source: Source, prefix: str, part: Any, options: ReadOptions, context: Context
) -> Iterator[Batch]:
    references: Iterable[Reference] = source.read(part, context)
    if source.lists_local_files:
        references = turns.in_turns(references)
    if options.group_by and not source.reads_groups:
        pattern = re.compile(options.group_by)
        references = (_grouped(reference, pattern) for reference in references)
    if options.unlabelled:
        references = (
            ref if ref.split not in options.unlabelled else structs.replace(ref, label=None)
            for ref in with_forms(references, unlabelled=options.unlabelled)
        )
    if prefix:
        # The name stays, so that an image in two lists is drawn into one split.
        references = (
            structs.replace(ref, key=prefix + ref.key, name=ref.name or ref.key)
            for ref in references
        )
    return map(Batch, batched(references))


def key_bucket(reference: Reference) -> int:
    return placement.bucket(reference.key)


def with_unique_keys(references: Iterable[Reference]) -> Batch:
    """An image listed again is KEY#2 (people oversample that way), unless its label differs."""
    first: dict[tuple[str, str], Reference] = {}
    repeated: dict[tuple[str, str], list[Reference]] = defaultdict(list)
    for reference in references:
        identity = reference.key, reference.split
        if first.setdefault(identity, reference) is not reference:
            repeated[identity].append(reference)
    unique = Batch()
    for identity, others in repeated.items():
        others.append(first[identity])
        others.sort(key=lambda ref: (ref.form.source, ref.row, ref.fingerprint))
        first[identity] = others[0]
        unique += [_again(others[0], ref, number) for number, ref in enumerate(others[1:], 2)]
    unique += first.values()
    return unique


def _again(first: Reference, again: Reference, number: int) -> Reference:
    key = f"{again.key}#{number}"
    is_same_image = again.place == first.place and not isinstance(again.holder, Faulty)
    if is_same_image and again.row and labels.meaning(again.label) != labels.meaning(first.label):
        reason = (
            f"line {again.row} of {local_name(again.form.source)} labels it {again.label}, "
            f"but line {first.row} of {local_name(first.form.source)} labels it {first.label}"
        )
        again = reject(key, again.split, None, again.form, reason, again.row)
    return structs.replace(again, key=key, name=first.name or first.key, group=first.group)
