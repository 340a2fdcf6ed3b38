"""The images in a tar: in place where it is plain, in scratch where it is compressed."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from msgspec import Struct

from shardline import compressed, storage
from shardline.errors import InputError
from shardline.storage import Entry
from shardline.transforms.holders import MAX_FILE_BYTES, Ranges
from shardline.transforms.reference import Form
from shardline.transforms.sources import archive, base, spool, tar_format, tree
from shardline.transforms.sources.archive import Image, Link
from shardline.transforms.sources.base import Context, printable
from shardline.transforms.sources.tar_format import Member, Tar

SUFFIX = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)$", re.I)

_SPARSE = "is stored as a sparse file; pack the tar without --sparse, or unpack it"
_FORM = Form("")


class TarAt(Struct, frozen=True):
    """A tar that is a file, or lies uncompressed within one."""

    file: Entry
    offset: int
    size: int
    path: str = ""  # within the source, if it is a class tar

    @property
    def name(self) -> str:
        is_inner = self.size != self.file.size
        return printable(
            storage.join(self.file.address, self.path) if is_inner else self.file.address
        )


def whole(file: Entry, path: str = "") -> TarAt:
    return TarAt(file, 0, file.size, path)


def class_folder(path: str) -> str:
    """The folder that a class tar stands for."""
    return SUFFIX.sub("", path)


def _tar_of(data: io.BufferedReader, file: Entry) -> Tar:
    head = data.peek(tar_format.BLOCK)[: tar_format.BLOCK]
    compression = None if tar_format.is_header(head) else compressed.compression_of(head)
    if compression:
        return Tar(compressed.expanded(data, file, compression), file.address)
    return Tar(data, file.address, file.size)


@contextmanager
def opened(at: TarAt) -> Iterator[Tar]:
    stream: IO[bytes]
    with storage.open_read(at.file.address) as stream:
        stream.seek(at.offset)
        head = stream.read(tar_format.BLOCK)
        stream.seek(at.offset)
        tar = Tar(stream, at.name, at.size)
        if not tar_format.is_header(head) and compressed.compression_of(head):
            tar = _tar_of(tar.data(at.size), Entry(at.name, at.size, "", 0))
        yield tar


def within_class(path: str, tar_path: str) -> str:
    """A member's path, less the folders up to one that is named as its tar is."""
    return f"/{path}".rpartition(f"/{storage.name(class_folder(tar_path))}/")[2].lstrip("/")


class Listing:
    """Gathers the images of a tar, in one pass. Inner tars that lie in place are left for later."""

    def __init__(self, at: TarAt, is_asked: bool) -> None:
        """`is_asked`: --format tar has settled that a tar among tars is a class."""
        self._at, self._is_asked = at, is_asked
        self._holder = Ranges(at.file)
        self._prefix = base.container_fingerprint(at.file, _FORM)
        self._found: list[tuple[str, base.Located | None]] = []
        self._links: list[Link] = []
        self._expanded_bytes = 0
        self.inner: list[TarAt] = []
        self.class_tars: list[str] = []  # the paths of the inner tars, in place or not

    def images(self, context: Context) -> list[Image]:
        with opened(self._at) as tar:
            for number, located in spool.spooled(self._scan(tar, self._at.path), context):
                self._found[number] = self._found[number][0], located
        found = [(path, located) for path, located in self._found if located]
        return archive.settled(found, self._links, self._at.name)

    def _scan(self, tar: Tar, tar_path: str) -> Iterator[tuple[int, Form, bytes]]:
        """Yields the bytes that need a place, each with its number among the images."""
        for member in tar:
            if not tar.is_in_place:
                self._expanded_bytes += member.size
                compressed.check_expansion(self._at.file, self._expanded_bytes)
            own_path = archive.member_path(member.path)
            if member.kind == "other" or tree.is_hidden(own_path):
                continue
            path = self._placed(own_path, tar_path)
            if member.kind in ("link", "hard link"):
                self._links.append(self._link(member, own_path, tar_path))
            elif not tar_path and member.kind == "file" and SUFFIX.search(path):
                yield from self._inner(tar, member, path)
            elif (head := _head_if_image(tar, member, path)) is not None:
                if tar_path and not self._is_asked:
                    self._check_is_flat(own_path, tar_path)
                self._found.append((path, self._located(tar, member)))
                if self._found[-1][1] is None:
                    yield len(self._found) - 1, _FORM, head + tar.read(member.size - len(head))

    @staticmethod
    def _placed(path: str, tar_path: str) -> str:
        return f"{class_folder(tar_path)}/{within_class(path, tar_path)}" if tar_path else path

    def _link(self, member: Member, path: str, tar_path: str) -> Link:
        if member.kind == "link":
            target = archive.symbolic_link(path, member.link).target
        else:
            target = archive.member_path(member.link)
        return Link(self._placed(path, tar_path), target and self._placed(target, tar_path))

    def _inner(self, tar: Tar, member: Member, path: str) -> Iterator[tuple[int, Form, bytes]]:
        self.class_tars.append(path)
        if tar.is_in_place:
            self.inner.append(TarAt(self._at.file, member.offset, member.size, path))
        else:
            file = Entry(printable(storage.join(self._at.name, path)), member.size, "", 0)
            yield from self._scan(_tar_of(tar.data(member.size), file), path)

    def _located(self, tar: Tar, member: Member) -> base.Located | None:
        if member.kind == "sparse":
            return archive.faulty(_SPARSE)
        if member.size > MAX_FILE_BYTES:
            return archive.faulty(tree.TOO_LARGE)
        if not tar.is_in_place:
            return None
        offset = self._at.offset + member.offset
        return self._holder, (offset, member.size), member.size, f"{self._prefix}{offset:x}"

    def _check_is_flat(self, path: str, tar_path: str) -> None:
        if "/" in within_class(path, tar_path):
            raise not_class_tars(f"{tar_path} has folders of its own ({path})")


def not_class_tars(reason: str) -> InputError:
    return InputError(
        f"It is not clear that each tar is one class: {printable(reason)}. If so, add --format "
        "tar. If not, give the tars themselves as sources, such as train=train.tar or 'DIR/*.tar'."
    )


def _head_if_image(tar: Tar, member: Member, path: str) -> bytes | None:
    """What was read of the member to decide; None if it is no image."""
    taken = []

    def head() -> bytes:
        taken.append(tar.read(min(tree.HEAD_BYTES, member.size)))
        return archive.UNREADABLE_HEAD if member.kind == "sparse" else taken[0]

    return b"".join(taken) if tree.looks_like_image(path, head) else None


def first_image(at: TarAt, among: int = 100) -> str | None:
    with opened(at) as tar:
        for _, member in zip(range(among), tar, strict=False):
            path = archive.member_path(member.path)
            is_file = member.kind == "file" and not tree.is_hidden(path)
            if is_file and _head_if_image(tar, member, path) is not None:
                return path
    return None
