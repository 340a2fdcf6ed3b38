"""TFRecords that others wrote, plain or compressed: finding, opening and describing them."""

import itertools
import re
import zlib
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from shardline import compressed, example, storage, tfrecord, versions
from shardline.errors import InputError
from shardline.example import Features
from shardline.foreign_features import Summary, suggested_flags
from shardline.storage import Entry

SAMPLE_RECORDS = 200
SAMPLE_BYTES = 4 << 20

_NAMED_AS_RECORDS = re.compile(r"(\.tfrec(ords?)?|\.records?|-\d+-of-\d+)(\.gz)?$", re.I)


class RecordFile(Struct, frozen=True):
    entry: Entry
    compression: str | None


def is_named_as_records(address: str) -> bool:
    return _NAMED_AS_RECORDS.search(address) is not None


def is_pattern(address: str) -> bool:
    return any(sign in address for sign in "*?[")


def recognise(file: Entry) -> RecordFile | None:
    """By content. Only a file without any is judged by its name."""
    head = storage.read_ranges(file, [(0, tfrecord.HEADER_BYTES)])[0] if file.size else b""
    compression = None
    # In this order, since a record's length can spell gzip's first bytes.
    if tfrecord.payload_length(head) is None and (compression := compressed.compression_of(head)):
        with compressed.opened(file, compression) as stream:
            head = stream.read(tfrecord.HEADER_BYTES)
    if tfrecord.payload_length(head) is not None or (
        not head and is_named_as_records(file.address)
    ):
        return RecordFile(file, compression)
    return None


def is_zlib(file: Entry) -> bool:
    """Whether it holds TFRecords under TensorFlow's ZLIB option."""
    packed = storage.head(file, 4096) if file.size else b""
    try:
        head = zlib.decompressobj().decompress(packed, tfrecord.HEADER_BYTES)
    except zlib.error:
        return False
    return tfrecord.payload_length(head) is not None


def not_records(file: Entry) -> InputError:
    if is_zlib(file):
        return InputError(
            f"{file.address} holds TFRecords compressed with ZLIB, which shardline does not read. "
            "Unpack it with `pigz -dz < FILE > NEW.tfrecord`, or write it again with GZIP."
        )
    return InputError(
        f"{file.address} does not start with a TFRecord, plain or gzip. "
        "It is damaged or another kind of file: replace it or leave it out."
    )


def record_files(files: list[Entry]) -> list[RecordFile]:
    """Those that hold records. One that is named so but does not is an error, never skipped."""
    found = storage.overlapped(recognise, files)
    for file, records_file in zip(files, found, strict=True):
        if records_file is None and is_named_as_records(file.address):
            raise not_records(file)
    return list(filter(None, found))


def files_below(folder: str) -> Iterator[Entry]:
    """Less hidden files and our own datasets, one of which may be the output."""

    def skips(address: str) -> bool:
        name = storage.name(address)
        ours = name in (versions.WORK, versions.LATEST) or versions.number_of(name)
        return name.startswith(".") or bool(ours)

    return storage.walk(folder, skips)


def records(file: RecordFile, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """(offset, payload) of each record. Only a plain file can start elsewhere than at 0."""
    with compressed.opened(file.entry, file.compression) as stream:
        if start:
            stream.seek(start)
        try:
            yield from tfrecord.records(stream, start)
        except tfrecord.FramingError as error:
            raise InputError(
                f"{file.entry.address} is damaged: {error}. Copy or write it again."
            ) from None


def sample(files: list[RecordFile]) -> list[Features]:
    """The first few Examples."""
    found, size = [], 0
    every = itertools.chain.from_iterable(map(records, files))
    for _, payload in itertools.islice(every, SAMPLE_RECORDS):
        try:
            found.append(example.decode(payload))
        except example.ExampleError:
            continue
        if (size := size + len(payload)) > SAMPLE_BYTES:
            break
    return found


def _files_at(address: str) -> list[RecordFile]:
    if file := storage.stat(address):
        if found := recognise(file):
            return [found]
        raise not_records(file)
    if not storage.is_folder(address):
        advice = "Check the path."
        if is_pattern(address):
            advice = "inspect expands no patterns: give the files, or their folder."
        raise InputError(f"{address} does not exist. {advice}")
    if files := record_files(sorted(files_below(address), key=lambda file: file.address)):
        return files
    raise InputError(f"{address} holds no TFRecords. Check the path.")


def describe(addresses: list[str]) -> dict[str, Any]:
    """Counts and checks every record of these files, or of the files in these folders."""
    files = [file for address in addresses for file in _files_at(storage.absolute(address))]
    summary, described, not_examples = Summary(), [], 0
    for file in files:
        count = 0
        for _, payload in records(file):
            count += 1
            try:
                summary.add(example.decode(payload))
            except example.ExampleError:
                not_examples += 1
        entry, compression = file.entry, file.compression or "none"
        described.append(
            {"path": entry.address, "count": count, "bytes": entry.size, "compression": compression}
        )
    return {
        "count": sum(file["count"] for file in described),
        "not_examples": not_examples,
        "files": described,
        "features": summary.as_dict(),
        "summary": summary.lines(),
        "build_flags": suggested_flags(sample(files)),
    }


def render(description: dict[str, Any]) -> str:
    files, flags = description["files"], description["build_flags"]
    total = f"{description['count']:,}"
    lines = [f"Records: {total} in {len(files)} {'file' if len(files) == 1 else 'files'}"]
    for file in files:
        packing = "" if file["compression"] == "none" else f" ({file['compression']})"
        lines.append(f"  {file['count']:>{len(total)},}  {file['path']}{packing}")
    if description["not_examples"]:
        lines.append(f"Not tf.train.Example: {description['not_examples']:,}")
    if description["summary"]:
        lines += ["Features:", *description["summary"]]
    if flags is not None:
        lines.append(f"To build: shardline build FILES --output DIR {flags}".rstrip())
    return "\n".join(lines)
