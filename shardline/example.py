"""tf.train.Example without TensorFlow.

Protobuf parses. Writing is done here, a feature at a time: protobuf promises no byte order across
its releases, whereas a refresh must reproduce shards exactly, and features that repeat from record
to record can be encoded once.
"""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

Features = dict[str, list[bytes] | list[int] | list[float]]


class ExampleError(ValueError):
    """The bytes are not a tf.train.Example. Callers add the file's name."""


@functools.lru_cache(maxsize=4096)
def _varint(number: int) -> bytes:
    number &= 0xFFFFFFFFFFFFFFFF
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _field(number: int, start: bytes, more: int = 0) -> bytes:
    """A length-delimited field that holds `start` and then `more` bytes, which are not included."""
    return bytes([number << 3 | 2]) + _varint(len(start) + more) + start


def _feature(name: str, kind: int, values: bytes, more: int = 0) -> bytes:
    value = _field(2, _field(kind, values, more), more)
    return _field(1, _field(1, name.encode()) + value, more)


@functools.lru_cache(maxsize=4096)
def bytes_prefix(name: str, length: int) -> bytes:
    """What goes before one value of `length` bytes to make it a feature."""
    return _feature(name, 1, _field(1, b"", length), length)


@functools.lru_cache(maxsize=4096)
def floats_prefix(name: str, length: int) -> bytes:
    """What goes before `length` bytes of little-endian float32 to make them a feature."""
    return _feature(name, 2, _field(1, b"", length) if length else b"", length)


def bytes_feature(name: str, values: Iterable[bytes]) -> bytes:
    return _feature(name, 1, b"".join(_field(1, value) for value in values))


def float_feature(name: str, values: npt.ArrayLike) -> bytes:
    packed = np.asarray(values, "<f4").tobytes()
    return floats_prefix(name, len(packed)) + packed


def int_feature(name: str, values: Iterable[int]) -> bytes:
    packed = b"".join(map(_varint, values))
    return _feature(name, 3, _field(1, packed) if packed else b"")


@functools.lru_cache(maxsize=4096)
def opening(length: int) -> bytes:
    """What goes before `length` bytes of encoded features to make them an Example."""
    return _field(1, b"", length)


def encode(*features: bytes) -> bytes:
    """An Example of these encoded features, or pieces of them, in this order."""
    return b"".join((opening(sum(map(len, features))), *features))


def encoded_features(example: bytes) -> bytes:
    """The inverse of `encode`."""
    return example[next(at for at in range(1, 11) if example[at] < 0x80) + 1 :]


@functools.cache
def _message_class() -> Any:
    """Example's wire layout, in a pool of its own so that it cannot clash with TensorFlow's."""
    from google.protobuf import descriptor_pb2, message_factory, text_format

    def message(name: str, *fields: str) -> str:
        numbered = (f"field {{ number: {at} {field} }}" for at, field in enumerate(fields, 1))
        return f'message_type {{ name: "{name}" {" ".join(numbered)} }}'

    layout = [
        'name: "example" syntax: "proto3"',
        message("Bytes", 'name: "value" label: LABEL_REPEATED type: TYPE_BYTES'),
        message("Floats", 'name: "value" label: LABEL_REPEATED type: TYPE_FLOAT'),
        message("Ints", 'name: "value" label: LABEL_REPEATED type: TYPE_INT64'),
        message("Value", *(f'name: "{k.lower()}" type_name: "{k}"' for k in _KINDS)),
        message("Entry", 'name: "name" type: TYPE_STRING', 'name: "value" type_name: "Value"'),
        message("Features", 'name: "entries" label: LABEL_REPEATED type_name: "Entry"'),
        message("Example", 'name: "features" type_name: "Features"'),
    ]
    file = text_format.Parse(" ".join(layout), descriptor_pb2.FileDescriptorProto())
    return message_factory.GetMessages([file])["Example"]


_KINDS = ("Bytes", "Floats", "Ints")


def decode(example: bytes) -> Features:
    """Each feature's values, in stored order."""
    from google.protobuf.message import DecodeError

    try:
        entries = _message_class().FromString(example).features.entries
    except DecodeError:
        raise ExampleError("a record is not a tf.train.Example") from None
    features = {}
    for entry in entries:
        filled = entry.value.ListFields()
        features[entry.name] = filled[0][1].value[:] if filled else []
    return features
