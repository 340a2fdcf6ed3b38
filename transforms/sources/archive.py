"""What zips and tars have in common: members become records as a folder's files do."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from msgspec import Struct

from shardline import storage
from shardline.errors import BadRecord, InputError
from shardline.pixels.decode import IMAGE_SUFFIXES
from shardline.storage import Entry
from shardline.storage.entry import changed_meanwhile
from shardline.transforms.holders import FAULTY, Ranges
from shardline.transforms.packing import batched
from shardline.transforms.reference import Form, Reference
from shardline.transforms.sources import spool
from shardline.transforms.sources.base import Located, printable
from shardline.transforms.sources.tree import Tree

PART_LENGTH = 2000
# Stands for the first bytes of a member that cannot be read: it may be an image, so it is a reject.
UNREADABLE_HEAD = b"\x89PNG\r\n\x1a\n"
_MAX_LINK_HOPS = 40

Image = tuple[str, Located]  # a member's path, and where its bytes are


class Link(Struct, frozen=True):
    path: str
    target: str | None  # a member's path; None if it leads out of the archive


class Images(Struct, frozen=True):
    """A worker's part."""

    layout: Tree
    images: list[Image]


def member_path(name: str) -> str:
    """Relative, and with / between names, whatever wrote it. It is never a path to write to."""
    if name.startswith((".", "/")) or "\\" in name or "/." in name or "//" in name:
        return posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/")
    return name


def symbolic_link(path: str, text: str) -> Link:
    target = posixpath.normpath(posixpath.join(posixpath.dirname(path), text))
    return Link(path, None if target.split("/")[0] in ("", "..") else target)


def faulty(reason: str) -> Located:
    reason = printable(reason)
    return FAULTY, reason, 0, reason


def _followed(links: list[Link], images: list[Image], archive: str) -> Iterator[Image]:
    located, targets = dict(images), {link.path: link.target for link in links}
    folders = {posixpath.dirname(path) for path in located}
    for folder in list(folders):
        while (folder := posixpath.dirname(folder)) not in folders:
            folders.add(folder)
    for link in links:
        target = link.target
        for _ in range(_MAX_LINK_HOPS):
            if target in located or target not in targets:
                break
            target = targets[target]
        suffix = posixpath.splitext(link.path)[1].lower()
        if target in located:
            yield link.path, located[target]
        elif target in folders and not link.path.startswith(f"{target}/"):
            raise InputError(
                f"In {archive}, {printable(link.path)} is a link to a folder of images. Unpack "
                "the archive and give the folder, or pack it with links followed (tar -h)."
            )
        elif suffix in IMAGE_SUFFIXES or (target is None and not suffix):
            yield link.path, faulty("is a link to something that is not an image in the archive")


def settled(images: list[Image], links: list[Link], archive: str) -> list[Image]:
    """With links followed. Of members of one name the last counts, and the others are rejects."""
    if links:
        images = [*images, *_followed(links, images, archive)]
    copies = Counter(path for path, _ in images)
    if len(copies) == len(images):
        return images
    replaced = faulty("the archive has a later member of this name, which replaces it")
    seen, distinct = Counter[str](), []
    for path, located in images:
        seen[path] += 1
        is_last = seen[path] == copies[path]
        distinct.append((path, located) if is_last else (f"{path}#{seen[path]}", replaced))
    return distinct


def parts(layout: Tree, images: Iterable[Image]) -> Iterator[Images]:
    return (Images(layout, batch) for batch in batched(images, PART_LENGTH))


def _carried(
    stream: IO[bytes], located: Located, form: Form, unpack: Callable[[Any, bytes], bytes]
) -> Located:
    place = located[1]
    stream.seek(place[0])
    try:
        return spool.inline(unpack(place, stream.read(place[1])), form)
    except BadRecord as fault:
        return faulty(str(fault))


def references(
    part: Images,
    form: Form,
    file: Entry,
    unpack: Callable[[Any, bytes], bytes] = lambda place, data: data,
) -> list[Reference]:
    """A place in `file` starts with an offset and a length, whose bytes `unpack` makes an image."""
    images = part.images
    if storage.is_remote(file.address):
        with storage.open_read(file.address) as stream:
            images = [
                (
                    path,
                    _carried(stream, located, form, unpack)
                    if _is_small(located, file)
                    else located,
                )
                for path, located in images
            ]
        if (now := storage.stat(file.address)) is None or now.fingerprint != file.fingerprint:
            raise changed_meanwhile(file)
    return [part.layout.reference(path, form, located) for path, located in images]


def _is_small(located: Located, file: Entry) -> bool:
    holder, _, size, _ = located
    is_in_file = isinstance(holder, Ranges) and holder.file == file
    return is_in_file and spool.is_worth_carrying(size, file.address)
