"""A shard's ledger: where each record came from. Refresh, diff and report read it, not the shard.

It is written after its shard, so it is also the proof that the shard was finished.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from shardline import checksum, storage
from shardline.errors import DamagedError
from shardline.manifest import Shard

# An id (-1: unlabelled), several ids, or a float (None: unlabelled).
StoredLabel = int | tuple[int, ...] | float | None


class Row(Struct, frozen=True, gc=False, array_like=True):
    """One stored record."""

    key: str
    name: str  # the key without its class folder; empty where that is the key
    group: str | None  # from --group-by, else empty; None where the split was not drawn
    size: int  # of the source, in bytes
    fingerprint: str  # of the source, as listed
    content: str  # checksum of the source's bytes
    label: StoredLabel
    columns: str  # checksum of the kept columns; empty if there are none
    length: int  # in the shard, framing included
    format: str = ""  # of the source, such as "JPEG"
    height: int = 0  # of the source, upright
    width: int = 0
    # Images: the stored height and width, then each channel's sum, then its sum of squares.
    sums: tuple[int, ...] = ()
    crc: int = 0  # see `crc_of`


def crc_of(record: bytes) -> int:
    """A framed record's own checksum. It tells the record from a sound one of another version."""
    return int.from_bytes(record[-4:], "little")


class Reject(Struct, frozen=True, gc=False, array_like=True):
    key: str
    name: str
    group: str | None
    reason: str


class Ledger(Struct, frozen=True):
    digest: str
    checksum: str  # of the shard
    rows: list[Row]  # in the shard's order
    rejects: list[Reject]
    image_num: int | None = None  # as written in the records
    moments: tuple[tuple[int, float, float], ...] = ()  # per value: count, sum, sum of squares

    def offsets(self) -> Iterator[int]:
        return itertools.accumulate((row.length for row in self.rows[:-1]), initial=0)

    def index(self) -> bytes:
        """The shard's index file."""
        lines = zip(self.offsets(), self.rows, strict=False)
        return "".join([f"{offset} {row.length}\n" for offset, row in lines]).encode()


encode = msgspec.json.encode
decode = msgspec.json.Decoder(Ledger).decode


def read(folder: str, shard: Shard) -> Ledger:
    """The ledger of a shard of the version at `folder`."""
    address = storage.join(folder, shard.ledger_file)
    try:
        data = storage.read(address)
    except FileNotFoundError:
        raise DamagedError(f"{address} is missing. Run the build again to replace it.") from None
    if checksum.of_bytes(data) != shard.ledger_checksum:
        raise DamagedError(f"{address} is damaged. Run the build again to replace it.")
    return decode(data)


def readable(folder: str, shard: Shard) -> Ledger | None:
    """None if it is lost or damaged. A refresh then decodes that shard's records again."""
    with suppress(DamagedError):
        return read(folder, shard)
    return None
