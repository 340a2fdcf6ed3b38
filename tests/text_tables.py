"""Runs lists and tables through their source alone, without a job."""

import pickle
import shlex

import numpy as np
import pytest

from shardline.errors import InputError
from shardline.transforms.holders import FAULTY
from shardline.transforms.sources import detect
from shardline.transforms.sources.base import Context


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def touch(folder, *names):
    """Listing never opens an image, so any bytes will do."""
    for name in names:
        write(folder / name, "x")


def sources(arguments, **options):
    found = detect.detect_all(arguments, detect.read_options(**options))
    return pickle.loads(pickle.dumps(found))


def read(arguments, scratch=None, **options):
    """Every reference, in the order of sources and lines."""
    context = Context(scratch=scratch and str(scratch), file_bytes=1 << 40)
    references = []
    for source in sources(arguments, **options):
        found = [one for part in source.parts(context) for one in source.read(part, context)]
        references += sorted(found, key=lambda one: one.row)
    return references


def labels(arguments, **options):
    """(key, label) of each row, none of which may be a reject."""
    references = read(arguments, **options)
    assert not faults(references)
    return [(one.key, one.label) for one in references]


def faults(references):
    return {one.row: one.place for one in references if one.holder == FAULTY}


def values(references):
    """The vectors or images of the rows that are no rejects."""
    form = references[0].form
    dtype = "<f4" if form.content == "values" else form.dtype
    kept = [one.holder.read(one.place) for one in references if one.holder != FAULTY]
    return np.frombuffer(b"".join(kept), dtype).reshape(-1, *form.shape)


def refusal(arguments, **options):
    with pytest.raises(InputError) as caught:
        read(arguments, **options)
    return str(caught.value)


def advice(arguments, **options):
    """The options that a refusal says to add, as a shell would pass them."""
    message = refusal(arguments, **options)
    assert "Add: " in message, message
    typed = shlex.split(message.rpartition("Add: ")[2])
    parts = [
        part for word in typed for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {name[2:].replace("-", "_"): value for name, value in pairs}
