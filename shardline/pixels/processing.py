"""From decoded pixels to what a record stores. Builds and `preprocess` share this one path."""

import importlib
import itertools
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from shardline.errors import BadRecord
from shardline.pixels import geometry
from shardline.pixels.decode import LIBRARIES, decode
from shardline.pixels.decoded import Decoded, Pixels, Window
from shardline.pixels.encode import encode
from shardline.pixels.geometry import Resizing
from shardline.pixels.samples import Samples, each_as_bytes, from_samples, to_channels
from shardline.recipe import Recipe, Size

# Raise it with any change that alters stored pixels, so that a refresh does not mix old and new.
REVISION = "1"
_TENSORFLOWS = ("tensorflow", "tensorflow-cpu")
_CACHED_BYTES = 512 << 10  # so many samples, widened, stay in a core's own cache


class Stack(Struct, frozen=True, gc=False):
    """Images of one shape, so that small ones are handled many at a time."""

    pixels: Pixels  # (count, height, width, channels); grey has one channel until it is `fitted`
    format: str
    source: Size  # upright, before any scaled decoding
    file: bytes | None = None  # that decodes to exactly these pixels
    window: Window | None = None  # see `Decoded.window`


class Converted(Struct, frozen=True, gc=False):
    """An image or a row of values, ready for its record. See `ledger.Row` for the rest."""

    payload: bytes
    format: str = ""
    height: int = 0
    width: int = 0
    sums: tuple[int, ...] = ()


def library_versions(recipe: Recipe) -> dict[str, str]:
    from importlib import metadata

    resizers = _TENSORFLOWS if recipe.resizer == "tf" else ("cykooz.resizer",)
    found = {"shardline pixels": REVISION}
    for name in (*LIBRARIES, *(resizers if recipe.size else ())):
        for distribution in itertools.islice(metadata.distributions(name=name), 1):
            found[name.removesuffix("-cpu")] = distribution.version
    return found


def stack_of(decoded: Decoded, file: bytes | None = None) -> Stack:
    source = decoded.height, decoded.width
    plain = file if decoded.is_plain else None
    return Stack(decoded.pixels[None], decoded.format, source, plain, decoded.window)


def decode_file(data: bytes, recipe: Recipe) -> Stack:
    size = recipe.size

    def at_least(height: int, width: int) -> Size:
        # `nearest` must not blend pixels, as a scaled decode would.
        if size is None or recipe.filter == "nearest":
            return height, width
        return geometry.scaled_size((height, width), size, recipe.fit)

    decoded = decode(data, recipe.channels or 3, recipe.pixel_range, at_least, keeps_grey=True)
    return stack_of(decoded, data)


def of_samples(samples: Samples, recipe: Recipe) -> Stack:
    """From bare samples: (count, height, width, channels)."""
    _, height, width, channels = samples.shape
    wanted = 1 if channels == 1 else recipe.channels or 3
    return Stack(from_samples(samples, wanted, recipe.pixel_range), "RAW", (height, width))


def _resizing(stack: Stack, size: Size, fit: str) -> Resizing:
    window = stack.window or ((0, stack.source[0]), (0, stack.source[1]))
    if fit == "crop":
        return geometry.cut(stack.pixels, geometry.central_part(window, stack.source, size), size)
    return Resizing(stack.pixels, window, geometry.scaled_size(stack.source, size, fit))


def _resized(stacks: Sequence[Stack], size: Size, recipe: Recipe) -> list[Pixels]:
    """A resizer is loaded only if one is needed."""
    tasks = [_resizing(stack, size, recipe.fit) for stack in stacks]
    images = [task.pixels for task in tasks]
    if needed := {at: task for at, task in enumerate(tasks) if task.is_needed}:
        resize = importlib.import_module(f"shardline.pixels.resize_{recipe.resizer}").resize
        for at, image in zip(needed, resize(list(needed.values()), recipe.filter), strict=True):
            images[at] = image
    return images


def fitted(stacks: Sequence[Stack], recipe: Recipe) -> list[Pixels]:
    """Each stack's pixels, at the recipe's size and in its channels."""
    size = recipe.size
    images = _resized(stacks, size, recipe) if size else [stack.pixels for stack in stacks]
    images = [to_channels(image, recipe.channels or 3) for image in images]
    if size and recipe.fit == "pad":
        return [
            np.pad(image, [(0, 0), *geometry.margins(image.shape[1:3], size), (0, 0)])
            for image in images
        ]
    return images


def _sums(pixels: Pixels) -> list[tuple[int, ...]]:
    """`Row.sums` of each image of a stack."""
    step = max(1, _CACHED_BYTES // pixels[0].size)
    return [
        sums for at in range(0, len(pixels), step) for sums in _few_sums(pixels[at : at + step])
    ]


def _few_sums(pixels: Pixels) -> list[tuple[int, ...]]:
    count, height, width, channels = pixels.shape
    # Adding long rows, in the narrowest type that holds them, is what NumPy vectorises best.
    rows_first = pixels.reshape(count, height, -1).swapaxes(0, 1)
    rows = rows_first.astype(np.uint16, order="C").reshape(height, -1)
    plain = np.add.reduce(rows, 0, np.min_scalar_type(max(height, 2) * 255))
    squares = np.add.reduce(np.square(rows, out=rows), 0, np.min_scalar_type(height * 255**2))
    by_column = np.array([plain, squares], np.uint64).reshape(2, count, width, channels)
    totals = np.ones(width, np.uint64) @ by_column
    columns = totals.transpose(0, 2, 1).reshape(-1, count).tolist()
    return list(zip([height] * count, [width] * count, *columns, strict=True))


def _file(stack: Stack, pixels: Pixels, recipe: Recipe) -> tuple[bytes, Pixels]:
    """The file to store for one image, and its pixels. One that needs no change is kept."""
    is_same = stack.format.lower() == recipe.encoding and stack.source == pixels.shape[:2]
    if stack.file and is_same and recipe.quality is None:
        return stack.file, pixels
    return encode(pixels, recipe)


def _encoded(stack: Stack, pixels: Pixels, recipe: Recipe) -> Converted | BadRecord:
    try:
        data, stored = _file(stack, pixels, recipe)
    except BadRecord as fault:
        return fault
    height, width = stack.source
    return Converted(data, stack.format, height, width, _sums(stored[None])[0])


def converted(stacks: Sequence[Stack], recipe: Recipe) -> list[Converted | BadRecord]:
    """One result for each image of the stacks, in order."""
    pairs = zip(stacks, fitted(stacks, recipe), strict=True)
    if recipe.encoding != "raw":
        return [_encoded(stack, image, recipe) for stack, images in pairs for image in images]
    results: list[Converted | BadRecord] = []
    for _, run in itertools.groupby(pairs, lambda pair: pair[1].shape[1:]):
        alike, parts = zip(*run, strict=True)
        images = np.concatenate(parts) if len(parts) > 1 else parts[0]
        payloads, sums = iter(each_as_bytes(images)), iter(_sums(images))
        for stack in alike:
            origin = map(itertools.repeat, (stack.format, *stack.source))
            results += map(Converted, itertools.islice(payloads, len(stack.pixels)), *origin, sums)
    return results


def preprocess(data: bytes, recipe: Recipe) -> Pixels:
    """The pixels that a reader would get, had a build stored this image file."""
    stack = decode_file(data, recipe)
    pixels = fitted([stack], recipe)[0][0]
    return np.array(pixels if recipe.encoding == "raw" else _file(stack, pixels, recipe)[1])
