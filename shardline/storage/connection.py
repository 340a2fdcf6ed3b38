"""A process's link to one bucket, with its retries and its errors."""

import errno
import logging
import os
import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from shardline.storage import bucket
from shardline.storage.bucket import Bucket, Part
from shardline.storage.plain import PlainReader

Result = TypeVar("Result")

# The longest waits between attempts, in seconds. The vendors' own retries are off, since they
# miss an answer that breaks off half way.
PAUSES = (0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 16.0)
# A wrong endpoint or a missing network should be reported soon.
FIRST_ATTEMPTS = 4


class Connection:
    def __init__(self, root: str) -> None:
        self._root = root
        self.bucket = _bucket(root)
        self.retried("", self.bucket.locate, FIRST_ATTEMPTS)
        self._plain = PlainReader(self.bucket.origin, self.bucket.authorities)

    def retried(self, name: str, request: Callable[[], Result], attempts: int = 0) -> Result:
        """Raises an `OSError` that names the address, with no error of a library attached."""
        pauses = list(PAUSES[: attempts - 1] if attempts else PAUSES)
        while True:
            try:
                return request()
            except Exception as error:
                failure = self.bucket.failure(error) or error
                if not isinstance(failure, OSError):
                    raise
            if not (isinstance(failure, ConnectionError) and pauses):
                failure.filename = f"{self._root}/{name}".removesuffix("/")
                raise failure
            time.sleep(pauses.pop(0) * random.uniform(0.5, 1))

    def get(self, name: str, part: Part | None = None) -> bytes:
        def attempt() -> bytes:
            plain = self._plain
            data = plain.get(self.bucket.request(name, part)) if plain.is_usable else None
            if data is None:
                data = self.bucket.get(name, part)
            if part and len(data) != part.end - part.start:
                raise bucket.Conflict(errno.ESTALE, "The object has changed")
            return data

        return self.retried(name, attempt)

    def get_readily(self, names: Sequence[str]) -> list[bytes | None]:
        """Those that come at the first asking. `get` retries the others, or says what is wrong."""
        found: list[bytes | None] = []
        if self._plain.is_usable:
            wanted = (self.bucket.request(name, None) for name in names)
            with suppress(Exception):  # of the credentials
                found += self._plain.get_many(wanted, len(names))
        return found + [None] * (len(names) - len(found))


def _bucket(root: str) -> Bucket:
    # At the debug level these log each request's headers. A level set by the user stays.
    for logger in map(logging.getLogger, ("botocore", "google.auth")):
        if logger.level == logging.NOTSET and logger.isEnabledFor(logging.DEBUG):
            logger.setLevel(logging.INFO)
    scheme, _, name = root.partition("://")
    if scheme == "s3":
        from shardline.storage.s3 import S3

        return S3(name)
    from shardline.storage.gcs import Gcs

    return Gcs(name)


_connections: dict[str, Connection] = {}
_connecting = threading.Lock()


def to(root: str) -> Connection:
    """The connection to `s3://NAME` or `gs://NAME`, made on first use."""
    if found := _connections.get(root):
        return found
    with _connecting:
        if root not in _connections:
            _connections[root] = Connection(root)
        return _connections[root]


def forget() -> None:
    """A forked child must not talk over its parent's sockets, nor wait for its lock."""
    global _connecting
    _connections.clear()
    _connecting = threading.Lock()


os.register_at_fork(after_in_child=forget)
