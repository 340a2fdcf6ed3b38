"""Objects on gs:// and s3://. See `shardline.storage` for what each function promises.

A folder is the part of some names before a slash. The empty `folder/` objects that consoles make
keep a folder in existence, but are no files.
"""

import errno
import functools
import io
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, cast

from shardline.storage import bucket, connection, ranges
from shardline.storage.bucket import Conflict, Page, Part
from shardline.storage.connection import Connection
from shardline.storage.entry import Entry, changed_meanwhile
from shardline.storage.overlap import overlapped

_MOST_NAME_BYTES = 1024
_PEEK_LENGTH = 4
_SPILL_BYTES = 8 << 20


def _divide(address: str) -> tuple[str, str]:
    scheme, _, rest = address.partition("://")
    bucket_name, _, name = rest.partition("/")
    return f"{scheme}://{bucket_name}", name


def _is_possible(name: str) -> bool:
    """A list may hold any text, and a store calls an impossible name a bad request."""
    with suppress(UnicodeEncodeError):
        return len(name.encode()) <= _MOST_NAME_BYTES and "\0" not in name
    return False


def _object(address: str) -> tuple[Connection, str]:
    root, name = _divide(address)
    link = connection.to(root)
    if not name or name.endswith("/") or not _is_possible(name):
        raise FileNotFoundError(errno.ENOENT, "No such object", address)
    return link, name


def _existing(address: str) -> Entry:
    link, name = _object(address)
    return link.retried(name, lambda: link.bucket.stat(name))


def stat(address: str) -> Entry | None:
    with suppress(FileNotFoundError):
        return _existing(address)
    return None


def _pages(folder: str, is_deep: bool, length: int | None = None) -> Iterator[Page]:
    """`length` is that of the first."""
    root, prefix = _divide(f"{folder}/")
    link, token = connection.to(root), None
    while _is_possible(prefix):
        ask = functools.partial(
            link.bucket.page, prefix, is_deep, length or bucket.PAGE_LENGTH, token
        )
        page = link.retried(prefix, ask)
        yield page
        length = None
        if not (token := page.token):
            return


def _files(page: Page) -> Iterator[Entry]:
    return (file for file in page.files if not file.address.endswith("/"))


def is_folder(address: str) -> bool:
    return any(page.files for page in _pages(address, True, 1)) or not _divide(address)[1]


def children(address: str) -> Iterator[Entry | str]:
    root, _ = _divide(address)
    known: set[str] = set()  # some servers name a folder again on later pages
    for page in _pages(address, False):
        yield from (f"{root}/{prefix[:-1]}" for prefix in page.prefixes if prefix not in known)
        known.update(page.prefixes)
        yield from _files(page)


def folders(address: str) -> list[str]:
    return [child for child in children(address) if isinstance(child, str)]


def walk(address: str, skip: Callable[[str], bool], is_peek: bool) -> Iterator[Entry]:
    """One listing, however many folders there are."""

    @functools.lru_cache(maxsize=1024)
    def is_skipped(folder: str) -> bool:
        return folder != address and (is_skipped(folder.rpartition("/")[0]) or skip(folder))

    for page in _pages(address, True, _PEEK_LENGTH if is_peek else None):
        for file in _files(page):
            if not is_skipped(file.address.rpartition("/")[0]) and not skip(file.address):
                yield file


def read(address: str) -> bytes:
    link, name = _object(address)
    return link.get(name)


def read_readily(addresses: Iterable[str]) -> dict[str, bytes]:
    """Those of the objects that come at the first asking."""
    by_bucket: dict[Connection, dict[str, str]] = {}
    for address in addresses:
        with suppress(FileNotFoundError):
            link, name = _object(address)
            by_bucket.setdefault(link, {})[address] = name
    return {
        address: data
        for link, names in by_bucket.items()
        for address, data in zip(names, link.get_readily(list(names.values())), strict=True)
        if data is not None
    }


def _fetch(entry: Entry, start: int, end: int) -> bytes:
    link, name = _object(entry.address)
    try:
        return link.get(name, Part(entry, start, end))
    except (FileNotFoundError, Conflict):
        raise changed_meanwhile(entry) from None


def read_ranges(entry: Entry, wanted: Sequence[tuple[int, int]]) -> list[bytes]:
    return ranges.read_ranges(functools.partial(_fetch, entry), entry.size, wanted)


def open_read(address: str, cache: bool) -> BinaryIO:
    entry = _existing(address)
    return io.BufferedReader(ranges.Stream(functools.partial(_fetch, entry), entry.size), 1 << 16)


def _put(address: str, file: BinaryIO, only_if_new: bool = False) -> None:
    link, name = _object(address)
    size = file.seek(0, os.SEEK_END)

    def attempt() -> None:
        file.seek(0)
        link.bucket.put(name, file, size, only_if_new)

    link.retried(name, attempt)


@contextmanager
def open_write(address: str, cache: bool) -> Iterator[BinaryIO]:
    # Sent once it is whole, so that a failure uploads nothing and an upload can be repeated.
    with tempfile.SpooledTemporaryFile(_SPILL_BYTES) as spooled:
        file = cast(BinaryIO, spooled)
        yield file
        _put(address, file)


def create(address: str, data: bytes) -> bool:
    try:
        _put(address, io.BytesIO(data), only_if_new=True)
    except Conflict:
        return False
    return True


def copy(source: str, target: str) -> None:
    link, name = _object(source)
    root, target_name = _divide(target)
    if root != _divide(source)[0]:
        raise OSError(errno.EXDEV, "A copy must stay in its bucket", target)
    link.retried(name, lambda: link.bucket.copy(name, target_name))


def delete(address: str) -> None:
    root, name = _divide(address)
    link = connection.to(root)
    with suppress(FileNotFoundError):
        link.retried(name, lambda: link.bucket.delete(name))


def delete_tree(address: str) -> None:
    root, _ = _divide(address)
    link = connection.to(root)
    for page in _pages(address, True):
        left = {_divide(file.address)[1] for file in page.files}
        if len(left) > 1:
            with suppress(OSError):  # not every server can, and `delete` reports what matters
                together = functools.partial(link.bucket.delete_together, sorted(left))
                left.difference_update(link.retried("", together, attempts=1))
        overlapped(delete, [f"{root}/{name}" for name in sorted(left)])


def sync(address: str) -> None:
    """A finished upload is durable already."""
