"""Making a version appear at once and whole: its manifest is written last."""

import errno
import os
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec import structs

from shardline import manifest as manifests
from shardline import storage, versions
from shardline.manifest import Manifest
from shardline.versions import Claim, Version
from shardline.workspace import Workspace

_CLAIM_SECONDS = 5


def _claimant(path: str) -> str | None:
    """On a disk a claim is empty for a moment, between being created and being written."""
    deadline = time.monotonic() + _CLAIM_SECONDS
    while (claim := Claim.of(path)) and not claim.build_id and time.monotonic() < deadline:
        time.sleep(0.01)
    return claim.build_id if claim else None


def _claim(root: str, build_id: str, names: Sequence[str]) -> int:
    """The next version number, or the one that another attempt at this commit has claimed."""
    number = max(versions.claimed(root), default=1)
    content = Claim(build_id, (*names, versions.FINGERPRINTS, manifests.FILE_NAME)).encode()
    while True:
        path = versions.folder(root, number)
        if not storage.names(path) and storage.create(storage.join(path, versions.CLAIM), content):
            return number
        if _claimant(path) == build_id:
            return number
        number += 1


def _note_fingerprints(version: Version) -> None:
    if not storage.is_remote(version.path):
        return
    found = {
        storage.name(child.address): child.fingerprint
        for child in storage.children(version.path)
        if isinstance(child, storage.Entry) and child.address.endswith(".tfrecord")
    }
    storage.write(version.file(versions.FINGERPRINTS), msgspec.json.encode(found))


def publish(
    root: str,
    manifest: Manifest,
    copies: Mapping[str, str],
    files: Mapping[str, bytes],
    check: Callable[[], None],
) -> Version:
    """`copies` has the address of each file to link or copy, `files` the content of the others.

    `check` runs at the last moment, and raises if the version must not appear after all.
    """
    names = [*copies, *files]
    number = _claim(root, manifest.build_id, names)
    version = Version(versions.folder(root, number), structs.replace(manifest, version=number))

    def place(name: str) -> None:
        if name in copies:
            storage.copy(copies[name], version.file(name))
        else:
            storage.write(version.file(name), files[name])
        storage.sync(version.file(name))

    try:
        storage.overlapped(place, names)
        storage.overlapped(storage.sync, {storage.parent(version.file(name)) for name in names})
        _note_fingerprints(version)
        check()
    except Exception:
        if not versions.is_complete(version.path):  # else a twin attempt won and cleared up
            raise
    if versions.is_complete(version.path):
        return versions.read(version.path)
    with storage.open_write(version.file(manifests.FILE_NAME)) as file:
        file.write(versions.sealed(version.manifest))
        file.flush()
        os.fsync(file.fileno())
    storage.sync(version.path)
    storage.sync(root)
    return version


def point_latest(space: Workspace) -> None:
    """Moves the `latest` link, a convenience on local disks that have links."""
    if storage.is_remote(space.root):
        return
    link = storage.join(space.root, versions.LATEST)
    target = storage.name(versions.folder(space.root, versions.latest_number(space.root)))
    if os.path.islink(link) and os.readlink(link) == target:
        return
    if os.path.lexists(link) and not os.path.islink(link):
        return  # as after a copy that followed links: it is not ours to replace
    temporary = storage.join(space.folder, uuid.uuid4().hex)
    os.makedirs(space.folder, exist_ok=True)
    try:
        with suppress(FileNotFoundError):  # a twin attempt has moved it and cleared up
            os.symlink(target, temporary)
            os.replace(temporary, link)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
