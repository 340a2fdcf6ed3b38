"""What the features of others' records hold, and which of them are the image and the label."""

import math
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from shardline.example import Features
from shardline.pixels.decode import is_image

IMAGE_FEATURES = ("image_raw", "image/encoded", "image_encoded")
LABEL_FEATURES = ("label", "image/class/label")
NO_LABEL = "none"

_TYPES = {bytes: "bytes", int: "int64", float: "float"}
_PREFIXES = ("", "image/", "image_", "img_")
_SIDES = [
    [prefix + name for name in names for prefix in _PREFIXES]
    for names in (("height", "rows"), ("width", "cols"), ("channels", "depth", "channel"))
]
_SHAPES = [f"{prefix}shape" for prefix in _PREFIXES]
_NEVER_LABELS = {*_SHAPES, *(name for names in _SIDES for name in names), "image/format", "pixels"}
_LABEL_BYTES = 256


@dataclass
class _Range:
    low: float = math.inf
    high: float = -math.inf

    def add(self, values: list[Any]) -> None:
        self.low, self.high = min(self.low, *values), max(self.high, *values)

    def as_list(self) -> list[float] | None:
        """None where there were no values, or JSON has no way to write them."""
        return [self.low, self.high] if math.isfinite(self.high - self.low) else None

    def __str__(self) -> str:
        low, high = (f"{end:g}" if isinstance(end, float) else end for end in (self.low, self.high))
        return f"{low}" if low == high else f"{low} to {high}"


@dataclass
class _Seen:
    type: str = "empty"
    records: int = 0
    length: _Range = field(default_factory=_Range)
    values: _Range = field(default_factory=_Range)  # of numbers, or of the sizes of bytes


class Summary:
    """The types, lengths and ranges of the features of many records."""

    def __init__(self, records: Iterable[Features] = ()) -> None:
        self._count = 0
        self._seen: dict[str, _Seen] = {}
        for features in records:
            self.add(features)

    def add(self, features: Features) -> None:
        self._count += 1
        for name, values in features.items():
            seen = self._seen.get(name) or self._seen.setdefault(name, _Seen())
            seen.records += 1
            seen.length.add([len(values)])
            if values:
                kind = _TYPES[type(values[0])]
                seen.type = kind if seen.type in ("empty", kind) else "mixed"
                seen.values.add([len(v) if isinstance(v, bytes) else v for v in values])

    def as_dict(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                "type": seen.type,
                "records": seen.records,
                "length": seen.length.as_list(),
                "bytes" if seen.type == "bytes" else "range": seen.values.as_list(),
            }
            for name, seen in sorted(self._seen.items())
        }

    def lines(self) -> list[str]:
        width, lines = max(map(len, self._seen), default=0), []
        for name, seen in sorted(self._seen.items()):
            facts = [seen.type if str(seen.length) == "1" else f"{seen.type}[{seen.length}]"]
            if seen.type != "mixed" and seen.values.as_list():
                facts.append(f"{'size' if seen.type == 'bytes' else 'value'} {seen.values}")
            if seen.records < self._count:
                facts.append(f"in {seen.records:,} of {self._count:,} records")
            lines.append(f"  {_shown(name):<{width}}  {', '.join(facts)}")
        return lines


def _shown(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def only_bytes(features: Features, name: str) -> bytes | None:
    values = features.get(name, ())
    return values[0] if len(values) == 1 and isinstance(values[0], bytes) else None


def side_features(names: Iterable[str]) -> tuple[str, ...]:
    """The features among these that state an image's shape; none if they do not."""
    present = set(names)
    height, width, channels = (next(filter(present.__contains__, side), "") for side in _SIDES)
    if height and width:
        return (height, width, channels) if channels else (height, width)
    return tuple(filter(present.__contains__, _SHAPES))[:1]


def stored_shape(features: Features, sides: tuple[str, ...], size: int) -> tuple[int, ...] | None:
    """(height, width, channels), if the record states them for its `size` bytes of pixels."""
    shape: list[Any] = [value for name in sides for value in features.get(name, ())]
    if len(shape) not in (2, 3) or not all(type(side) is int and side > 0 for side in shape):
        return None
    if len(shape) == 2:
        # Not 4: that could as well be one channel of float32.
        shape.append(3 if size == shape[0] * shape[1] * 3 else 1)
    return tuple(shape) if shape[2] <= 4 else None


def likely_shapes(size: int) -> list[str]:
    """The square images of this many bytes; failing that, those of a camera's proportions."""
    for high, wide in ((1, 1), (3, 4), (2, 3), (9, 16)):
        units = {channels: math.isqrt(size // (channels * high * wide)) for channels in (3, 1, 4)}
        shapes = [(unit * high, unit * wide, channels) for channels, unit in units.items()]
        if found := [shape for shape in shapes if math.prod(shape) == size > 0]:
            return ["x".join(map(str, shape)) for shape in found]
    return []


def first_present(names: Iterable[str], sample: list[Features]) -> str | None:
    return next((name for name in names if any(name in features for features in sample)), None)


def _sizes(sample: list[Features]) -> dict[str, int]:
    """The largest value of each feature, in bytes; a number counts as none."""
    sizes: dict[str, int] = {}
    for features in sample:
        for name in features:
            sizes[name] = max(sizes.get(name, 0), len(only_bytes(features, name) or b""))
    return sizes


def likely_image(sample: list[Features]) -> str | None:
    sizes = _sizes(sample)
    largest = max(sorted(sizes), key=sizes.__getitem__, default=None)
    return first_present(IMAGE_FEATURES, sample) or (largest if sizes.get(largest or "") else None)


def likely_labels(sample: list[Features], image: str | None) -> list[str]:
    """The features that could be the label, the likeliest first."""
    names = [
        name
        for name, size in sorted(_sizes(sample).items())
        if size <= _LABEL_BYTES and name != image and name not in _NEVER_LABELS
    ]
    return sorted(names, key=lambda name: not re.search("label|class|target|categ", name.lower()))


def suggested_flags(sample: list[Features]) -> str | None:
    """What a build of such records most likely needs; None if they hold no image."""
    image = likely_image(sample)
    holding = [(f, data) for f in sample if (data := only_bytes(f, image or "")) is not None]
    if image is None or not holding:
        return None
    flags = [] if image in IMAGE_FEATURES else ["--image-feature", image]
    if not first_present(LABEL_FEATURES, sample) and (labels := likely_labels(sample, image)):
        flags += ["--label-feature", labels[0]]
    features, data = holding[0]
    if not is_image(data[:32]) and not stored_shape(features, side_features(features), len(data)):
        flags += ["--shape", [*likely_shapes(len(data)), "HxWxC"][0]]
    return shlex.join(map(_shown, flags))
