"""`_work/`, where builds keep unfinished things, and the lock on a local dataset.

_work/builds/ID/lease      says that the build is alive, and which version it reads
_work/builds/ID/spool/     what it unpacked
_work/shards/DIGEST/       finished shards, named by what they were made from, for any build
"""

import errno
import fcntl
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from shardline import checksum, manifest, storage, versions
from shardline.errors import DamagedError, InputError, ShardlineError

# A store has no locks, so a build counts as running until it has been silent for this long.
LEASE_SECONDS = 3600
# The builds that this process launched. If it does their work too, they cannot outlive it.
LAUNCHED: set[str] = set()


def _machine() -> str:
    """Tells apart the places where a process id means the same process. Empty if unknown."""
    with suppress(OSError):
        boot = storage.read("/proc/sys/kernel/random/boot_id")
        return checksum.of_bytes(boot + os.readlink("/proc/self/ns/pid").encode())
    return ""


class _Lease(Struct, frozen=True):
    base: int
    machine: str = ""  # these two are given if the build lives in one process
    process: int = 0

    @property
    def is_orphan(self) -> bool:
        """Whether its build is known to have been killed."""
        if self.machine and self.machine == _machine():
            try:
                os.kill(self.process, 0)  # sends nothing
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False


class Workspace(Struct, frozen=True):
    root: str
    build_id: str
    base: int = 0  # the version that this build refreshes, if any

    @property
    def folder(self) -> str:
        return storage.join(_builds(self.root), self.build_id)

    @property
    def spool(self) -> str:
        return storage.join(self.folder, "spool")

    @property
    def _lease(self) -> str:
        return storage.join(self.folder, "lease")

    def shard_folder(self, digest: str) -> str:
        return storage.join(_shards(self.root), digest)

    def begin(self) -> None:
        process = (_machine(), os.getpid()) if self.build_id in LAUNCHED else ()
        storage.write(self._lease, msgspec.json.encode(_Lease(self.base, *process)))

    def is_over(self) -> bool:
        return storage.stat(self._lease) is None

    def renew(self) -> bool:
        """Keeps the lease. False if the build is over, as it is for a straggling attempt."""
        lease = storage.stat(self._lease)
        if lease and time.time() - lease.modified > LEASE_SECONDS / 6:
            self.begin()
        return lease is not None

    def leave(self) -> None:
        """After a failure. Finished shards stay, for the next run."""
        storage.delete_tree(self.folder)
        if not versions_in_use(self.root):
            _remove_empty_folders(self.root)

    def clear(self) -> None:
        """After the commit. Of builds that race, the last to finish clears what they shared."""
        storage.delete_tree(self.folder)
        others = storage.names(_builds(self.root))  # one that begins from now on keeps its lease
        if not _bases(self.root, others):
            for build_id in others:
                storage.delete_tree(Workspace(self.root, build_id).folder)
            storage.delete_tree(_shards(self.root))
            _remove_empty_folders(self.root)


def _builds(root: str) -> str:
    return storage.join(root, versions.WORK, "builds")


def _shards(root: str) -> str:
    return storage.join(root, versions.WORK, "shards")


def versions_in_use(root: str) -> set[int]:
    """The base version of each running build (0 for a first one)."""
    return _bases(root, storage.names(_builds(root)))


def _bases(root: str, build_ids: Iterable[str]) -> set[int]:
    used = set()
    for build_id in build_ids:
        lease = storage.stat(storage.join(_builds(root), build_id, "lease"))
        if lease and time.time() - lease.modified < LEASE_SECONDS:
            with suppress(FileNotFoundError, msgspec.DecodeError):
                held = msgspec.json.decode(storage.read(lease.address), type=_Lease)
                if not held.is_orphan:
                    used.add(held.base)
    return used


def remove_if_empty(folder: str) -> None:
    if not storage.is_remote(folder):
        with suppress(OSError):
            os.rmdir(folder)


def _remove_empty_folders(root: str) -> None:
    for top in (_builds(root), _shards(root)):
        for path, _, _ in os.walk(top, topdown=False):
            remove_if_empty(path)
    remove_if_empty(storage.join(root, versions.WORK))


def _has_our_scratch(root: str) -> bool:
    """By the names inside it, since `_work` could be anyone's folder."""
    work = storage.join(root, versions.WORK)
    inside = [*storage.names(_builds(root)), *storage.names(_shards(root))]
    return (
        storage.is_folder(work)
        and set(_names(work)) <= {"builds", "shards"}
        and all(re.match(r"[0-9a-f]{32}|\.DS_Store", name) for name in inside)
    )


def _names(folder: str) -> list[str]:
    return [name for name in storage.names(folder) if name not in (".DS_Store", "lost+found")]


def check_output(root: str) -> versions.Version | None:
    """Refuses a place where a build would mix its files with someone else's, or build on damage.

    Gives the version that a build there would refresh.
    """
    if re.search("[\ud800-\udfff]", root):
        raise InputError(f"The path of the output {root!a} is not UTF-8. Give another folder.")
    file, names = storage.both(lambda: storage.stat(root), lambda: _names(root))
    if file:
        raise InputError(f"The output {root} is a file. Give a folder.")
    if not names:
        return None
    if manifest.FILE_NAME in names:
        raise InputError(
            f"The output {root} is one version of a dataset. Give the folder above it."
        )
    if latest := versions.latest(root):
        # Unlike a shard, its class ids and its way of splitting cannot be made again from sources.
        if not versions.is_unaltered(latest):
            raise DamagedError(
                f"{latest.file(manifest.FILE_NAME)} fails its checksum. "
                "Restore it, or delete its folder and build again."
            )
        return latest
    claims = (versions.Claim.of(versions.folder(root, n)) for n in versions.claimed(root))
    if not (any(claims) or _has_our_scratch(root)):
        raise InputError(
            f"The output {root} is not empty and is not a shardline dataset (it holds {names[0]}). "
            "Give a new or empty folder."
        )
    return None


@contextmanager
def locked(root: str) -> Iterator[None]:
    """Keeps other builds out of a local dataset. The system frees the lock if we are killed."""
    is_new = not os.path.exists(root)
    os.makedirs(root, exist_ok=True)
    handle = os.open(root, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_new = False
            raise ShardlineError(
                f"Another build is writing to {root}. Wait for it to finish, then run this again."
            ) from None
        except OSError as error:
            # Some cluster file systems have no locks. There a second build takes the first one's
            # lease away, and the first then fails before it commits.
            if error.errno not in (errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK):
                raise
        yield
    finally:
        if is_new:
            with suppress(OSError):
                os.rmdir(root)
        os.close(handle)


def forget_builds(root: str) -> None:
    """Under the lock, every other build is known to be dead."""
    storage.delete_tree(_builds(root))
