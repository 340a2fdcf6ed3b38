"""A reference and its payload as a tf.train.Example, with its row of the ledger."""

import functools
import math
from collections.abc import Callable, Sequence

import msgspec

from shardline import checksum, example, tfrecord
from shardline.ledger import Row, StoredLabel
from shardline.manifest import Feature, LabelKind, Layout
from shardline.pixels.processing import Converted
from shardline.transforms.reference import Reference

# What a record has for a kept column that its own source lacks.
_ABSENT = {"int": -1, "float": math.nan, "str": ""}

# From a reference, its label, its content's checksum and its payload to its row and the parts of
# its framed record.
Maker = Callable[[Reference, StoredLabel, str, Converted], tuple[Row, tuple[bytes, ...]]]


@functools.lru_cache(maxsize=1 << 16)
def label_feature(label: StoredLabel, kind: LabelKind) -> bytes:
    if kind == "float":
        return example.float_feature("label", [math.nan if label is None else label])
    return example.int_feature("label", label if isinstance(label, tuple) else [int(label or 0)])


_key_prefix = functools.partial(example.bytes_prefix, "key")


def key_feature(key: str) -> bytes:
    encoded = key.encode()
    return _key_prefix(len(encoded)) + encoded


def image_num_feature(count: int | None) -> bytes:
    """Always a record's last, so that it can be replaced without parsing."""
    return b"" if count is None else example.int_feature("image_num", [count])


def with_image_num(record: bytes, old: int | None, new: int) -> bytes:
    features = example.encoded_features(record).removesuffix(image_num_feature(old))
    return tfrecord.frame(example.encode(features, image_num_feature(new)))


@functools.lru_cache(maxsize=4096, typed=True)
def _column(name: str, value: int | float | str, kind: str) -> bytes:
    if kind == "str":
        return example.bytes_feature(name, [str(value).encode()])
    if kind == "int":
        return example.int_feature(name, [int(value)])
    return example.float_feature(name, [value])


def _columns(reference: Reference, columns: Sequence[Feature]) -> bytes:
    names = (column.name for column in reference.form.columns)
    own = dict(zip(names, reference.columns, strict=False))
    return b"".join(_column(c.name, own.get(c.name, _ABSENT[c.type]), c.type) for c in columns)


def drawn_group(reference: Reference) -> str | None:
    return reference.group if reference.is_drawn else None


@functools.lru_cache(maxsize=16)
def maker(layout: Layout, kind: LabelKind, image_num: int | None) -> Maker:
    name = layout.payload.name if layout.payload else ""
    prefix = example.bytes_prefix if layout.holds_images else example.floats_prefix
    last, channels = image_num_feature(image_num), layout.shape[-1] or 0

    @functools.lru_cache(maxsize=1024)
    def opening(payload_length: int, rest_length: int) -> tfrecord.Opening:
        own, more = prefix(name, payload_length), payload_length + rest_length
        return tfrecord.Opening(example.opening(len(own) + more) + own, more)

    @functools.lru_cache(maxsize=4096)
    def shared(sides: tuple[int, ...], label: StoredLabel, key_length: int) -> bytes:
        """The features after the payload, as far as the key's own bytes."""
        known = zip(("height", "width", "channels"), (*sides, channels), strict=True)
        shape = [example.int_feature(side, [length]) for side, length in known] if sides else []
        return b"".join([*shape, label_feature(label, kind), _key_prefix(key_length)])

    def make(
        ref: Reference, label: StoredLabel, content: str, made: Converted
    ) -> tuple[Row, tuple[bytes, ...]]:
        payload, key = made.payload, ref.key.encode()
        columns = _columns(ref, layout.columns) if layout.columns else b""
        rest = shared(made.sums[:2], label, len(key)) + key + columns + last
        start = opening(len(payload), len(rest))
        crc = start.checksum(payload, rest)
        row = Row(
            ref.key,
            ref.name,
            drawn_group(ref),
            ref.size,
            ref.fingerprint,
            content,
            label,
            checksum.of_bytes(columns)[:16] if columns else "",
            start.record_length,
            made.format,
            made.height,
            made.width,
            made.sums,
            crc,
        )
        return row, (start.data, payload, rest, tfrecord.closing(crc))

    return make


def digest(*ingredients: object) -> str:
    """Names a piece of work by all that it is made from."""
    return checksum.of_bytes(msgspec.msgpack.encode(ingredients))
