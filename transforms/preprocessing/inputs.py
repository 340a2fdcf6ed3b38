"""Stored records as the batches that a preprocessing_fn gets."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

from shardline import records, storage, tfrecord
from shardline.errors import DamagedError
from shardline.manifest import Feature, Manifest, Shard
from shardline.transforms.packing import batched
from shardline.versions import Version

Arrays = dict[str, np.ndarray]

TYPES = {"bytes": tf.string, "str": tf.string, "int": tf.int64, "float": tf.float32}
# Larger batches are no faster, and TensorFlow's float32 sums over them lose digits.
_BATCH_BYTES = 1 << 21
_BATCH_RECORDS = 4096


def specs(manifest: Manifest) -> dict[str, tf.TensorSpec]:
    layout, labels = manifest.layout, manifest.labels
    found = {column.name: ((), TYPES[column.type]) for column in layout.columns}
    name, dtype = ("image", tf.uint8) if layout.holds_images else ("values", tf.float32)
    label_shape = (labels.num_classes,) if labels.kind == "multi" else ()
    label_type = tf.float32 if labels.kind in ("multi", "float") else tf.int64
    own = {name: (layout.shape, dtype), "label": (label_shape, label_type), "key": ((), tf.string)}
    return {n: tf.TensorSpec((None, *shape), t) for n, (shape, t) in (found | own).items()}


def feature_spec(feature: Feature) -> Any:
    if feature.shape is None:
        return tf.io.VarLenFeature(TYPES[feature.type])
    shape = () if feature.type == "bytes" else feature.shape
    return tf.io.FixedLenFeature(shape, TYPES[feature.type])


def _multi_hot(ids: tf.SparseTensor, num_classes: int) -> np.ndarray:
    hot = np.zeros((int(ids.dense_shape[0]), num_classes), np.float32)
    rows, labels = ids.indices.numpy()[:, 0], ids.values.numpy()
    hot[rows[labels >= 0], labels[labels >= 0]] = 1
    hot[rows[labels < 0]] = -1
    return hot


def _images(stored: tf.Tensor, manifest: Manifest) -> np.ndarray:
    shape = manifest.layout.shape
    if manifest.layout.kind == "raw":
        return np.asarray(tf.io.decode_raw(stored, tf.uint8)).reshape(-1, *shape)
    from shardline.pixels.decode import decode

    return np.stack([decode(data, shape[-1] or 0).pixels for data in stored.numpy()])


def _parse(payloads: list[bytes], manifest: Manifest) -> Arrays:
    wanted, payload = specs(manifest), manifest.layout.payload
    features = [f for f in manifest.features if f.name in wanted or f == payload]
    batch = tf.io.parse_example(payloads, {f.name: feature_spec(f) for f in features})
    if payload and manifest.layout.holds_images:
        batch["image"] = _images(batch[payload.name], manifest)
    if manifest.labels.kind == "multi":
        batch["label"] = _multi_hot(batch["label"], manifest.labels.num_classes)
    return {name: np.asarray(batch[name]) for name in wanted}


def batches(version: Version, shard: Shard) -> Iterator[Arrays]:
    """In stored order, and cut at the same records in every run."""
    manifest = version.manifest
    each = math.prod(side or 1 for side in manifest.layout.shape) + 4 * manifest.labels.num_classes
    size = max(1, min(_BATCH_RECORDS, _BATCH_BYTES // each))
    try:
        with storage.open_read(records.checked_shard(version, shard).address) as file:
            for payloads in batched((payload for _, payload in tfrecord.records(file)), size):
                yield _parse(payloads, manifest)
    except tfrecord.FramingError as error:
        fault = f"is damaged: {error}"
        raise DamagedError(records.damage(version, shard.records_file, fault)) from None


def _arrow_type(dtype: tf.DType) -> pa.DataType:
    return pa.large_binary() if dtype == tf.string else pa.from_numpy_dtype(dtype.as_numpy_dtype)


def adapter_config(manifest: Manifest) -> TensorAdapterConfig:
    """Described in Arrow's terms, since a TFX schema has no uint8."""
    fields, representations = [], {}
    for name, spec in specs(manifest).items():
        fields.append((name, pa.large_list(_arrow_type(spec.dtype))))
        shape = {"dim": [{"size": side} for side in spec.shape[1:]]}
        dense = {"column_name": name, "shape": shape}
        representations[name] = schema_pb2.TensorRepresentation(dense_tensor=dense)
    return TensorAdapterConfig(pa.schema(fields), representations)


def record_batch(batch: Arrays) -> pa.RecordBatch:
    def column(array: np.ndarray) -> pa.Array:
        values = pa.array(array.ravel(), pa.large_binary() if array.dtype == object else None)
        offsets = np.arange(len(array) + 1) * math.prod(array.shape[1:])
        return pa.LargeListArray.from_arrays(offsets, values)

    return pa.record_batch({name: column(array) for name, array in batch.items()})
