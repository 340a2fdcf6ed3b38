"""The versions in a dataset's folder. A version without a manifest does not exist."""

import os
import re

import msgspec
from msgspec import Struct

from shardline import checksum, manifest, storage
from shardline.errors import InputError
from shardline.manifest import Manifest

LATEST = "latest"
WORK = "_work"
CLAIM = ".claim"
# On a store: the fingerprint that it gave each shard. With it a refresh need not download them.
FINGERPRINTS = ".fingerprints"


class Version(Struct, frozen=True):
    path: str
    manifest: Manifest

    def file(self, name: str) -> str:
        return storage.join(self.path, name)


class Claim(Struct, frozen=True):
    """A version's first file. It takes the number, and names all that its build will put there."""

    build_id: str
    files: tuple[str, ...]

    def encode(self) -> bytes:
        return "\n".join((self.build_id, *self.files)).encode()

    @classmethod
    def of(cls, path: str) -> "Claim | None":
        try:
            content = storage.read(storage.join(path, CLAIM))
        except (FileNotFoundError, NotADirectoryError):
            return None
        build_id, *files = content.decode(errors="replace").split("\n")
        return cls(build_id, tuple(files))


def folder(root: str, number: int) -> str:
    return storage.join(root, f"v{number:06d}")


def number_of(name: str) -> int | None:
    return int(name[1:]) if re.fullmatch(r"v\d{6}", name, re.ASCII) else None


def claimed(root: str) -> list[int]:
    """The numbers of all version folders, complete or not, rising."""
    return [number for name in storage.names(root) if (number := number_of(name))]


def is_complete(path: str) -> bool:
    return storage.stat(storage.join(path, manifest.FILE_NAME)) is not None


def states(root: str) -> dict[int, bool]:
    """For each version folder's number, rising, whether it is complete."""
    found = claimed(root)
    complete = storage.overlapped(is_complete, [folder(root, number) for number in found])
    return dict(zip(found, complete, strict=True))


def numbers(root: str) -> list[int]:
    """The numbers of the complete versions, rising."""
    return [number for number, complete in states(root).items() if complete]


def latest_number(root: str) -> int:
    """0 if there is no version."""
    return next((n for n in reversed(claimed(root)) if is_complete(folder(root, n))), 0)


def _checksum(fields: dict[str, object]) -> str:
    content = {name: value for name, value in fields.items() if name != "checksum"}
    return checksum.of_bytes(msgspec.json.encode(content, order="sorted"))


def sealed(described: Manifest) -> bytes:
    """manifest.json. It has every other file's checksum, and as its last field its own."""
    fields = msgspec.json.decode(manifest.encode(described))
    fields["checksum"] = _checksum(fields)
    return msgspec.json.format(msgspec.json.encode(fields), indent=1) + b"\n"


def is_unaltered(version: Version) -> bool:
    """Whether the manifest still says what was committed."""
    fields = msgspec.json.decode(storage.read(version.file(manifest.FILE_NAME)))
    return fields.get("checksum") == _checksum(fields)


def read(path: str) -> Version:
    address = storage.join(path, manifest.FILE_NAME)
    return Version(path, manifest.decode(storage.read(address), address))


def latest(root: str) -> Version | None:
    number = latest_number(root)
    return read(folder(root, number)) if number else None


def find(address: "str | os.PathLike[str]", number: int | None = None) -> Version:
    """The version that a user means by a dataset's folder, a version's folder or `latest`."""
    root = storage.absolute(address)
    if storage.name(root) == LATEST and latest_number(storage.parent(root)):
        root = storage.parent(root)
    if is_complete(root):
        found = read(root)
        if number in (None, found.manifest.version):
            return found
        root = storage.parent(root)
    if number is None:
        if newest := latest(root):
            return newest
    elif is_complete(folder(root, number)):
        return read(folder(root, number))
    elif kept := numbers(root):
        raise InputError(f"{root} has no version {number}. It has {', '.join(map(str, kept))}.")
    if WORK in storage.names(root):
        raise InputError(
            f"{root} has no complete dataset yet: its first build is running or was stopped. "
            "Wait for it, or run it again."
        )
    raise InputError(
        f"There is no dataset at {root}. Check the path, or make one with "
        "`shardline build SOURCE --output FOLDER`."
    )
