"""A zip of images, read in place. Python's zipfile lists it; its reading is too slow to share."""

import bz2
import lzma
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from shardline import compressed, storage
from shardline.errors import BadRecord, InputError
from shardline.storage import Entry
from shardline.transforms.holders import MAX_FILE_BYTES, Ranges
from shardline.transforms.reference import Form, Reference
from shardline.transforms.sources import archive, base, tree
from shardline.transforms.sources.archive import Image, Images, Link
from shardline.transforms.sources.base import Context, ReadOptions, Source, Target

# (offset, length) of a member with its header; then its method, packed size, size and CRC.
Place = tuple[int, int, int, int, int, int]

_HEADER = struct.Struct("<4s22xHH")
_MAX_HEADER_BYTES = _HEADER.size + 2 * 0xFFFF
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_UNICODE_PATH_FIELD = 0x7075
_HEAD_SPAN = 1 << 20  # bzip2 yields nothing before a whole block
_LZMA_MEMORY = 1 << 30
_DOCUMENTS = (".xlsx", ".xlsm", ".ods", ".docx", ".npz", ".numbers")
_DAMAGED = "the zip member is damaged: it does not unpack to its size and CRC"


def _expand(place: Place, span: bytes, limit: int) -> bytes:
    """At most `limit` bytes of the member, which must be more than 0."""
    _, _, method, packed_size, _, _ = place
    try:
        signature, name_bytes, extra_bytes = _HEADER.unpack_from(span)
        start = _HEADER.size + name_bytes + extra_bytes
        if signature != b"PK\3\4":
            raise BadRecord(_DAMAGED)
        if method == zipfile.ZIP_STORED:
            return span[start : start + min(packed_size, limit)]
        packed = memoryview(span)[start : start + packed_size]
        if method == zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, limit)
        if method == zipfile.ZIP_BZIP2:
            return bz2.BZ2Decompressor().decompress(packed, limit)
        # The properties, an unknown length and the data make a file of the .lzma format.
        alone = b"".join((packed[4:9], b"\xff" * 8, packed[9:]))
        return lzma.LZMADecompressor(lzma.FORMAT_ALONE, _LZMA_MEMORY).decompress(alone, limit)
    except (struct.error, zlib.error, lzma.LZMAError, OSError):  # bz2 raises OSError
        raise BadRecord(_DAMAGED) from None


def _unpack(place: Place, span: bytes) -> bytes:
    size, crc = place[4:]
    data = _expand(place, span, size) if size else b""
    if len(data) != size or zlib.crc32(data) != crc:
        raise BadRecord(_DAMAGED)
    return data


class ZipMembers(Ranges, frozen=True):
    """A place is a `Place`."""

    def read(self, place: Any) -> bytes:
        return _unpack(place, storage.read_ranges(self.file, [place[:2]])[0])

    def read_many(self, places: Sequence[Any]) -> list[Any]:
        pieces: list[Any] = storage.read_ranges(self.file, [place[:2] for place in places])
        for at, place in enumerate(places):
            try:
                pieces[at] = _unpack(place, pieces[at])
            except BadRecord as fault:
                pieces[at] = fault
        return pieces


def _name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so; WinRAR puts it in an extra field."""
    name = member.orig_filename
    if name.isascii() or member.flag_bits & _UTF8_NAME:
        return name
    stored, extra = name.encode("cp437"), member.extra
    while len(extra) >= 4:
        field, length = struct.unpack_from("<HH", extra)
        if field == _UNICODE_PATH_FIELD:
            stored = extra[9 : 4 + length]
        extra = extra[4 + length :]
    with suppress(UnicodeDecodeError):
        return stored.decode()
    return name


def _unreadable(file: Entry) -> InputError:
    return InputError(
        f"The zip {file.address} is cut short, damaged or one piece of several. "
        "Copy or download it again, or unpack it and give the folder."
    )


def _directory(file: Entry, stream: IO[bytes]) -> Iterator[tuple[zipfile.ZipInfo, Place]]:
    try:
        members = sorted(zipfile.ZipFile(stream).infolist(), key=lambda it: it.header_offset)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, struct.error):
        raise _unreadable(file) from None
    # A member ends where the next starts, so none can borrow another's data.
    ends = [*(member.header_offset for member in members[1:]), file.size]
    for member, end in zip(members, ends, strict=False):
        offset, packed_size = member.header_offset, member.compress_size
        if member.volume or not 0 <= offset <= end <= file.size:
            raise _unreadable(file)
        span = min(end - offset, _MAX_HEADER_BYTES + packed_size)
        yield (
            member,
            (offset, span, member.compress_type, packed_size, member.file_size, member.CRC),
        )


def _fault(member: zipfile.ZipInfo) -> str | None:
    if member.flag_bits & _ENCRYPTED:
        return "the zip member is encrypted; unpack the zip with its password and give the folder"
    if member.compress_type not in _METHODS:
        method = zipfile.compressor_names.get(member.compress_type, member.compress_type)  # type: ignore[attr-defined]
        return f"the zip member is packed by method {method}; unpack the zip and give the folder"
    if max(member.file_size, member.compress_size) > MAX_FILE_BYTES:
        return tree.TOO_LARGE
    return None


def _images(file: Entry, stream: IO[bytes]) -> list[Image]:
    def head(length: int = tree.HEAD_BYTES) -> bytes:
        if not member.flag_bits & _ENCRYPTED and member.compress_type in _METHODS:
            stream.seek(place[0])
            with suppress(BadRecord):
                return _expand(place, stream.read(min(place[1], _HEAD_SPAN)), length)
        return archive.UNREADABLE_HEAD

    holder, prefix = ZipMembers(file), base.container_fingerprint(file, Form(""))
    images: list[Image] = []
    links: list[Link] = []
    expanded_bytes = 0
    for member, place in _directory(file, stream):
        name = _name(member)
        path, mode = archive.member_path(name), member.external_attr >> 16
        if name.endswith(("/", "\\")) or stat.S_ISDIR(mode) or tree.is_hidden(path):
            continue
        if stat.S_ISLNK(mode):
            links.append(archive.symbolic_link(path, os.fsdecode(head(4096))))
        elif not tree.looks_like_image(path, head):
            continue
        elif fault := _fault(member):
            images.append((path, archive.faulty(fault)))
        else:
            expanded_bytes += member.file_size
            images.append((path, (holder, place, member.file_size, f"{prefix}{place[0]:x}")))
    compressed.check_expansion(file, expanded_bytes)
    return archive.settled(images, links, file.address)


class Zip(Source, frozen=True):
    file: Entry
    unlabelled: tuple[str, ...]

    def parts(self, context: Context) -> Iterator[Images]:
        with storage.open_read(self.file.address) as stream:
            images = _images(self.file, stream)
        paths = (path for path, _ in images)
        layout = tree.survey(paths, self.target, self.unlabelled, is_archive=True)
        return archive.parts(layout, images)

    def read(self, part: Images, context: Context) -> list[Reference]:
        return archive.references(part, Form(self.file.address), self.file, _unpack)


def detect(target: Target, options: ReadOptions) -> Source | None:
    file, name = target.file, target.address.lower()
    if file is None or (name.endswith(_DOCUMENTS) and not options.format):
        return None
    with storage.open_read(file.address) as stream:
        starts_as_zip = stream.read(4) in (b"PK\3\4", b"PK\5\6", b"PK\7\x08")
        if not (starts_as_zip or options.format or name.endswith(".zip")):
            return None
        with suppress(zipfile.BadZipFile):
            if zipfile.is_zipfile(stream):
                return Zip(target, file, options.unlabelled)
    if starts_as_zip:
        raise _unreadable(file)
    return None
