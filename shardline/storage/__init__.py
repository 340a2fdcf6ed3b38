"""Every file that shardline reads or writes goes through here: local paths, gs:// and s3://.

Addresses are literal (never globs), and failures are `OSError`s that name the address. Beam's
FileSystems would not do: it has no ranged reads and no create-if-absent, and it lists an
unreadable folder as empty.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import BinaryIO

from shardline.errors import InputError
from shardline.storage import local
from shardline.storage.entry import Entry
from shardline.storage.overlap import both as both
from shardline.storage.overlap import overlapped as overlapped


def is_remote(address: str) -> bool:
    return address.startswith(("gs://", "s3://"))


def _backend(address: str) -> ModuleType:
    if not is_remote(address):
        return local
    from shardline.storage import remote

    return remote


def absolute(address: "str | os.PathLike[str]") -> str:
    """What a user typed, as an address that means the same in any process."""
    text = os.fspath(address)
    if is_remote(text):
        return text.rstrip("/")
    if re.match(r"\w+://", text):
        raise InputError(f"{text} cannot be read. Give a local path, or a gs:// or s3:// address.")
    return os.path.abspath(os.path.expanduser(text))


def join(address: str, *names: str) -> str:
    return "/".join((address.rstrip("/"), *names))


def name(address: str) -> str:
    return address.rpartition("/")[2]


def parent(address: str) -> str:
    return address.rpartition("/")[0] or "/"


def stat(address: str) -> Entry | None:
    """The file at `address`; None if there is none, or if it is a folder."""
    return _backend(address).stat(address)


def is_folder(address: str) -> bool:
    return _backend(address).is_folder(address)


def children(address: str) -> Iterator[Entry | str]:
    """The files (as entries) and folders (as addresses) directly in a folder, in no set order.

    Links are followed. A broken one is listed as a file, so that reading it reports it.
    """
    return _backend(address).children(address)


def folders(address: str) -> list[str]:
    """The addresses of the folders directly in a folder, sorted."""
    return sorted(_backend(address).folders(address))


def names(address: str) -> list[str]:
    """The sorted names in a folder; none if the folder is missing."""
    try:
        found = list(children(address))
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(name(child if isinstance(child, str) else child.address) for child in found)


def is_link(address: str) -> bool:
    return not is_remote(address) and os.path.islink(address)


def leads_back(folder: str, above: Iterable[str]) -> bool:
    """Whether `folder` is a link to one of the folders that led to it, or to a parent of one."""
    if not is_link(folder):
        return False
    target = join(os.path.realpath(folder), "")
    return any(join(os.path.realpath(ancestor), "").startswith(target) for ancestor in above)


def walk(
    address: str,
    skip: Callable[[str], bool] = lambda address: False,
    above: tuple[str, ...] = (),
    *,
    is_peek: bool = False,
) -> Iterator[Entry]:
    """The files below a folder, less what `skip` says of an address. A loop of links ends.

    `is_peek` says that the first few will probably do.
    """
    if is_remote(address):
        yield from _backend(address).walk(address, skip, is_peek)
        return
    for child in children(address):
        if isinstance(child, Entry):
            if not skip(child.address):
                yield child
        elif not skip(child) and not leads_back(child, (*above, address)):
            yield from walk(child, skip, (*above, address))


def read(address: str) -> bytes:
    return _backend(address).read(address)


def _read_if_there(address: str) -> bytes | None:
    try:
        return read(address)
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_many(addresses: Sequence[str]) -> list[bytes | None]:
    """Each file, or None if there is none. The waits for a store overlap."""
    distant = list(filter(is_remote, addresses))
    if not distant:
        return list(map(_read_if_there, addresses))
    found = _backend(distant[0]).read_readily(distant)
    others = [address for address in addresses if address not in found]
    found.update(zip(others, overlapped(_read_if_there, others), strict=True))
    return [found[address] for address in addresses]


def read_ranges(entry: Entry, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
    """The (offset, length) pieces of a file. Fails if it is no longer the one that was listed."""
    return _backend(entry.address).read_ranges(entry, ranges)


def head(entry: Entry, length: int) -> bytes:
    """The first bytes of a file."""
    if is_remote(entry.address):
        return read_ranges(entry, [(0, length)])[0]
    with open_read(entry.address) as file:
        return file.read(length)


def open_read(address: str, *, cache: bool = True) -> BinaryIO:
    """A buffered, seekable file. Turn `cache` off for much data that is not needed again soon."""
    return _backend(address).open_read(address, cache)


def open_write(address: str, *, cache: bool = True) -> AbstractContextManager[BinaryIO]:
    """A file that appears, whole, when the block ends without an error, and otherwise never."""
    return _backend(address).open_write(address, cache)


def write(address: str, data: bytes) -> None:
    with open_write(address) as file:
        file.write(data)


def create(address: str, data: bytes) -> bool:
    """Writes the file unless it exists. Of several callers, exactly one gets True.

    If a store's answer is lost on the way, even that one gets False: the content tells who won.
    """
    return _backend(address).create(address, data)


def copy(source: str, target: str) -> None:
    """Within one disk or bucket: a hard link where possible, a copy inside the store."""
    _backend(source).copy(source, target)


def delete(address: str) -> None:
    """Removes a file, if it exists."""
    _backend(address).delete(address)


def delete_tree(address: str) -> None:
    """Removes a folder and all in it, if it exists."""
    _backend(address).delete_tree(address)


def sync(address: str) -> None:
    """Returns once a file, or a folder's list of names, would survive a power cut."""
    _backend(address).sync(address)
