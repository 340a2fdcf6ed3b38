"""ReadSources: SOURCE arguments in, batches of references out."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from msgspec import structs

from shardline import storage, versions
from shardline.transforms import listing, steps
from shardline.transforms.batch import Batch
from shardline.transforms.sources import detect
from shardline.transforms.sources.base import Context, ReadOptions, Source
from shardline.workspace import Workspace


def _with_prefixes(
    sources: list[Source], space: Workspace | None
) -> Iterator[tuple[int, tuple[Source, str]]]:
    if space:
        # Listing may take long, and meanwhile the version to refresh must not be pruned.
        structs.replace(space, base=versions.latest_number(space.root)).begin()
    return enumerate(zip(sources, listing.key_prefixes(sources), strict=True))


def _parts(element: tuple[int, tuple[Source, str]], context: Context) -> Iterator[Any]:
    index, (source, prefix) = element
    for number, part in enumerate(source.parts(context)):
        yield (index, number), (source, prefix, part)


def _read(part: tuple[Source, str, Any], options: ReadOptions, context: Context) -> Iterator[Batch]:
    for batch in listing.read_part(*part, options, context):
        steps.counter("read").inc(len(batch))
        yield batch


class ReadSources(beam.PTransform):
    """Lists the sources inside the job. Each element is a list of `Reference`s.

    `sources` and `options` are as for `shardline.build`. Give the dataset's folder as `output`:
    what must be unpacked (gzip, large tables) then goes to scratch files there instead of
    through the shuffle.
    """

    def __init__(
        self,
        sources: "detect.Argument | Iterable[detect.Argument]",
        *,
        output: "detect.Argument | None" = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._options = detect.read_options(**options)
        self._sources = detect.detect_all(sources, self._options)
        self._output = None if output is None else storage.absolute(output)

    def expand(self, begin: Any) -> beam.PCollection:
        space = Workspace(self._output, steps.job_id(begin.pipeline)) if self._output else None
        file_bytes = sum(source.target.file.size for source in self._sources if source.target.file)
        context = Context(self._output, space.spool if space else None, file_bytes)
        # Finding a source's parts may mean unpacking it, so each source has a worker of its own.
        sources = begin | "Sources" >> steps.Spread(_with_prefixes, self._sources, space)
        parts = sources | "Parts" >> steps.each(sources, _parts, context) | steps.Deal()
        batches = parts | "Read" >> steps.each(parts, _read, self._options, context)
        if len(self._sources) == 1 and not self._sources[0].may_repeat_keys:
            return batches
        return (
            batches
            | "ByKey" >> steps.Regroup(listing.key_bucket)
            | "NumberRepeats" >> beam.MapTuple(lambda _, batch: listing.with_unique_keys(batch))
        )
