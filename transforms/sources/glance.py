"""A quick look into a folder, for readers that must decide whether it is theirs."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from shardline import storage
from shardline.storage import Entry
from shardline.transforms.sources.tree import is_hidden

GLANCE_LENGTH = 1000
# --format folder would take train/ and val/ for classes.
TO_READ_IMAGES = (
    "To read the images, give each split as SPLIT=FOLDER or, if there are no split folders, "
    "add --format folder."
)
_seen: ContextVar[dict[tuple[str, int | None], list[Entry | str]]] = ContextVar("seen")


@contextmanager
def remembered() -> Iterator[None]:
    """Within this, readers share their glances: on a store each costs a round trip."""
    token = _seen.set({})
    try:
        yield
    finally:
        _seen.reset(token)


def glance(folder: str, length: int | None = GLANCE_LENGTH) -> tuple[list[Entry], list[str]]:
    """Its visible files and folders, sorted. Only some of them if there are over `length`."""
    seen = _seen.get({})
    if (folder, length) not in seen:
        seen[folder, length] = list(itertools.islice(storage.children(folder), length))
    files, folders = [], []
    for child in seen[folder, length]:
        if isinstance(child, str):
            if not is_hidden(storage.name(child)):
                folders.append(child)
        elif not is_hidden(storage.name(child.address)):
            files.append(child)
    return sorted(files, key=lambda file: file.address), sorted(folders)
