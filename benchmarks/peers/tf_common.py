"""The TensorFlow that the peers share."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.peers import CIFAR_RECORD, CORES, cifar_files, photos

# By hand: AUTOTUNE leaves a core idle in most runs, which makes them half as long again.
PARALLEL_CALLS = 4 * CORES


def resized(images: tf.Tensor, size: int) -> tf.Tensor:
    return tf.saturate_cast(tf.image.resize(images, [size, size], antialias=True) + 0.5, tf.uint8)


def photo(path: tf.Tensor, size: int) -> tf.Tensor:
    return resized(tf.io.decode_jpeg(tf.io.read_file(path), channels=3), size)


def example(image: np.ndarray, label: int, key: str) -> bytes:
    message = tf.train.Example()
    features = message.features.feature
    features["image_raw"].bytes_list.value.append(image.tobytes())
    features["label"].int64_list.value.append(label)
    features["key"].bytes_list.value.append(key.encode())
    return message.SerializeToString()


def images(source: Path, size: int | None) -> Iterator[tuple[np.ndarray, int, str]]:
    """Image, label and key, made in parallel by tf.data and fetched in batches."""
    if files := cifar_files(source):

        def parse(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            data = tf.io.decode_raw(records, tf.uint8)
            pixels = tf.transpose(tf.reshape(data[:, 1:], [-1, 3, 32, 32]), [0, 2, 3, 1])
            return resized(pixels, size) if size else pixels, data[:, 0]

        batches = tf.data.FixedLengthRecordDataset(files, CIFAR_RECORD).batch(500)
        batches = batches.map(parse, PARALLEL_CALLS)
        keys = map(str, range(1 << 62))
    else:
        paths, labels, names = map(list, zip(*photos(source), strict=True))
        listed = tf.data.Dataset.from_tensor_slices((paths, labels))
        batches = listed.map(lambda path, label: (photo(path, size), label), PARALLEL_CALLS)
        batches, keys = batches.batch(32), iter(names)
    options = tf.data.Options()
    options.autotune.enabled = False
    for pixels, labels in batches.prefetch(4).with_options(options).as_numpy_iterator():
        yield from zip(pixels, labels.tolist(), keys, strict=False)
