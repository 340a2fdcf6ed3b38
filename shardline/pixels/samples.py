"""Samples of any type and channel count to uint8, in the channels asked for."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import numpy.typing as npt

from shardline.errors import BadRecord
from shardline.pixels.decoded import Pixels

Samples = npt.NDArray[Any]  # channels last, of any type
PixelRange = tuple[float, float]

_LUMA = np.array([19595, 38470, 7471], np.uint32)  # ITU-R 601, as in JPEG, times 2**16
_BLOCK_PIXELS = 1 << 17


def from_samples(samples: Samples, channels: int, pixel_range: PixelRange | None = None) -> Pixels:
    """Converts bare samples (h, w, c), or a batch (n, h, w, c). No channel is taken for alpha."""
    return to_channels(to_uint8(samples, pixel_range), channels)


def to_uint8(samples: Samples, pixel_range: PixelRange | None) -> Pixels:
    """Maps the range, by default the type's, onto 0..255: rounded, clamped, NaN as 0."""
    dtype = samples.dtype
    if dtype.kind not in "buif":
        raise BadRecord(f"its samples are {dtype.name}, not real numbers")
    low, high = pixel_range or _range_of(dtype)
    if dtype == np.uint8 and (low, high) == (0, 255):
        return samples
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return _in_blocks(_table(low, high).take, samples, samples.shape[-1])
    return _in_blocks(partial(_stretch, low=low, high=high), samples, samples.shape[-1])


def to_channels(pixels: Pixels, channels: int) -> Pixels:
    """Grey fills each colour, colour becomes luma, and a fourth channel is dropped or is 255."""
    have = pixels.shape[-1]
    if have == channels:
        return pixels
    if not {have, channels} <= {1, 3, 4}:
        raise BadRecord(
            f"it has {have} channels and no rule makes {channels} of them; "
            "save the ones you need, or one file each for --path-template"
        )
    if channels == 1:
        return _in_blocks(_luma, pixels, 1)
    out = np.empty((*pixels.shape[:-1], channels), np.uint8)
    # Channel by channel: numpy is several times slower when its inner loop is 3 long.
    for channel in range(3):
        out[..., channel] = pixels[..., channel % have]
    out[..., 3:] = 255
    return out


def onto_white(colour: Pixels, alpha: Pixels, premultiplied: bool = False) -> Pixels:
    """Blends colour (h, w, c) onto white by alpha (h, w)."""
    out = np.empty(colour.shape, np.uint8)
    step = max(1, _BLOCK_PIXELS // colour.shape[1])
    for top in range(0, len(colour), step):
        rows = slice(top, top + step)
        cover = alpha[rows].astype(np.uint16)
        for channel in range(colour.shape[2]):
            plane = colour[rows, :, channel]
            if premultiplied:
                out[rows, :, channel] = np.minimum(255 - cover + plane, 255)
            else:
                out[rows, :, channel] = 255 - (cover * (255 - plane) + 127) // 255
    return out


def each_as_bytes(stack: Samples) -> list[bytes]:
    """`tobytes` of each item along the first axis, in one call."""
    return stack.ravel().view(f"V{stack[0].nbytes}").tolist()


def _range_of(dtype: np.dtype[Any]) -> PixelRange:
    if dtype.kind == "b":
        return 0, 1
    # No real image spans 32 bits: scaled by the type's range it would come out flat.
    if dtype.kind == "f" or dtype.itemsize > 2:
        raise BadRecord(f"{dtype.name} pixels have no usual range; give --pixel-range LO:HI")
    count = 1 << 8 * dtype.itemsize
    return (0, count - 1) if dtype.kind == "u" else (-count // 2, count // 2 - 1)


@lru_cache(maxsize=16)
def _table(low: float, high: float) -> Pixels:
    return _stretch(np.arange(1 << 16), low, high)


def _stretch(samples: Samples, low: float, high: float) -> Pixels:
    with np.errstate(all="ignore"):
        scaled = (samples.astype(np.float64) - low) * 255 / (high - low) + 0.5
        return np.nan_to_num(scaled, copy=False).clip(0, 255).astype(np.uint8)


def _luma(pixels: Pixels) -> Samples:
    red, green, blue = (pixels[:, channel] * _LUMA[channel] for channel in range(3))
    return ((red + green + blue + (1 << 15)) >> 16)[:, None]


def _in_blocks(convert: Callable[[Samples], Samples], samples: Samples, channels: int) -> Pixels:
    """Converts (pixels, channels) a block at a time, so that wide temporaries stay small."""
    flat = samples.reshape(-1, samples.shape[-1])
    out = np.empty((len(flat), channels), np.uint8)
    for start in range(0, len(flat), _BLOCK_PIXELS):
        out[start : start + _BLOCK_PIXELS] = convert(flat[start : start + _BLOCK_PIXELS])
    return out.reshape(*samples.shape[:-1], channels)
