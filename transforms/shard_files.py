"""A shard's three files in the workspace: its records, its index and, last, its ledger.

Each attempt has names of its own, so two at once cannot mix their bytes, and a late one cannot
touch what was committed. A retry, a resumed build and a twin attempt all ask one question: is
there a ledger for this digest?
"""

import uuid
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct

from shardline import checksum, ledger, storage
from shardline.errors import ShardlineError
from shardline.ledger import Ledger, Reject, Row
from shardline.manifest import Shard
from shardline.storage import overlap
from shardline.transforms.statistics import ValueMoments, add_moments
from shardline.verifying import is_whole
from shardline.workspace import Workspace


class Piece(Struct):
    """Some consecutive records of a shard."""

    rows: list[Row] = []
    records: list[bytes] = []  # framed; each may be in several parts
    rejects: list[Reject] = []
    moments: ValueMoments = ()
    reused: int = 0  # how many have their payload from the previous version
    # A listed source could not be read. It may be back tomorrow with the very same fingerprint, as
    # after a disk was unmounted, so the digest does not tell what the shard would then hold.
    is_provisional: bool = False


class Finished(Struct, frozen=True):
    shard: Shard
    ledger: Ledger
    files: tuple[str, ...]  # where `shard.files` are now


def _files(stem: str) -> tuple[str, str, str]:
    return f"{stem}.tfrecord", f"{stem}.idx", f"{stem}.json"


def _finished(name: str, found: Ledger, encoded: bytes, stem: str) -> Finished:
    size = sum([row.length for row in found.rows])
    shard = Shard(
        name, len(found.rows), size, found.checksum, checksum.of_bytes(encoded), found.digest
    )
    return Finished(shard, found, _files(stem))


def find(space: Workspace, name: str, digest: str) -> Finished | None:
    """What an earlier attempt finished. It is checked, since nothing is synced until the commit."""
    folder = space.shard_folder(digest)
    for file in storage.names(folder):
        if not file.endswith(".json"):
            continue
        stem = storage.join(folder, file.removesuffix(".json"))
        with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            encoded = storage.read(f"{stem}.json")
            done = _finished(name, ledger.decode(encoded), encoded, stem)
            records, index, _ = done.files
            if (
                done.shard.digest == digest
                and is_whole(records, done.shard.checksum, done.shard.size)
                and storage.read(index) == done.ledger.index()
            ):
                return done
    return None


def write(
    space: Workspace, name: str, digest: str, pieces: Iterable[Piece], image_num: int | None = None
) -> Finished:
    stem = storage.join(space.shard_folder(digest), uuid.uuid4().hex)
    try:
        found, encoded = _write_files(stem, digest, pieces, image_num)
    finally:
        # A straggler must leave nothing behind, and its spool may have been cleared under it.
        if not space.renew():
            for address in reversed(_files(stem)):
                storage.delete(address)
            space.leave()
            raise ShardlineError(f"The build was over before this attempt at {name} finished.")
    done = _finished(name, found, encoded, stem)
    overlap.pool().submit(_sync_early, done.files[0])
    return done


def _write_files(
    stem: str, digest: str, pieces: Iterable[Piece], image_num: int | None
) -> tuple[Ledger, bytes]:
    records_file, index_file, ledger_file = _files(stem)
    whole, running = Piece(), checksum.Running()
    with storage.open_write(records_file, cache=False) as file:
        for piece in pieces:
            data = b"".join(piece.records)
            file.write(data)
            running.update(data)
            whole.rows += piece.rows
            whole.rejects += piece.rejects
            whole.moments = add_moments(whole.moments, piece.moments)
            whole.is_provisional |= piece.is_provisional
    digest += "-provisional" * whole.is_provisional
    found = Ledger(digest, running.hexdigest(), whole.rows, whole.rejects, image_num, whole.moments)
    encoded = ledger.encode(found)
    storage.write(index_file, found.index())
    storage.write(ledger_file, encoded)
    return found, encoded


def _sync_early(address: str) -> None:
    """Gets the disk going while other shards are made. The commit syncs again, and reports."""
    with suppress(OSError):
        storage.sync(address)
