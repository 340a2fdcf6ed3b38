"""Deleting versions. Only files that shardline wrote are touched."""

import itertools
import os
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from shardline import manifest, storage, versions, workspace
from shardline.errors import DamagedError, InputError
from shardline.manifest import Manifest
from shardline.versions import Claim

# A training job may still be reading a version that was replaced more recently than this.
GRACE = timedelta(days=7)

_HALF_WRITTEN = re.compile(r"\.[0-9a-f]{12}\.tmp$")


class Pruned(Struct, frozen=True):
    removed: list[int]
    spared: dict[int, str]  # older than the ones to keep, and why each stays


def _remove(path: str, names: Collection[str]) -> None:
    """Deletes the files of these names, and the folders that they leave empty."""
    storage.delete(storage.join(path, manifest.FILE_NAME))  # first: it then no longer exists
    ours = {storage.join(path, name) for name in names}
    with suppress(FileNotFoundError):  # someone else is removing it too
        found = [file.address for file in storage.walk(path, skip=storage.is_link)]
        storage.overlapped(storage.delete, [f for f in found if _HALF_WRITTEN.sub("", f) in ours])
    folders = {name[: slash.start()] for name in names for slash in re.finditer("/", name)}
    for folder in sorted(folders, reverse=True):
        workspace.remove_if_empty(storage.join(path, folder))
    storage.delete(storage.join(path, versions.CLAIM))  # last: it says what is left to delete
    workspace.remove_if_empty(path)


def remove_unfinished(root: str) -> None:
    """Clears what is left of commits and removals that were cut short."""
    for number in [n for n, is_complete in versions.states(root).items() if not is_complete]:
        path = versions.folder(root, number)
        claim = Claim.of(path)
        if claim is None:
            workspace.remove_if_empty(path)
            continue
        # In this order: a build gives up its lease only after it has written its manifest.
        is_over = workspace.Workspace(root, claim.build_id).is_over()
        if is_over and not versions.is_complete(path):
            _remove(path, claim.files)


def _manifest(path: str) -> Manifest | None:
    with suppress(DamagedError):
        return versions.read(path).manifest
    return None


def _written_files(path: str) -> Collection[str]:
    """Empty if the folder is not ours."""
    if claim := Claim.of(path):
        return claim.files
    found = _manifest(path)  # a copy may have left the hidden claim behind
    if found is None:
        return []
    return [*found.files, versions.FINGERPRINTS, *(f for s in found.shards for f in s.files)]


def _is_recent(path: str) -> bool:
    found = _manifest(path)
    return found is None or datetime.now(UTC) - datetime.fromisoformat(found.created) < GRACE


def check_keep(keep: int) -> None:
    if keep < 1:
        raise InputError(f"--keep is {keep}; expected 1 or more. The latest version always stays.")


def prune(root: str, keep: int, *, force: bool = False) -> Pruned:
    check_keep(keep)
    numbers = versions.numbers(root)
    in_use = workspace.versions_in_use(root)
    link = storage.join(root, versions.LATEST)
    result = Pruned([], {})
    for number, successor in itertools.islice(
        itertools.pairwise(numbers), max(0, len(numbers) - keep)
    ):
        path = versions.folder(root, number)
        if number in in_use:
            result.spared[number] = "a running build reads it"
        elif storage.is_link(path):
            result.spared[number] = "it is a link to a folder elsewhere"
        elif storage.is_link(link) and os.path.realpath(link) == os.path.realpath(path):
            result.spared[number] = "the link `latest` points to it"
        elif not force and _is_recent(versions.folder(root, successor)):
            result.spared[number] = f"replaced under {GRACE.days} days ago (--force deletes it)"
        elif names := _written_files(path):
            _remove(path, names)
            result.removed.append(number)
        else:
            result.spared[number] = "shardline did not write it"
    return result
