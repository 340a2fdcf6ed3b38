"""A holder fetches the bytes of references. A source with its own packing adds its own."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from shardline import storage
from shardline.errors import BadRecord
from shardline.storage import Entry

MAX_FILE_BYTES = 1 << 30


class Holder(Struct, frozen=True, cache_hash=True):
    """Shared by many references, each with its own `place` in it. It defines either read."""

    def read(self, place: Any) -> bytes:
        """Raises `BadRecord` for a fault of the data, anything else for one of the surroundings."""
        raise NotImplementedError

    def is_remote(self, place: Any) -> bool:
        """Whether reading waits for the network, and leaves it to the caller to overlap that."""
        return False

    def read_many(self, places: Sequence[Any]) -> Sequence[bytes | BadRecord]:
        pieces: list[bytes | BadRecord] = []
        for place in places:
            try:
                pieces.append(self.read(place))
            except BadRecord as fault:
                pieces.append(fault)
        return pieces


class Files(Holder, frozen=True):
    """A place is a file's address. `read_many` overlaps its own waits."""

    def read_many(self, places: Sequence[str]) -> list[bytes | BadRecord]:
        return [
            BadRecord(f"file not found: {place}") if data is None else data
            for place, data in zip(places, storage.read_many(places), strict=True)
        ]


class Planes(Holder, frozen=True):
    """A place is the addresses of one file a channel."""

    def read(self, place: tuple[str, ...]) -> bytes:
        files = FILES.read_many(place)
        for file in files:
            if isinstance(file, BadRecord):
                raise file
        return pack(files)

    def is_remote(self, place: tuple[str, ...]) -> bool:
        return storage.is_remote(place[0])


class Ranges(Holder, frozen=True):
    """A place is (offset, length) in one file."""

    file: Entry

    def read(self, place: tuple[int, int]) -> bytes:
        return self.read_many([place])[0]

    def read_many(self, places: Sequence[tuple[int, int]]) -> list[bytes]:
        return storage.read_ranges(self.file, places)

    def is_remote(self, place: tuple[int, int]) -> bool:
        return storage.is_remote(self.file.address)


class Inline(Holder, frozen=True):
    """A place is the bytes themselves."""

    def read(self, place: bytes) -> bytes:
        return place


class Faulty(Holder, frozen=True):
    """A place is the reason why the record is a reject. Use the reason as the fingerprint too."""

    def read(self, place: str) -> bytes:
        raise BadRecord(place)


FILES, PLANES, INLINE, FAULTY = Files(), Planes(), Inline(), Faulty()

pack = msgspec.msgpack.encode
unpack = msgspec.msgpack.Decoder(list[bytes]).decode
