"""Files that pass through the page cache without staying in it, where the system allows that.

A shard is written once and synced. Finding fresh memory to cache it in can take a sixth of a
build, and pushes the sources out. What is cached already is still read from there.
"""

import errno
import io
import os
import sys
from collections.abc import Callable
from typing import Any

_RWF_DONTCACHE = 0x80  # from linux/fs.h, since Linux 6.14


class File(io.FileIO):
    _is_supported = sys.platform == "linux" and hasattr(os, "RWF_NOWAIT")  # Python passes flags

    def _moved(self, transfer: Callable[..., int], buffer: Any) -> int | None:
        """None if the kernel or the file system cannot do it."""
        try:
            return transfer(self.fileno(), [buffer], -1, _RWF_DONTCACHE)  # -1: where the file is
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS):
                raise
        self._is_supported = False
        return None

    def write(self, buffer: Any) -> int:
        count = self._moved(os.pwritev, buffer) if self._is_supported else None
        return super().write(buffer) if count is None else count

    def readinto(self, buffer: Any) -> int:
        count = self._moved(os.preadv, buffer) if self._is_supported else None
        return super().readinto(buffer) if count is None else count
