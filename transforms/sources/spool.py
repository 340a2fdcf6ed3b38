"""Scratch space for what cannot be read by offset where it lies: gzip, rows of pixels."""

import uuid
from collections.abc import Iterable, Iterator
from typing import TypeVar

from shardline import checksum, storage
from shardline.transforms.holders import INLINE, Ranges
from shardline.transforms.reference import Form
from shardline.transforms.sources.base import Context, Located

Item = TypeVar("Item")

FILE_BYTES = 32 << 20
# Below these sizes, fetching a record costs more than carrying it through the shuffle.
INLINE_BYTES_LOCAL = 256
INLINE_BYTES_REMOTE = 16 << 10


def is_worth_carrying(size: int, address: str) -> bool:
    """Whether a record of this size at `address` should travel inline instead."""
    return size <= (INLINE_BYTES_REMOTE if storage.is_remote(address) else INLINE_BYTES_LOCAL)


def inline(data: bytes, form: Form) -> Located:
    return INLINE, data, len(data), checksum.of_bytes(data, form.reading)


def spooled(
    records: Iterable[tuple[Item, Form, bytes]], context: Context
) -> Iterator[tuple[Item, Located]]:
    """Takes (anything, form, bytes); gives (that, where the bytes now are), in no set order.

    File names are ours alone, so nothing in an archive can steer a write.
    """
    waiting: list[tuple[Item, Form, bytes]] = []
    size = 0
    for item, form, data in records:
        if context.scratch is None or is_worth_carrying(len(data), context.scratch):
            yield item, inline(data, form)
            continue
        waiting.append((item, form, data))
        size += len(data)
        if size >= FILE_BYTES:
            yield from _write(waiting, context.scratch)
            waiting, size = [], 0
    if waiting and context.scratch:
        yield from _write(waiting, context.scratch)


def _write(records: list[tuple[Item, Form, bytes]], scratch: str) -> Iterator[tuple[Item, Located]]:
    address = storage.join(scratch, f"{uuid.uuid4().hex}.spool")
    storage.write(address, b"".join([data for _, _, data in records]))
    entry = storage.stat(address)
    if entry is None:
        raise FileNotFoundError(2, "The scratch file has vanished", address)
    holder, offset = Ranges(entry), 0
    for item, form, data in records:
        yield item, (holder, (offset, len(data)), len(data), checksum.of_bytes(data, form.reading))
        offset += len(data)
