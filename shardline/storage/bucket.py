"""What `remote` needs of a store. Each method is one attempt; `remote` does the retrying."""

import errno
from collections.abc import Callable, Collection, Sequence
from typing import BinaryIO, NamedTuple, Protocol

from shardline.errors import InputError
from shardline.storage.entry import Entry

CONNECT_SECONDS = 5.0
SILENCE_SECONDS = 60.0  # between two bytes of an answer, not for the whole of it
PAGE_LENGTH = 1000


class Page(NamedTuple):
    files: list[Entry]
    prefixes: list[str]
    token: str | None  # of the next page


class Part(NamedTuple):
    """Some bytes of an object, which must still be the one that was listed."""

    file: Entry
    start: int
    end: int

    @property
    def range(self) -> str:
        return f"bytes={self.start}-{self.end - 1}"


class Request(NamedTuple):
    path: str
    headers: dict[str, str]


class Bucket(Protocol):
    origin: str  # scheme, host and port
    authorities: str | None  # a file of certificates that the user chose for this store

    def locate(self) -> None:
        """The first request. Raises `missing_bucket`, but leaves refusals to the later ones."""

    def failure(self, error: Exception) -> OSError | None:
        """What an error of the vendor's library means, in words that cannot hold a credential."""

    def stat(self, name: str) -> Entry: ...

    def page(self, prefix: str, is_deep: bool, length: int, token: str | None) -> Page: ...

    def get(self, name: str, part: Part | None) -> bytes: ...

    def request(self, name: str, part: Part | None) -> Request:
        """The signed GET that `get` would send."""

    def put(self, name: str, file: BinaryIO, size: int, only_if_new: bool) -> None: ...

    def copy(self, name: str, target: str) -> None: ...

    def delete(self, name: str) -> None: ...

    def delete_together(self, names: Sequence[str]) -> Collection[str]:
        """Those of a page of names that one request could delete."""


class Conflict(OSError):
    """The object is not in the state that the request required."""


def missing_bucket(root: str) -> InputError:
    return InputError(f"The bucket {root} does not exist. Check its name, or create it first.")


def unreachable(error: Exception) -> OSError:
    """Like every `ConnectionError`, it is worth another attempt."""
    return ConnectionError(errno.EIO, f"The store gave no whole answer ({type(error).__name__})")


def no_access(reason: str) -> OSError:
    return PermissionError(errno.EACCES, reason)


def of_status(status: int, code: str, refusal: Callable[[str], str]) -> OSError:
    """`code` is the store's word for what went wrong, and `refusal` explains a lack of access."""
    answer = f"HTTP {status}" if code == str(status) else f"HTTP {status}, {code}"
    if status == 404:
        return FileNotFoundError(errno.ENOENT, "No such object")
    if status in (412, 416):
        return Conflict(errno.ESTALE, "The object has changed")
    if status in (401, 403):
        return no_access(refusal(answer))
    if status in (408, 429) or (status >= 500 and status != 501):
        return ConnectionError(errno.EIO, f"The store keeps failing ({answer})")
    return OSError(errno.EIO, f"The store refused the request ({answer})")
