"""What the previous version knows about today's references."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import cast

from msgspec import Struct, structs

from shardline import changes, example, ledger, storage, tfrecord, versions
from shardline.manifest import Shard
from shardline.transforms import placement
from shardline.transforms.batch import Batch
from shardline.transforms.reference import Reference, Stored

# A version's folder, a split and one of its shards.
EarlierShard = tuple[str, str, Shard]


class Pin(Struct, frozen=True, gc=False):
    """A split that was drawn before."""

    key: str
    name: str
    group: str
    split: str
    fingerprint: str = ""  # these two are not known of a reject
    size: int = -1


def shards_of(path: str) -> Iterator[EarlierShard]:
    for name, split in versions.read(path).manifest.splits.items():
        yield from ((path, name, shard) for shard in split.shards)


def stored_records(earlier: EarlierShard) -> Iterator[Batch]:
    path, split, shard = earlier
    if found := ledger.readable(path, shard):
        located = zip(found.offsets(), found.rows, strict=False)
        yield Batch(Stored(split, shard.records_file, offset, row) for offset, row in located)


def pins(earlier: EarlierShard) -> Iterator[Batch]:
    path, split, shard = earlier
    if found := ledger.readable(path, shard):
        yield Batch(
            Pin(row.key, row.name, row.group, split, row.fingerprint, row.size)
            for row in found.rows
            if row.group is not None
        )
        yield Batch(
            Pin(r.key, r.name, r.group, split) for r in found.rejects if r.group is not None
        )


def rescued_pins(earlier: EarlierShard) -> Iterator[tuple[str, str]]:
    """(key, split) from the records themselves, if their ledger is lost."""
    path, split, shard = earlier
    if ledger.readable(path, shard):
        return
    address = storage.join(path, shard.records_file)
    with suppress(FileNotFoundError, tfrecord.FramingError), storage.open_read(address) as file:
        for _, payload in tfrecord.records(file):
            yield cast(bytes, example.decode(payload)["key"][0]).decode(), split


def bucket_of(item: Reference | Stored) -> int:
    named = item.row if isinstance(item, Stored) else item
    return placement.bucket(named.name or named.key)


def matched(items: Iterable[Reference | Stored]) -> Batch:
    """The references of a bucket, each with its counterpart if it has one."""
    references: list[Reference] = []
    stored: list[Stored] = []
    for item in items:
        if isinstance(item, Stored):
            stored.append(item)
        else:
            references.append(item)
    found = changes.counterparts(
        [changes.identity(record.row, record.split) for record in stored],
        [changes.identity(reference, reference.split or "train") for reference in references],
    )
    return Batch(
        reference if at is None else structs.replace(reference, stored=stored[at])
        for reference, at in zip(references, found, strict=True)
    )
