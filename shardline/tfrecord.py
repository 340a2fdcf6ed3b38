"""TFRecord framing: length, its checksum, payload, its checksum."""

import functools
import struct
from collections.abc import Iterator
from typing import IO

from google_crc32c import extend as extend_crc
from google_crc32c import value as crc32c

HEADER_BYTES = 12
FRAMING_BYTES = 16
MAX_RECORD_BYTES = 1 << 30
_READ_STEP = 1 << 24

_HEADER = struct.Struct("<Q4s")
closing = struct.Struct("<I").pack  # from a checksum to a record's last bytes


class FramingError(ValueError):
    """The bytes are not a whole TFRecord. Callers add the file's name."""


def _masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _checksum(data: bytes) -> bytes:
    return closing(_masked(crc32c(data)))


@functools.lru_cache(maxsize=1024)
def _header(length: int) -> bytes:
    packed = length.to_bytes(8, "little")
    return packed + _checksum(packed)


class Opening:
    """The first bytes of all records whose payload is `start` and then `more` bytes."""

    def __init__(self, start: bytes, more: int) -> None:
        self.data = _header(len(start) + more) + start
        self.record_length = FRAMING_BYTES + len(start) + more
        self._crc = crc32c(start)

    def checksum(self, middle: bytes, end: bytes) -> int:
        """Of the record that goes on with these two, which need not be joined."""
        return _masked(extend_crc(extend_crc(self._crc, middle), end))


def frame(payload: bytes) -> bytes:
    return b"".join((_header(len(payload)), payload, _checksum(payload)))


def payload_length(header: bytes) -> int | None:
    """The length that these first bytes of a record announce; None if they are no header."""
    if len(header) < HEADER_BYTES:
        return None
    length, _ = _HEADER.unpack_from(header)
    return length if header[:HEADER_BYTES] == _header(length) else None


def unframe(record: bytes) -> bytes:
    """The payload of exactly one record, checked."""
    payload = record[HEADER_BYTES:-4]
    if payload_length(record) != len(record) - FRAMING_BYTES or record[-4:] != _checksum(payload):
        raise FramingError("a record is cut short or fails its checksum")
    return payload


def _read(file: IO[bytes], length: int) -> bytes:
    """Reads in steps, so that a false length never allocates more than the file holds."""
    if length <= _READ_STEP:
        return file.read(length)
    pieces = []
    while length and (piece := file.read(min(length, _READ_STEP))):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)


def records(file: IO[bytes], offset: int = 0) -> Iterator[tuple[int, bytes]]:
    """(offset, checked payload) of each record from the file's position, which is `offset`."""
    while header := file.read(HEADER_BYTES):
        length = payload_length(header)
        if length is None:
            raise FramingError(f"the record at byte {offset} has a damaged header")
        if length > MAX_RECORD_BYTES:
            raise FramingError(f"the record at byte {offset} is over the limit of 1 GiB")
        payload, checksum = _read(file, length), file.read(4)
        if len(checksum) < 4:
            raise FramingError(f"the record at byte {offset} is cut short")
        if checksum != _checksum(payload):
            raise FramingError(f"the record at byte {offset} fails its checksum")
        yield offset, payload
        offset += length + FRAMING_BYTES
