"""ResizeImages: shardline's decode, resize and cast as a step in any pipeline."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import TaggedOutput

from shardline.errors import BadRecord
from shardline.pixels import processing
from shardline.pixels.decoded import Pixels
from shardline.recipe import Recipe


def resized(image: bytes | np.ndarray, recipe: Recipe) -> Pixels:
    if isinstance(image, bytes):
        stack = processing.decode_file(image, recipe)
    else:
        stack = processing.of_samples(np.atleast_3d(image)[None], recipe)
    return processing.fitted([stack], recipe)[0][0]


def _resize(element: Any, recipe: Recipe, with_rejects: bool) -> Iterator[Any]:
    is_keyed = isinstance(element, tuple)
    key, image = element if is_keyed else (None, element)
    try:
        pixels = resized(image, recipe)
    except BadRecord as fault:
        if not with_rejects:
            raise BadRecord(
                f"{key if is_keyed else 'An image'} cannot be resized: {fault}. "
                "Pass with_rejects=True to set such images aside."
            ) from None
        yield TaggedOutput("rejects", (key, str(fault)))
    else:
        yield (key, pixels) if is_keyed else pixels


class ResizeImages(beam.PTransform):
    """Image files (as bytes) or arrays in; uint8 arrays of (height, width, channels) out.

    An element may also be (key, image), and then keeps its key. `options` are `fit`, `filter`,
    `resizer`, `channels` and `pixel_range`. An image that cannot be decoded fails the pipeline;
    `with_rejects` makes the result a pair instead: the images, and (key, reason) for the others.
    """

    def __init__(
        self, size: int | str | Sequence[int], *, with_rejects: bool = False, **options: Any
    ) -> None:
        super().__init__()
        # Nothing is stored here, so the rule that raw records share one shape does not apply.
        self._recipe = Recipe.parse(size, encoding="png", **options)
        self._with_rejects = with_rejects

    def expand(self, images: beam.PCollection) -> Any:
        step = beam.FlatMap(_resize, self._recipe, self._with_rejects)
        if self._with_rejects:
            return tuple(images | step.with_outputs("rejects", main="images"))
        return images | step
