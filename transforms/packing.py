"""Lists that pickle fast, for references that pass between processes."""

import functools
import io
import itertools
import pickle
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import zstandard
from msgspec import structs

from shardline.transforms.reference import Reference, Stored

BATCH_LENGTH = 10_000

_FIELDS = Reference.__struct_fields__
_SHARED = "form", "holder"
_decode_stored = msgspec.msgpack.Decoder(list[Stored | None]).decode


class Packed(list):
    def __reduce__(self) -> tuple[Any, ...]:
        kinds = set(map(type, self))
        if kinds == {Reference}:
            return _references, (type(self), *_packed(self))
        if kinds == {Stored}:
            return _stored, (type(self), _codec.compress(msgspec.msgpack.encode(self)))
        return type(self), (list(self),)


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=-3).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


# Paths repeat themselves, and a runner may keep several copies of a shuffle in memory.
_codec = _Codec()


def _compact(column: list[Any]) -> list[Any]:
    """One value if all have the same, as they do in most fields."""
    first = column[0]
    # Equal floats and tuples may still differ: 0.0 and -0.0, (1,) and (1.0,).
    is_exact = first == () or not isinstance(first, float | tuple)
    is_same = is_exact and first == column[-1] and column.count(first) == len(column)
    return [first] if is_same else column


def _packed(references: list[Reference]) -> tuple[Any, ...]:
    cells = list(itertools.chain.from_iterable(map(structs.astuple, references)))
    columns = {name: _compact(cells[at :: len(_FIELDS)]) for at, name in enumerate(_FIELDS)}
    shared = {name: columns.pop(name) for name in _SHARED}
    stored = _codec.compress(msgspec.msgpack.encode(columns.pop("stored")))
    # Most of pickle's time goes into remembering each object, in case it comes again.
    pickler = pickle.Pickler(plain := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.fast = True
    pickler.dump(columns)
    return len(references), _codec.compress(plain.getvalue()), shared, stored


@functools.lru_cache(maxsize=4096)
def _interned(shared: Any) -> Any:
    """Equal forms are then one object, which makes grouping by them several times as fast."""
    return shared


def _references(
    kind: type[Packed], count: int, plain: bytes, shared: dict[str, list[Any]], stored: bytes
) -> Packed:
    columns = pickle.loads(_codec.decompress(plain))
    columns["stored"] = _decode_stored(_codec.decompress(stored))
    columns |= {name: list(map(_interned, column)) for name, column in shared.items()}
    whole = (
        column if len(column) == count else itertools.repeat(column[0], count)
        for column in map(columns.get, _FIELDS)
    )
    return kind(map(Reference, *whole))


def _stored(kind: type[Packed], encoded: bytes) -> Packed:
    return kind(_decode_stored(_codec.decompress(encoded)))


def batched(items: Iterable[Any], length: int = BATCH_LENGTH) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, length)):
        yield batch
