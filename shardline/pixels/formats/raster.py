"""What the readers share: their result, the pixel limit, and how a library's failure is told."""

import logging
import re
import threading
from types import TracebackType
from typing import Literal

from msgspec import Struct

from shardline.errors import BadRecord
from shardline.pixels.samples import Samples

MAX_PIXELS = 300_000_000

Alpha = Literal["straight", "premultiplied"]

# libheif opens with the last phrase even when it refuses an absurd size, which is the file's fault.
_OUT_OF_MEMORY = re.compile(
    r"(?i)(out of|insufficient|not enough) memory|memory allocation(?!.*security limit)"
)
_thread = threading.local()


class Raster(Struct, frozen=True, gc=False):
    """An image as its file holds it."""

    samples: Samples  # (height, width, channels) or (height, width)
    alpha: Alpha | None = None  # what the last channel is, unless it is data
    white: int | None = None  # the largest value, where the samples do not fill their type
    orientation: int = 1  # as EXIF numbers them
    is_plain: bool = False  # every common decoder reads the file, and gives these samples
    full_size: tuple[int, int] | None = None  # where the samples were decoded at a smaller scale
    is_negative: bool = False  # in the first channel, the lowest value is white

    @property
    def channels(self) -> int:
        return self.samples.shape[2] if self.samples.ndim == 3 else 1


def check_size(height: int, width: int, channels: int = 1) -> None:
    """Refuses an image by its header, before anything is allocated."""
    if height < 1 or width < 1:
        raise BadRecord("its header gives it no pixels")
    if height * width > MAX_PIXELS:
        raise BadRecord(f"{width}x{height} pixels is over the limit of {MAX_PIXELS:,}")
    if height * width * channels > 4 * MAX_PIXELS:
        raise BadRecord(
            f"{width}x{height} pixels of {channels} channels is over the limit "
            f"of {4 * MAX_PIXELS:,} samples"
        )


def cut_short(format: str) -> BadRecord:
    return BadRecord(f"truncated {format}: the file ends before the image does")


def raise_if_out_of_memory(error: BaseException) -> None:
    """C libraries report a failed allocation as they report a bad file, which it is not."""
    if _OUT_OF_MEMORY.search(str(error)):
        raise MemoryError(str(error)) from error


class Reading:
    """A block in which libraries log nothing, and their errors become `BadRecord`.

    Decoders raise nearly every kind of exception on a damaged file, with messages that may hold
    addresses or stray memory, so the reason is our own.
    """

    def __init__(self, format: str) -> None:
        self._format = format

    def __enter__(self) -> None:
        _thread.is_reading = True

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        _thread.is_reading = False
        if isinstance(error, Exception) and not isinstance(
            error, BadRecord | MemoryError | ImportError
        ):
            raise_if_out_of_memory(error)
            raise BadRecord(f"damaged or unsupported {self._format}") from error


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not getattr(_thread, "is_reading", False)


# A filter rather than a level, so that the program's own use of these libraries still logs.
logging.getLogger("imagecodecs").addFilter(_is_not_ours)
logging.getLogger("tifffile").addFilter(_is_not_ours)
