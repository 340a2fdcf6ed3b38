"""The default resizer: TensorFlow ops, with one call for many images."""

import atexit
import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardline import imports
from shardline.pixels.decoded import Pixels
from shardline.pixels.geometry import Resizing

_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic", "lanczos": "lanczos3"}
_ALIGNMENT = 64
_MOST_EXTRA = 8
_NEAR_ENOUGH = 0.07
_building = threading.Lock()


def _cast(tf: Any, floats: Any) -> Any:
    """In two steps, which are vectorised where the direct one is not."""
    return tf.cast(tf.cast(floats, tf.int32), tf.uint8)


def _resized(tf: Any, images: Any, size: Any, window: Any, filter: str) -> Any:
    if filter == "nearest":
        return tf.image.resize(images, size, "nearest")
    if filter == "area":
        # A mean cannot leave the range, so it needs no clamp.
        return _cast(tf, tf.raw_ops.ResizeArea(images=images, size=size) + 0.5)
    # The op behind tf.image.resize(antialias=True), which can also take a window.
    scale = tf.cast(size, tf.float32) / window[:, 1]
    resized = tf.raw_ops.ScaleAndTranslate(
        images=images,
        size=size,
        scale=scale,
        translation=-window[:, 0] * scale,
        kernel_type=_KERNELS[filter],
        antialias=True,
    )
    return _cast(tf, tf.clip_by_value(resized + 0.5, 0.0, 255.0))


@functools.cache
def _graph(filter: str, channels: int) -> Callable[..., list[np.ndarray]]:
    """Takes stacks end to end, with their shapes and windows; gives the results end to end."""
    tf = imports.tensorflow()
    from tensorflow.core.protobuf import config_pb2

    with tf.Graph().as_default() as graph:
        samples = tf.compat.v1.placeholder(tf.uint8, [None])
        table = tf.compat.v1.placeholder(tf.int64, [None, 7])
        windows = tf.compat.v1.placeholder(tf.float32, [None, 2, 2])

        def step(at: Any, done: Any) -> tuple[Any, Any]:
            start, end, count, height, width, new_height, new_width = tf.unstack(table[at])
            images = tf.reshape(samples[start:end], [count, height, width, channels])
            size = tf.cast([new_height, new_width], tf.int32)
            resized = _resized(tf, images, size, windows[at], filter)
            return at + 1, done.write(at, tf.reshape(resized, [-1]))

        stacks = tf.shape(table)[0]
        empty = tf.TensorArray(tf.uint8, stacks, infer_shape=False, element_shape=[None])
        _, done = tf.while_loop(lambda at, _: at < stacks, step, (0, empty), parallel_iterations=1)
        result = done.concat()
    # A session of our own leaves the caller's eager context alone, takes no GPU, and with -1 runs
    # on the calling thread, of which Beam already has one a core.
    config = tf.compat.v1.ConfigProto(
        device_count={"GPU": 0}, inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1
    )
    # Without this, the first session's thread count would be that of the caller's training too.
    os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    session = tf.compat.v1.Session(graph=graph, config=config)
    # The public `make_callable` works out its feeds anew for each call, with the GIL held.
    names = {"feed": [samples.name, table.name, windows.name], "fetch": [result.name]}
    return session._make_callable_from_options(config_pb2.CallableOptions(**names))


atexit.register(_graph.cache_clear)  # any later, freeing a graph prints a traceback


class _Side(NamedTuple):
    """One axis as the op gets it."""

    length: int
    held: slice  # where the image's own pixels are in that
    taken: slice  # which of the image's pixels those are
    new_length: int
    wanted: slice  # of the result


@functools.lru_cache(maxsize=4096)
def _side(pixels: int, start: float, length: float, size: int, is_area: bool) -> _Side:
    """ResizeArea is three times as fast as the op that takes a window, but takes whole pixels.

    So the window is widened by a few of the result's pixels, until it ends on whole pixels of the
    source, and those few are cut off afterwards.
    """
    if not is_area:
        return _Side(pixels, slice(None), slice(None), size, slice(None))

    def widened(edge: float, step: float) -> tuple[int, int]:
        def miss(extra: int) -> float:
            at = edge + extra * step
            return max(abs(at - round(at)), _NEAR_ENOUGH)

        extra = min(range(_MOST_EXTRA + 1), key=miss)
        return extra, round(edge + extra * step)

    before, low = widened(start, -length / size)
    after, high = widened(start + length, length / size)
    first, last = max(low, 0), min(high, pixels)
    held, wanted = slice(first - low, last - low), slice(before, before + size)
    return _Side(high - low, held, slice(first, last), before + size + after, wanted)


def _place(pixels: Pixels, rows: _Side, columns: _Side, into: Pixels) -> None:
    """Copies a stack, and repeats its edges over what was added to it."""
    into[:, rows.held, columns.held] = pixels[:, rows.taken, columns.taken]
    for side, view in ((columns, into.swapaxes(1, 2)), (rows, into)):
        first, last, _ = side.held.indices(side.length)
        # Only the nearest added pixel can touch one that is kept.
        if first:
            view[:, first - 1] = view[:, first]
        if last < side.length:
            view[:, last] = view[:, last - 1]


def _run(tasks: Sequence[Resizing], filter: str, channels: int) -> list[Pixels]:
    with _building:
        run = _graph(filter, channels)
    sides, table, end = [], [], 0
    for task in tasks:
        count, height, width, _ = task.pixels.shape
        rows = _side(height, *task.window[0], task.size[0], filter == "area")
        columns = _side(width, *task.window[1], task.size[1], filter == "area")
        start, end = end, end + count * rows.length * columns.length * channels
        sides.append((rows, columns))
        lengths = rows.length, columns.length, rows.new_length, columns.new_length
        table.append((start, end, count, *lengths))
    # TensorFlow copies an array that is not aligned, and holds the GIL meanwhile.
    samples = np.empty(end + _ALIGNMENT, np.uint8)
    samples = samples[-samples.ctypes.data % _ALIGNMENT :][:end]
    for task, (rows, columns), (start, end, *shape) in zip(tasks, sides, table, strict=True):
        _place(task.pixels, rows, columns, samples[start:end].reshape(*shape[:3], channels))
    windows = np.array([task.window for task in tasks], np.float32)
    (flat,) = run(samples, np.array(table, np.int64), windows)
    resized, end = [], 0
    for (rows, columns), (_, _, count, _, _, height, width) in zip(sides, table, strict=True):
        start, end = end, end + count * height * width * channels
        stack = flat[start:end].reshape(count, height, width, channels)
        resized.append(stack[:, rows.wanted, columns.wanted])
    return resized


def resize(tasks: Sequence[Resizing], filter: str | None) -> list[Pixels]:
    by_graph: dict[tuple[str, int], dict[int, Resizing]] = {}
    for at, task in enumerate(tasks):
        _, height, width, channels = task.pixels.shape
        shrinks = task.size[0] <= height and task.size[1] <= width
        chosen = filter or ("area" if shrinks else "bilinear")
        by_graph.setdefault((chosen, channels), {})[at] = task
    resized: dict[int, Pixels] = {}
    for kind, alike in by_graph.items():
        resized.update(zip(alike, _run(list(alike.values()), *kind), strict=True))
    return [resized[at] for at in range(len(tasks))]
