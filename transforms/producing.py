"""Each reference's payload: taken over from the previous version if possible, else made anew."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct

from shardline import checksum, storage
from shardline.errors import BadRecord
from shardline.pixels import processing
from shardline.pixels.decode import decode_planes
from shardline.pixels.processing import Converted, Stack
from shardline.pixels.samples import Samples
from shardline.recipe import Recipe
from shardline.transforms import holders, reuse
from shardline.transforms.holders import Holder
from shardline.transforms.reference import Form, Reference

# Large enough to spread the cost of a TF call, small enough for a core to hold a few.
CHUNK_BYTES = 4 << 20
CHUNK_LENGTH = 1024
DECODED_BYTES = 2 * CHUNK_BYTES
SLIGHT_BYTES = 16 << 10


class Made(Struct, gc=False):
    """A reference on its way to a record."""

    reference: Reference
    data: bytes | None = None  # of the source, until it is converted
    content: str = ""
    result: Converted | BadRecord | None = None
    is_reused: bool = False


def chunks(references: Iterable[Reference], stored_bytes: int = 0) -> Iterator[list[Reference]]:
    chunk, size = [], 0
    for reference in references:
        chunk.append(reference)
        size += max(reference.size, stored_bytes)
        if size >= CHUNK_BYTES or len(chunk) == CHUNK_LENGTH:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def is_slight(reference: Reference) -> bool:
    """Whether there is so little to wait for or decode that more threads only contend."""
    is_bare = reference.form.content in ("pixels", "values")
    is_near = not reference.holder.is_remote(reference.place)
    return is_bare and is_near and reference.size <= SLIGHT_BYTES


def read_sources(items: Sequence[Made]) -> None:
    """Fills in `data` and `content`, or the fault."""
    by_holder: dict[Holder, list[Made]] = defaultdict(list)
    for item in items:
        by_holder[item.reference.holder].append(item)
    distant = []
    for holder, held in by_holder.items():
        if holder.is_remote(held[0].reference.place):
            distant += [[item] for item in held]
        else:
            _read(held)
    if distant:
        storage.overlapped(_read, distant)


def _read(items: Sequence[Made]) -> None:
    pieces = items[0].reference.holder.read_many([item.reference.place for item in items])
    for item, piece in zip(items, pieces, strict=True):
        if isinstance(piece, BadRecord):
            item.result = piece
        else:
            item.data, item.content = piece, checksum.of_bytes(piece, item.reference.form.reading)


def _take_over(items: Sequence[Made], version: str) -> None:
    records = [item.reference.stored for item in items if item.reference.stored]
    for item, stored, found in zip(items, records, reuse.payloads(version, records), strict=True):
        if found:
            item.data, item.content, item.result = None, stored.row.content, found
            item.is_reused = True


def fetched(references: Sequence[Reference], version: str | None) -> list[Made]:
    """All the reading. `version` is the folder whose records may be taken over: an unchanged
    source is then not opened, and a touched one not decoded."""
    items = list(map(Made, references))
    if version is None:
        read_sources(items)
        return items
    known = [(item, item.reference.stored.row) for item in items if item.reference.stored]
    _take_over([i for i, row in known if i.reference.fingerprint == row.fingerprint], version)
    read_sources([item for item in items if item.result is None])
    _take_over([i for i, row in known if i.result is None and i.content == row.content], version)
    return items


def _samples(data: Sequence[bytes], form: Form) -> Samples:
    height, width, channels = form.shape
    flat = np.frombuffer(b"".join(data), form.dtype)
    if not form.planar:
        return flat.reshape(-1, height, width, channels)
    planes = flat.reshape(-1, channels, height, width)
    return np.stack([planes[:, channel] for channel in range(channels)], axis=-1)


def _stack(items: Sequence[Made], recipe: Recipe) -> Stack:
    """Bare samples of one form, or else a single image."""
    form, data = items[0].reference.form, [item.data or b"" for item in items]
    if form.content == "image":
        return processing.decode_file(data[0], recipe)
    if form.content == "planes":
        planes = holders.unpack(data[0])
        return processing.stack_of(decode_planes(planes, recipe.channels or 3, recipe.pixel_range))
    return processing.of_samples(_samples(data, form), recipe)


def _groups(items: Iterable[Made]) -> Iterator[list[Made]]:
    """What can be decoded in one go. Values need no decoding, and are finished here."""
    by_form: dict[Form, list[Made]] = defaultdict(list)
    for item in items:
        by_form[item.reference.form].append(item)
    for form, alike in by_form.items():
        if form.content in ("image", "planes"):
            yield from ([item] for item in alike)
            continue
        size = math.prod(form.shape) * (
            4 if form.content == "values" else np.dtype(form.dtype).itemsize
        )
        for item in alike:
            if len(item.data or b"") != size:
                item.result = BadRecord(f"it has {len(item.data or b'')} bytes, not {size}")
            elif form.content == "values":
                item.result = Converted(item.data or b"")
        if sound := [item for item in alike if item.result is None]:
            yield sound


def _stacks(groups: Iterable[list[Made]], recipe: Recipe) -> Iterator[tuple[list[Made], Stack]]:
    for group in groups:
        try:
            yield group, _stack(group, recipe)
        except BadRecord as fault:
            if len(group) == 1:
                group[0].result = BadRecord(str(fault))  # without the frames, which hold pixels
            else:
                yield from _stacks(([item] for item in group), recipe)


def converted(items: list[Made], recipe: Recipe) -> list[Made]:
    stacks = _stacks(_groups([item for item in items if item.result is None]), recipe)
    # A file's size says little of its pixels, so these are bounded again.
    while True:
        owners: list[Made] = []
        ready, size = [], 0
        for group, stack in stacks:
            owners += group
            ready.append(stack)
            size += stack.pixels.nbytes
            if size >= DECODED_BYTES:
                break
        if not ready:
            return items
        for item, result in zip(owners, processing.converted(ready, recipe), strict=True):
            item.data, item.result = None, result
