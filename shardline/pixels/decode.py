"""The bytes of an image file to upright uint8 pixels. docs/images.md states the rules."""

import functools
import math

import numpy as np

from shardline.errors import BadRecord
from shardline.pixels.decoded import Decoded, Pixels, Window
from shardline.pixels.formats import jpeg, others
from shardline.pixels.formats.jpeg import AtLeast
from shardline.pixels.formats.raster import MAX_PIXELS, Raster, Reading
from shardline.pixels.formats.signatures import IMAGE_SUFFIXES, format_of, is_image
from shardline.pixels.orientation import SIDEWAYS, STEPS, upright
from shardline.pixels.samples import PixelRange, onto_white, to_channels, to_uint8

__all__ = [
    "IMAGE_SUFFIXES",
    "LIBRARIES",
    "MAX_PIXELS",
    "decode",
    "decode_planes",
    "is_image",
]

# The distributions whose versions decide the pixels.
LIBRARIES = ("simplejpeg", "imagecodecs", "pillow", "pillow-heif", "tifffile")


def decode(
    data: bytes,
    channels: int,
    pixel_range: PixelRange | None = None,
    at_least: AtLeast | None = None,
    *,
    keeps_grey: bool = False,
) -> Decoded:
    """Decodes a file in whatever format its content shows, or raises `BadRecord`.

    `at_least` maps the upright (height, width) to the smallest that the caller needs. A JPEG is
    then decoded at the smallest scale that gives that much. With `keeps_grey`, a grey image has one
    channel whatever `channels` is.
    """
    # A range may clamp, so it must come before the colours are mixed to grey.
    format, raster = _read(data, channels == 1 and pixel_range is None, at_least)
    wanted = 1 if keeps_grey and raster.channels == 1 else channels
    pixels = upright(_convert(raster, wanted, pixel_range), raster.orientation)
    height, width = raster.full_size or raster.samples.shape[:2]
    if raster.orientation in SIDEWAYS:
        height, width = width, height
    is_plain = (
        raster.is_plain
        and raster.orientation == 1
        and pixel_range in (None, (0, 255))
        and raster.channels == channels
    )
    window = None
    if pixels.shape[:2] != (height, width):
        window = _window(pixels.shape[:2], (height, width), raster.orientation)
    return Decoded(pixels, format, height, width, is_plain, window)


@functools.lru_cache(maxsize=4096)
def _window(scaled: tuple[int, int], full: tuple[int, int], orientation: int) -> Window:
    """JPEG scales by eighths, and leaves the part pixel at the end of each side, until turned."""
    scale = next(
        eighths / 8
        for eighths in range(1, 17)
        if scaled == (math.ceil(full[0] * eighths / 8), math.ceil(full[1] * eighths / 8))
    )
    height, width = full[0] * scale, full[1] * scale
    down, across = STEPS.get(orientation, (1, 1))
    return ((scaled[0] - height) * (down < 0), height), ((scaled[1] - width) * (across < 0), width)


def decode_planes(
    files: list[bytes], channels: int, pixel_range: PixelRange | None = None
) -> Decoded:
    """Stacks one file a channel. Planes are data: a fourth is kept or dropped, never blended."""
    planes: list[Pixels] = []
    for number, data in enumerate(files, 1):
        which = f"file {number} of {len(files)}"
        try:
            format, raster = _read(data)
            planes.append(_as_plane(raster, pixel_range))
        except BadRecord as error:
            raise BadRecord(f"{which}: {error}") from error
        height, width = planes[0].shape[:2]
        if planes[-1].shape != planes[0].shape:
            raise BadRecord(
                f"{which} is {planes[-1].shape[1]}x{planes[-1].shape[0]} pixels, "
                f"but the first is {width}x{height}"
            )
    return Decoded(to_channels(np.dstack(planes), channels), format, height, width)


def _as_plane(raster: Raster, pixel_range: PixelRange | None) -> Pixels:
    if raster.channels == 1:
        return upright(_convert(raster, 1, pixel_range), raster.orientation)
    # A stain is often saved tinted. Luma would leave a blue one a ninth of its levels.
    red, green, blue = np.dsplit(_convert(raster, 3, pixel_range), 3)
    return upright(np.maximum(np.maximum(red, green), blue), raster.orientation)


def _read(
    data: bytes, as_grey: bool = False, at_least: AtLeast | None = None
) -> tuple[str, Raster]:
    data = bytes(data)
    format = format_of(data)
    if format is None:
        raise BadRecord("not an image in a supported format" if data else "the file is empty")
    if format == "JPEG":
        return format, jpeg.read(data, as_grey, at_least)
    with Reading(format):
        return format, _read_other(data, format)


def _read_other(data: bytes, format: str) -> Raster:
    if format == "PNG":
        from shardline.pixels.formats import png

        return png.read(data)
    if format == "TIFF":
        from shardline.pixels.formats import tiff

        return tiff.read(data)
    if format == "WEBP":
        return others.read_webp(data)
    if format == "HEIF":
        return others.read_heif(data)
    if format == "JPEG2000":
        return others.read_jpeg2000(data)
    return others.read_with_pillow(data, format)


def _convert(raster: Raster, channels: int, pixel_range: PixelRange | None) -> Pixels:
    samples = raster.samples if raster.samples.ndim == 3 else raster.samples[..., None]
    own_range = (0, raster.white) if raster.white else None
    pixels = to_uint8(samples, pixel_range or own_range)
    if raster.is_negative:
        pixels = np.dstack([255 - pixels[..., 0], pixels[..., 1:]])
    if raster.alpha is None or pixels.shape[2] == channels:
        return to_channels(pixels, channels)
    colour, alpha = pixels[..., :-1], pixels[..., -1]
    if channels == 4:
        return np.dstack([to_channels(colour, 3), alpha])
    if pixel_range:  # which tells of brightness, not of opacity
        opacity_range = (0, 1) if samples.dtype.kind == "f" else own_range
        alpha = to_uint8(samples[..., -1:], opacity_range)[..., 0]
    if alpha.min() < 255:
        colour = onto_white(colour, alpha, raster.alpha == "premultiplied")
    elif colour.shape[2] == channels == 3:
        return to_channels(pixels, channels)  # the quickest way to drop a channel
    return to_channels(colour, channels)
