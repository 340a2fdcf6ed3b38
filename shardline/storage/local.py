"""Files on a mounted disk. See `shardline.storage` for what each function promises."""

import io
import os
import shutil
import stat as modes
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from shardline.storage import uncached
from shardline.storage.entry import Entry, changed_meanwhile

_IN_HEX = "%x-%x-%x-%x"  # twice as fast as an f-string


def _entry(address: str, found: os.stat_result) -> Entry:
    # Tools restore mtime but cannot restore ctime; the inode tells apart files made in one tick.
    fingerprint = found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino
    return Entry(address, found.st_size, _IN_HEX % fingerprint, found.st_mtime)


def stat(address: str) -> Entry | None:
    try:
        found = os.stat(address)
    except (FileNotFoundError, NotADirectoryError, ValueError):  # ValueError: a NUL in the name
        return None
    except OSError:
        if os.path.islink(address) or max(map(len, os.fsencode(address).split(b"/"))) > 255:
            return None  # a link to itself, or a name that no file can have
        raise
    return _entry(address, found) if modes.S_ISREG(found.st_mode) else None


def is_folder(address: str) -> bool:
    return os.path.isdir(address)


def children(address: str) -> Iterator[Entry | str]:
    with os.scandir(address) as found:
        for child in found:
            if child.is_symlink() and not os.path.exists(child.path):
                yield Entry(child.path, 0, "broken link", 0.0)
            elif child.is_dir():
                yield child.path
            elif entry := stat(child.path):
                yield entry


def folders(address: str) -> list[str]:
    with os.scandir(address) as found:
        return [
            child.path
            for child in found
            if (os.path.isdir(child.path) if child.is_symlink() else child.is_dir())
        ]


def read(address: str) -> bytes:
    with open(address, "rb", buffering=0) as file:
        return file.read()


def read_ranges(entry: Entry, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    try:
        file = os.open(entry.address, os.O_RDONLY)
    except FileNotFoundError:
        raise changed_meanwhile(entry) from None
    try:
        pieces = [os.pread(file, length, offset) for offset, length in ranges]
        found = os.fstat(file)
    finally:
        os.close(file)
    if _entry(entry.address, found).fingerprint != entry.fingerprint:
        raise changed_meanwhile(entry)
    return pieces


def open_read(address: str, cache: bool) -> BinaryIO:
    return io.BufferedReader((io.FileIO if cache else uncached.File)(address))


def _make_parent(address: str) -> None:
    os.makedirs(os.path.dirname(address) or ".", exist_ok=True)


@contextmanager
def open_write(address: str, cache: bool = True) -> Iterator[BinaryIO]:
    _make_parent(address)
    temporary = f"{address}.{uuid.uuid4().hex[:12]}.tmp"
    try:
        with io.BufferedWriter((io.FileIO if cache else uncached.File)(temporary, "w")) as file:
            yield file
        os.replace(temporary, address)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename in (None, temporary):
            error.filename = address
        raise


def create(address: str, data: bytes) -> bool:
    _make_parent(address)
    try:
        with open(address, "xb") as file:
            file.write(data)
    except FileExistsError:
        return False
    return True


def copy(source: str, target: str) -> None:
    _make_parent(target)
    try:
        os.link(source, target)
    except OSError:  # no hard links on this disk, or the target exists
        with open(source, "rb") as reader, open_write(target) as writer:
            shutil.copyfileobj(reader, writer, 1 << 20)


def delete(address: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(address)


def delete_tree(address: str) -> None:
    shutil.rmtree(address, ignore_errors=True)


def sync(address: str) -> None:
    file = os.open(address, os.O_RDONLY)
    try:
        os.fsync(file)
    finally:
        os.close(file)
