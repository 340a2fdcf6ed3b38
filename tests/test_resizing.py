import io
import itertools
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from shardline.errors import InputError
from shardline.pixels import processing
from shardline.pixels.processing import preprocess
from shardline.recipe import FILTERS, RESIZERS, Recipe
from tests.helpers import make_folder, picture

SMOOTHING = [None, *(name for name in FILTERS if name != "nearest")]
both_resizers = pytest.mark.parametrize("resizer", RESIZERS)


def file_of(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(
        file, format, **options
    )
    return file.getvalue()


def resized(pixels, size, **options):
    return preprocess(file_of(pixels), Recipe.parse(size, channels=pixels.shape[2], **options))


def psnr(ours, theirs):
    return 10 * np.log10(255**2 / max(np.mean((ours - np.round(theirs)) ** 2), 1e-9))


def scene(seed, height, width):
    """Hard edges, which show any shift."""
    coarse = np.random.default_rng(seed).integers(0, 256, (17, 19, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.NEAREST))


@both_resizers
@pytest.mark.parametrize("filter", SMOOTHING)
def test_a_fine_checkerboard_shrinks_to_even_grey(resizer, filter):
    board = (np.indices((999, 999)).sum(0) % 2 * 255).astype(np.uint8)[..., None]
    small = resized(board, 32, resizer=resizer, filter=filter)
    assert small.min() >= 126 and small.max() <= 129


@both_resizers
@pytest.mark.parametrize("filter", ["bicubic", "lanczos"])
def test_ringing_is_clamped_and_never_wraps(resizer, filter):
    edge = np.zeros((40, 40, 3), np.uint8)
    edge[:, 20:] = 255
    large = resized(edge, 97, resizer=resizer, filter=filter)
    assert large[:, :46].max() < 30 and large[:, 51:].min() > 225


@settings(max_examples=150)
@given(
    value=st.sampled_from([0, 1, 128, 255]),
    source=st.tuples(st.integers(1, 300), st.integers(1, 300)),
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    orientation=st.integers(1, 8),
    filter=st.sampled_from([None, *FILTERS]),
    resizer=st.sampled_from(RESIZERS),
    fit=st.sampled_from(["stretch", "crop"]),
)
def test_a_flat_image_keeps_its_value(value, source, size, orientation, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = file_of(np.full((*source, 3), value, np.uint8), "JPEG", quality=100, exif=exif)
    result = preprocess(data, Recipe.parse(size, **options))
    assert result.shape == (*size, 3)
    assert np.unique(result).tolist() == [value]


@pytest.mark.parametrize("size", [(21, 17), (90, 120)])
@pytest.mark.parametrize("filter", FILTERS)
def test_each_filter_is_tensorflows_own(filter, size):
    pixels = scene(0, 50, 70)
    method = {"lanczos": "lanczos3"}.get(filter, filter)
    theirs = np.clip(tf.image.resize(pixels, size, method, antialias=True), 0, 255)
    assert np.abs(resized(pixels, size, filter=filter) - theirs.astype(float)).max() <= 0.51


@pytest.mark.parametrize("filter", FILTERS)
def test_the_resizers_agree(filter):
    pixels = picture(1, 90, 130)
    ours, simd = (resized(pixels, (40, 30), filter=filter, resizer=name) for name in RESIZERS)
    assert psnr(ours.astype(float), simd) > 35


@both_resizers
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_scaled_decode_does_not_shift_the_image(resizer, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = file_of(scene(orientation, 1041, 1201), "JPEG", quality=95, exif=exif)
    full = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    theirs = tf.image.resize(full, [100, 100], antialias=True).numpy()
    assert psnr(preprocess(data, Recipe.parse(100, resizer=resizer)), theirs) > 32


def test_nearest_invents_no_values():
    mask = scene(2, 400, 400)[..., :1] // 64 * 3
    for resizer in RESIZERS:
        assert set(np.unique(resized(mask, 37, filter="nearest", resizer=resizer))) <= {0, 3, 6, 9}


@both_resizers
def test_each_fit(resizer):
    wide = np.zeros((40, 80, 3), np.uint8)
    wide[:, :20], wide[:, 20:60], wide[:, 60:] = (255, 0, 0), (0, 255, 0), (0, 0, 255)
    stretched = resized(wide, 20, resizer=resizer)
    assert stretched[0, [0, 10, 19]].tolist() == [[255, 0, 0], [0, 255, 0], [0, 0, 255]]
    assert (resized(wide, 20, fit="crop", resizer=resizer) == (0, 255, 0)).all()
    inside = resized(wide, 20, fit="inside", encoding="png", resizer=resizer)
    assert inside.shape == (10, 20, 3)
    padded = resized(wide, 20, fit="pad", resizer=resizer)
    assert (padded[5:15] == inside).all() and not padded[:5].any() and not padded[15:].any()


def test_a_crop_that_needs_no_scaling_keeps_the_very_pixels():
    pixels = scene(3, 30, 45)
    assert (resized(pixels, 30, fit="crop") == pixels[:, 7:37]).all()


@both_resizers
def test_a_fourth_channel_is_data(resizer):
    pixels = picture(4, 60, 60, 4)
    pixels[..., 3] = 0
    result = resized(pixels, 20, resizer=resizer)
    assert (result[..., :3] == resized(pixels[..., :3], 20, resizer=resizer)).all()


@both_resizers
@pytest.mark.parametrize("channels", [3, 4])
def test_grey_gives_the_same_pixels_as_its_colour_copy(resizer, channels):
    """Though it is resized as one channel."""
    random = np.random.default_rng(channels)
    for filter, fit in itertools.product([None, *FILTERS], ["stretch", "crop", "pad"]):
        grey = random.integers(0, 256, (*random.integers(5, 200, 2), 1), np.uint8)
        size = tuple(random.integers(8, 90, 2).tolist())
        recipe = Recipe.parse(size, fit=fit, filter=filter, resizer=resizer, channels=channels)
        files = [file_of(grey), file_of(grey.repeat(3, axis=2))]
        stacks = [processing.decode_file(data, recipe) for data in files]
        stacks.append(processing.of_samples(grey[None], recipe))
        assert [stack.pixels.shape[3] for stack in stacks] == [1, channels, 1]
        assert len({made.payload for made in processing.converted(stacks, recipe)}) == 1


@both_resizers
def test_an_image_does_not_depend_on_its_neighbours_in_a_chunk(resizer):
    recipe = Recipe.parse(24, resizer=resizer, channels=3)
    shapes = itertools.product([9, 24, 101, 203], [24, 55, 197])
    files = [file_of(scene(5, *shape), "JPEG") for shape in shapes]
    together = processing.converted([processing.decode_file(f, recipe) for f in files], recipe)
    assert [made.payload for made in together] == [preprocess(f, recipe).tobytes() for f in files]


@pytest.mark.parametrize("encoding", ["jpeg", "png"])
def test_a_file_is_stored_as_it_is_only_if_it_needs_no_change(encoding):
    def stored(data, **options):
        recipe = Recipe.parse(encoding=encoding, **{"channels": 3, **options})
        return processing.converted([processing.decode_file(data, recipe)], recipe)[0].payload

    data = file_of(picture(6), encoding.upper())
    assert stored(data) == stored(data, size=(24, 32)) == data
    assert Image.open(io.BytesIO(stored(data, size=16))).size == (16, 16)
    assert Image.open(io.BytesIO(stored(data, channels=1))).mode == "L"
    assert Image.open(io.BytesIO(stored(file_of(picture(6), "BMP")))).format == encoding.upper()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": "0"}, "--size"),
        ({"size": "3x4x5"}, "--size"),
        ({"size": 8, "fit": "inside"}, "--encoding"),
        ({"fit": "crop"}, "Add --size"),
        ({"channels": 4, "encoding": "jpeg"}, "four channels"),
        ({"quality": 80}, "--encoding jpeg"),
        ({"quality": 0, "encoding": "jpeg"}, "1 to 100"),
        ({"pixel_range": "5:5"}, "LO:HI"),
        ({"filter": "cubic"}, "bicubic"),
    ],
)
def test_a_wrong_recipe_says_what_is_expected(options, words):
    with pytest.raises(InputError, match=words):
        Recipe.parse(**options)


def test_a_program_that_has_resized_ends_without_a_traceback(tmp_path):
    make_folder(tmp_path / "photos")
    program = "import shardline; data = shardline.build('photos', 'out', size=8, progress=False)"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "Traceback" not in done.stderr
