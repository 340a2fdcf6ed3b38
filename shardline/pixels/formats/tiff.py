"""TIFF through tifffile, which keeps every band and bit of scientific images."""

import io
import math
import struct
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from shardline.errors import BadRecord
from shardline.pixels.formats.raster import Alpha, Raster, check_size, cut_short
from shardline.pixels.samples import Samples, onto_white, to_uint8

_ALPHAS: dict[int, Alpha] = {
    EXTRASAMPLE.ASSOCALPHA: "premultiplied",
    EXTRASAMPLE.UNASSALPHA: "straight",
}
_DIRECT = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
_DESCRIPTION = 270
_MAX_SLICED_BANDS = 32
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


def read(data: bytes) -> Raster:
    # _multifile: an OME-TIFF may name other files, which are not ours to open.
    with tifffile.TiffFile(io.BytesIO(data), _multifile=False) as file:
        first = file.pages.first
        if first.is_dng or first.is_reduced or data[8:10] == b"CR":
            raise BadRecord(
                "a camera raw file, or a TIFF that opens with a preview; export it, "
                "or leave such files out with a source like 'DIR/**/*.JPG'"
            )
        if _lost_its_description(file, data):
            raise cut_short("TIFF")
        if _is_sliced_array(file):
            check_size(*file.series[0].shape)
            return Raster(np.stack([_samples(page, len(data))[..., 0] for page in file.series[0]]))
        pages = _channel_pages(file)
        bands = len(pages) * first.samplesperpixel * first.imagedepth
        check_size(first.imagelength, first.imagewidth, bands)
        if first.is_tiled:
            check_size(first.tilelength, first.tilewidth, bands * first.tiledepth)
        planes = [_samples(page, len(data)) for page in pages]
        return _interpret(planes[0] if len(planes) == 1 else np.dstack(planes), first)


def _lost_its_description(file: tifffile.TiffFile, data: bytes) -> bool:
    """OME-TIFF describes its channels at the very end. Cut off, it would read as one grey page."""
    layout, first = file.tiff, file.pages.first
    (count,) = struct.unpack_from(layout.tagnoformat, data, first.offset)
    start = first.offset + layout.tagnosize
    entries = range(start, start + count * layout.tagsize, layout.tagsize)
    listed = {struct.unpack_from(layout.byteorder + "H", data, at)[0] for at in entries}
    return _DESCRIPTION in listed and _DESCRIPTION not in first.tags


def _is_sliced_array(file: tifffile.TiffFile) -> bool:
    """tifffile saves an array (height, width, bands) as a page for each row, unless told not to."""
    if not file.is_shaped or file.series[0].axes != "QYX":
        return False
    height, width, bands = file.series[0].shape
    return bands <= _MAX_SLICED_BANDS and bands < min(height, width)


def _channel_pages(file: tifffile.TiffFile) -> list[Any]:
    """The first page, or those of its channels where a microscope stored one a page."""
    first = file.pages.first
    if first.samplesperpixel == 1 and (file.is_imagej or file.is_ome or file.is_shaped):
        series = file.series[0]
        if 0 <= (axis := series.axes.find("C")) < series.axes.find("Y"):
            step = math.prod(series.shape[axis + 1 : series.axes.find("Y")])
            return [series[channel * step] for channel in range(series.shape[axis])]
        if (file.imagej_metadata or {}).get("channels", 1) > 1:  # tifffile found pages missing
            raise cut_short("TIFF")
    return [first]


def _samples(page: Any, file_size: int) -> Samples:
    ends = [sum(extent) for extent in zip(page.dataoffsets, page.databytecounts, strict=True)]
    # tifffile would fill what is missing with zeros.
    if len(ends) < math.prod(page.keyframe.chunked) or max(ends) > file_size:
        raise cut_short("TIFF")
    planar, _, height, width, interleaved = shape = page.keyframe.shaped
    samples = page.asarray(maxworkers=1).reshape(shape)[:, 0]
    return np.moveaxis(samples, 0, 2).reshape(height, width, planar * interleaved)


def _interpret(samples: Samples, page: tifffile.TiffPage) -> Raster:
    bits, model = page.bitspersample, page.photometric
    white = None
    if samples.dtype == bool:
        samples, white = samples * np.uint8(255), 255
    elif samples.dtype.kind == "u" and isinstance(bits, int) and bits < 32:
        white = (1 << bits) - 1
    colours = page.samplesperpixel - len(page.extrasamples)
    alpha = _alpha(samples[..., -1], page, white or 1)

    if model == PHOTOMETRIC.PALETTE and samples.shape[2] == 1:
        samples, white = _palette(page)[samples[..., 0]], None
    elif model == PHOTOMETRIC.PALETTE and alpha:
        samples = np.dstack([_palette(page)[samples[..., 0]], to_uint8(samples[..., 1:], None)])
        white = None
    elif model == PHOTOMETRIC.SEPARATED and colours == 4:
        inks = to_uint8(samples, None)
        # Light left by an ink and by black together: (1 - ink)(1 - black).
        rgb = 255 - onto_white(inks[..., :3], 255 - inks[..., 3])
        samples, white = np.dstack([rgb, inks[..., 4:]]), None
    elif model == PHOTOMETRIC.YCBCR and page.compression not in _JPEG:
        samples, white = _from_ycbcr(to_uint8(samples, None)), None
    elif model not in _DIRECT:
        name = getattr(model, "name", model)
        raise BadRecord(f"TIFF colour model {name} is not supported; save it as RGB or grey")
    return Raster(
        samples,
        alpha,
        white,
        orientation=int(page.tags.valueof("Orientation", 1)),
        # Not `model`, which also reads so when the tag is missing.
        is_negative=page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE,
    )


def _alpha(last: Samples, page: Any, opaque: int) -> Alpha | None:
    """Writers tag a fourth band as alpha by default, even infrared: blended, it would whiten all.

    So the tag is believed only in ordinary pictures. Elsewhere the band must look like a mask.
    """
    alpha = _ALPHAS.get(page.extrasamples[0]) if len(page.extrasamples) == 1 else None
    if alpha and page.bitspersample <= 8 and not page.is_geotiff:
        return alpha
    if not page.extrasamples and (page.photometric, page.samplesperpixel) == (PHOTOMETRIC.RGB, 4):
        alpha = "straight"  # as OpenCV writes it
    if alpha is None:
        return None
    covered, clear = np.count_nonzero(last == opaque), np.count_nonzero(last == 0)
    return alpha if covered and 2 * (covered + clear) >= last.size else None


def _palette(page: Any) -> Samples:
    colours = page.colormap.T
    # The format asks for 16 bits, but some programs write 8.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _from_ycbcr(samples: Samples) -> Samples:
    from PIL import Image

    height, width, _ = samples.shape
    return np.array(Image.frombytes("YCbCr", (width, height), samples.tobytes()).convert("RGB"))
