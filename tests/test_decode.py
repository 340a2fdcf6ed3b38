import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from shardline.errors import BadRecord
from shardline.pixels.decode import decode, decode_planes, is_image
from shardline.pixels.samples import from_samples
from tests.decode_inputs import as_png, as_tiff, by_opencv, distance, picture, saved

RGBA = picture(channels=4)
RGB, GREY = RGBA[..., :3].copy(), RGBA[..., :1].copy()
DEEP = np.random.default_rng(1).integers(0, 65536, (9, 7, 3), np.uint16)


def two_frames(format):
    return saved(RGB, format, save_all=True, append_images=[Image.fromarray(255 - RGB)])


FILES = {
    "jpeg": saved(RGB, "JPEG"),
    "progressive jpeg": saved(RGB, "JPEG", progressive=True, orientation=6),
    "mpo": two_frames("MPO"),
    "png": saved(RGB, "PNG"),
    "palette png": saved(RGB, "PNG", "P"),
    "1-bit png": saved(RGB, "PNG", "1"),
    "interlaced png": as_png(RGB, greyscale=False, interlace=True),
    "gif": saved(RGB, "GIF"),
    "bmp": saved(RGB, "BMP"),
    "ppm": saved(RGB, "PPM"),
    "pbm": saved(RGB, "PPM", "1"),
    "webp": saved(RGB, "WEBP"),
    "avif": saved(RGB, "AVIF", speed=10),
    "heif": saved(RGB, "HEIF", quality=95),
    "jpeg 2000": saved(RGB, "JPEG2000"),
    "tiff": as_tiff(RGB),
    "tiled tiff": as_tiff(RGB, tile=(16, 16), compression="zlib", bigtiff=True),
    "lzw tiff": saved(RGB, "TIFF", compression="tiff_lzw"),
    "jpeg tiff": saved(RGB, "TIFF", "YCbCr", compression="jpeg"),
    "ycbcr tiff": saved(RGB, "TIFF", "YCbCr"),
    "palette tiff": saved(RGB, "TIFF", "P"),
    "cmyk tiff": saved(RGB, "TIFF", "CMYK"),
    "fax tiff": saved(RGB, "TIFF", "1", compression="group4"),
    "negative tiff": as_tiff(GREY[..., 0], photometric="miniswhite"),
}


def on_white(rgba):
    alpha = rgba[..., -1:] / 255
    return rgba[..., :-1] * alpha + 255 * (1 - alpha)


def png_chunk(kind, content):
    checksum = zlib.crc32(kind + content)
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)


def png_claiming(height, width):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return FILES["png"][:8] + header + FILES["png"][33:]


@pytest.mark.parametrize("name", FILES)
def test_each_format_agrees_with_another_decoder(name, capfd, caplog):
    data = FILES[name]
    decoded = decode(data, 3)
    assert capfd.readouterr().err == "" and not caplog.records
    if name == "heif":  # OpenCV has no decoder for it
        assert distance(decoded.pixels, RGB) < 16
    else:
        assert distance(decoded.pixels, by_opencv(data)) <= (2 if "ycbcr" in name else 1)
    assert is_image(data[:32])
    assert decoded.is_plain == (name in ("jpeg", "mpo", "png", "interlaced png"))
    assert distance(decode(data, 1).pixels[..., 0], decoded.pixels @ [0.299, 0.587, 0.114]) < 3
    assert distance(decode(data, 4).pixels, np.insert(decoded.pixels, 3, 255, axis=2)) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_images_come_upright(format, orientation):
    data = saved(RGB, format, orientation=orientation)
    decoded = decode(data, 3)
    expected = by_opencv(saved(RGB, "JPEG", orientation=orientation, quality=100))
    assert distance(decoded.pixels, expected) < 30
    assert (decoded.height, decoded.width) == expected.shape[:2]
    assert decoded.pixels.flags.c_contiguous
    assert orientation == 1 or not decoded.is_plain


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF", "AVIF"])
def test_the_first_frame_is_taken(format):
    assert distance(decode(two_frames(format), 3).pixels, RGB) < 40


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "JPEG2000"])
def test_alpha_is_blended_onto_white_unless_it_is_asked_for(format):
    rgba = RGBA.copy()
    rgba[:8, :, 3] = 0
    data = saved(rgba, format, lossless=True, exact=True)
    assert distance(decode(data, 3).pixels, on_white(rgba)) <= 0.5
    assert distance(decode(data, 4).pixels, rgba) == 0
    assert (decode(data, 1).pixels[:8] == 255).all()


def test_grey_with_alpha():
    data = saved(RGBA[..., 2:], "PNG")
    assert distance(decode(data, 3).pixels, on_white(RGBA[..., [2, 2, 2, 3]])) <= 0.5
    assert distance(decode(data, 4).pixels, RGBA[..., [2, 2, 2, 3]]) == 0


@pytest.mark.parametrize(
    "data",
    [
        as_png(np.array([[0, 1]]), greyscale=True, transparent=0),
        as_png(np.array([[0, 257]]), greyscale=True, bitdepth=16, transparent=0),
        as_png(np.array([[0, 1]]), palette=[(0, 0, 0, 0), (1, 1, 1, 255)]),
        saved(np.array([[[0], [1]]], np.uint8), "GIF", transparency=0),
    ],
)
def test_a_transparent_colour_is_white(data):
    decoded = decode(data, 1)
    assert decoded.pixels.ravel().tolist() == [255, 1]
    assert not decoded.is_plain


def test_invalid_transparency_is_ignored():
    data = FILES["png"][:33] + png_chunk(b"tRNS", b"\0") + FILES["png"][33:]
    assert distance(decode(data, 3).pixels, RGB) == 0


def test_premultiplied_alpha():
    data = as_tiff(np.full((2, 2, 4), (100, 0, 50, 100), np.uint8), extrasamples=["assocalpha"])
    assert decode(data, 3).pixels[0, 0].tolist() == [255, 155, 205]


def test_a_pixel_range_leaves_opacity_alone():
    data = saved(np.full((1, 1, 4), (0, 50, 100, 204), np.uint8), "PNG")
    assert decode(data, 3, (0, 100)).pixels.ravel().tolist() == [51, 153, 255]


@pytest.mark.parametrize(
    "data",
    [
        as_png(DEEP, greyscale=False, bitdepth=16),
        as_tiff(DEEP, byteorder=">"),
        as_tiff(np.moveaxis(DEEP, 2, 0), photometric="rgb", planarconfig="separate"),
        b"P6\n7 9\n65535\n" + DEEP.astype(">u2").tobytes(),
        imagecodecs.jpeg2k_encode(DEEP, reversible=True),
    ],
    ids=["png", "tiff", "planar tiff", "ppm", "jpeg 2000"],
)
def test_sixteen_bits_are_scaled_and_rounded(data):
    assert distance(decode(data, 3).pixels, DEEP / 257) <= 0.5
    stretched = ((DEEP - 1000.0) * 255 / 3095).clip(0, 255)
    assert distance(decode(data, 3, (1000, 4095)).pixels, stretched) <= 0.5


def test_a_declared_depth_sets_the_range(tmp_path):
    pgm = b"P5\n2 1\n4095\n" + struct.pack(">2H", 2048, 4095)
    assert decode(pgm, 1).pixels.ravel().tolist() == [128, 255]
    deep = (RGB.astype("<u2") * 257).tobytes()
    pillow_heif.from_bytes("RGB;16", (64, 48), deep).save(tmp_path / "ten.heic", quality=95)
    assert distance(decode((tmp_path / "ten.heic").read_bytes(), 3).pixels, RGB) < 16


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32", "uint32"])
def test_floats_and_wide_integers_need_a_range(dtype):
    data = as_tiff(np.array([[0, 2, 10, 99]], dtype))
    with pytest.raises(BadRecord, match=f"{dtype}.*--pixel-range"):
        decode(data, 1)
    assert decode(data, 1, (0, 10)).pixels.ravel().tolist() == [0, 51, 255, 255]


def test_a_fourth_band_is_not_alpha():
    data = as_tiff(RGBA, photometric="rgb", extrasamples=["unspecified"])
    assert distance(decode(data, 3).pixels, RGB) == 0
    assert distance(decode(data, 4).pixels, RGBA) == 0


def test_infrared_tagged_as_alpha_does_not_whiten_the_image():
    deep = as_tiff(RGBA.astype(np.uint16) * 16, extrasamples=["unassalpha"])
    assert distance(decode(deep, 3, (0, 4080)).pixels, RGB) == 0
    geo_keys = (34735, "H", 4, (1, 1, 0, 0))
    assert distance(decode(as_tiff(RGBA, extratags=[geo_keys]), 3).pixels, RGB) == 0


def test_a_true_mask_is_blended_at_any_depth():
    rgba = RGBA.copy()
    rgba[:20, :, 3], rgba[30:, :, 3] = 0, 255
    assert distance(decode(as_tiff(rgba.astype(np.uint16) * 257), 3).pixels, on_white(rgba)) <= 0.5


@pytest.mark.parametrize("layout", [{}, {"planarconfig": "contig"}])
def test_many_bands_are_kept_whole_or_refused(layout):
    bands = np.dstack([RGBA, RGBA, RGBA, GREY])
    data = as_tiff(bands, photometric="minisblack", **layout)
    assert distance(decode(data, 13).pixels, bands) == 0
    with pytest.raises(BadRecord, match="13 channels"):
        decode(data, 3)


@pytest.mark.parametrize(("kind", "axes"), [("imagej", "ZCYX"), ("ome", "ZCYX"), ("ome", "CZYX")])
def test_a_microscope_stack_gives_the_channels_of_its_first_slice(kind, axes):
    planes = np.moveaxis(RGBA, 2, 0)
    stack = np.stack([planes, 255 - planes], axis=axes.index("Z"))
    data = as_tiff(stack, photometric="minisblack", metadata={"axes": axes}, **{kind: True})
    assert distance(decode(data, 4).pixels, RGBA) == 0
    with pytest.raises(BadRecord):
        decode(data[: len(data) // 4], 4)


def test_an_absurd_size_in_a_heif_is_a_reject_and_not_a_lack_of_memory():
    data = FILES["heif"]
    width = data.index(b"ispe") + 8
    with pytest.raises(BadRecord):
        decode(data[:width] + b"\x01" + data[width + 1 :], 3)


def test_a_preview_is_never_taken_for_the_image():
    with pytest.raises(BadRecord, match="preview"):
        decode(as_tiff(RGB, subfiletype=1), 3)


def test_bare_samples():
    batch = np.stack([RGBA, RGBA[::-1]])
    assert from_samples(batch, 4, None) is batch
    assert distance(from_samples(batch, 3, None), batch[..., :3]) == 0
    assert distance(from_samples(GREY, 3, None), GREY.repeat(3, axis=2)) == 0
    luma = np.asarray(Image.fromarray(RGB).convert("L"))
    assert distance(from_samples(batch, 1, None)[0, ..., 0], luma) == 0


@pytest.mark.parametrize(
    ("values", "dtype", "pixel_range", "expected"),
    [
        ([False, True], bool, None, [0, 255]),
        ([-32768, 0, 32767], "i2", None, [0, 128, 255]),
        ([0, 1, 2], "u1", (0, 1), [0, 255, 255]),
        ([np.nan, -np.inf, 0, np.inf, 1e308], "f8", (-1, 1), [0, 0, 128, 255, 255]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_ranges(values, dtype, pixel_range, expected):
    samples = np.array(values, dtype).reshape(1, -1, 1)
    assert from_samples(samples, 1, pixel_range).ravel().tolist() == expected


def test_conversions_hold_across_blocks():
    large = picture(400, 500, 4)
    assert distance(from_samples(large.astype(np.uint16) * 257, 4, None), large) == 0
    assert distance(decode(as_tiff(large), 3).pixels, on_white(large)) <= 0.5


def test_a_tinted_plane_keeps_its_levels():
    files = [saved(GREY * np.uint8(tint), "PNG") for tint in [(1, 0, 0), (1, 1, 0), (0, 0, 1)]]
    assert distance(decode_planes(files, 3, None).pixels, GREY.repeat(3, axis=2)) == 0


def test_planes_are_stacked_and_never_blended():
    files = [saved(RGBA[..., [channel]], "PNG") for channel in range(4)]
    assert distance(decode_planes(files, 4, None).pixels, RGBA) == 0
    assert distance(decode_planes(files, 3, None).pixels, RGB) == 0
    assert distance(decode_planes(files[:2], 2, None).pixels, RGB[..., :2]) == 0
    with pytest.raises(BadRecord, match="file 2 of 2 is 64x9 pixels, but the first is 64x48"):
        decode_planes([files[0], saved(GREY[:9], "PNG")], 2, None)
    with pytest.raises(BadRecord, match="file 2 of 2: the file is empty"):
        decode_planes([files[0], b""], 2, None)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"BMW/001.jpg 3\nBMW/002.jpg 3\n",
        b"P1 3\nP2 4\n",
        b"P1,P2,P3\n1,2,3\n",
        b"GIF89a_files/a.gif 1\n",
        b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom",
        b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n",
        bytes(32),
        b"\xff" * 32,
    ],
)
def test_other_files_are_not_images(data):
    assert not is_image(data[:32])
    with pytest.raises(BadRecord, match=r"empty|not an image"):
        decode(data, 3)


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_a_reject_whatever_pillow_was_told(name, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    for share in (0.1, 0.3, 0.4):
        with pytest.raises(BadRecord):
            decode(FILES[name][: int(len(FILES[name]) * share)], 3)


def test_a_png_cut_between_chunks_is_a_reject():
    data = as_png(picture(200, 200), greyscale=False, chunk_limit=1000)
    with pytest.raises(BadRecord):
        decode(data[: data.rindex(b"IDAT") - 4], 3)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(edits=st.lists(st.tuples(st.integers(0, 9999), st.binary(min_size=1, max_size=3))))
def test_a_mutated_file_gives_pixels_or_a_reject(name, edits, capfd, caplog):
    data = bytearray(FILES[name])
    for place, new in edits:
        start = place % (len(data) if place % 2 else 301)  # half of them in the header
        data[start : start + len(new)] = new
    try:
        decoded = decode(bytes(data), 3)
    except BadRecord as error:
        assert len(str(error)) < 150 and " at 0x" not in str(error)
    else:
        assert decoded.pixels.shape == (decoded.height, decoded.width, 3)
        assert decoded.pixels.dtype == np.uint8
    assert capfd.readouterr().err == "" and not caplog.records


def test_threads_give_the_same_pixels():
    def pixels(data):
        return decode(data, 3).pixels.tobytes()

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(pixels, list(FILES.values()) * 4))
    assert together == [pixels(data) for data in FILES.values()] * 4


def with_size(data, old, new):
    assert old in data
    return data.replace(old, new)


CAPPED = """
import pathlib, resource, sys
from shardline.errors import BadRecord
from shardline.pixels.decode import decode
assert not {"PIL", "pillow_heif", "tifffile", "imagecodecs"} & set(sys.modules)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 400_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        print(decode(pathlib.Path(path).read_bytes(), 3).pixels.shape)
    except BadRecord as error:
        print(error)
    except MemoryError:
        print("MemoryError")
"""


def decode_in_little_memory(files, folder):
    paths = [folder / str(number) for number in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    result = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_the_pixel_limit_is_checked_before_allocating(tmp_path):
    def resized(name, layout):
        return with_size(FILES[name], struct.pack(layout, 64, 48), struct.pack(layout, side, side))

    def tiff_tags(width, height):
        return struct.pack("<HHIIHHII", 256, 4, 1, width, 257, 4, 1, height)

    side = 20_000
    files = [
        with_size(FILES["jpeg"], struct.pack(">HH", 48, 64), struct.pack(">HH", side, side)),
        png_claiming(side, side),
        resized("gif", "<HH"),
        resized("bmp", "<II"),
        resized("jpeg 2000", ">II"),
        with_size(saved(picture(64, 64), "HEIF"), b"\0\0\0@" * 2, struct.pack(">II", side, side)),
        with_size(FILES["tiff"], tiff_tags(64, 48), tiff_tags(side, side)),
        b"P6\n20000 20000\n255\n",
        b"RIFF\0\0\0\0WEBPVP8X\x0a\0\0\0" + bytes(4) + (side - 1).to_bytes(3, "little") * 2,
    ]
    reasons = decode_in_little_memory(files, tmp_path)
    assert reasons == ["20000x20000 pixels is over the limit of 300,000,000"] * len(files)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_memory_is_freed_after_a_reject_and_its_lack_is_no_reject(tmp_path):
    files = [png_claiming(6000, 6000)] * 8 + [png_claiming(16_000, 16_000)]
    reasons = decode_in_little_memory(files, tmp_path)
    assert reasons == ["damaged or unsupported PNG"] * 8 + ["MemoryError"]
