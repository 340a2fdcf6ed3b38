"""The elements of our PCollections."""

from typing import Any

from apache_beam.coders.observable import ObservableMixin

from shardline.transforms.packing import Packed


class _Unmeasured(ObservableMixin):
    """Beam pickles other elements after each step, many of them, only to learn their size."""

    def register_observer(self, callback: Any) -> None:
        pass


class Batch(Packed, _Unmeasured):
    """Beam pickles a subclass whole, where it would code a plain list item by item."""


class Group(tuple, _Unmeasured):
    """A key, and a batch of all the items that have it."""

    def __init__(self, pair: tuple[Any, Batch]) -> None:
        """The mixin's takes no argument."""
