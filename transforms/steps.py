"""The few Beam shapes that our PTransforms are made of."""

import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardline.transforms import watch
from shardline.transforms.batch import Batch, Group

_BUFFERED_ITEMS = 200_000
_job_ids: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


def job_id(pipeline: beam.Pipeline) -> str:
    """Names this run in the workspace and in the manifest."""
    return _job_ids.setdefault(pipeline, uuid.uuid4().hex)


def counter(name: str) -> Any:
    """For the runner's console alone: retries can inflate it."""
    return beam.metrics.Metrics.counter("shardline", name)


class _Watched(beam.DoFn):
    def __init__(self, function: Callable[..., Iterable[Any]], job: str) -> None:
        self._function, self._job = function, job

    def process(self, element: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
        watcher, end = watch.of(self._job), object()
        with watcher.working():
            results = iter(self._function(element, *arguments, **options))
        while True:
            with watcher.working():
                result = next(results, end)
            if result is end:
                return
            yield result


def each(inputs: beam.PCollection, function: Callable[..., Iterable[Any]], *arguments: Any) -> Any:
    """A FlatMap that the launcher can stop and hear errors from. `inputs` only names the job."""
    return beam.ParDo(_Watched(function, job_id(inputs.pipeline)), *arguments)


def apply(function: Callable[..., Any], *arguments: Any) -> Any:
    """A Map without type hints: to Beam, a Batch and a list of references do not match."""
    anything = [Any] * (1 + len(arguments))
    return beam.Map(function, *arguments).with_input_types(*anything).with_output_types(Any)


def _put(batch: list[Any], job: str) -> bytes:
    return watch.of(job).shelf.put(batch)


def _take(ticket: bytes, job: str) -> list[Any]:
    return watch.of(job).shelf.take(ticket)


class _Sort(beam.DoFn):
    """Sorts the items of batches by key. Few large elements shuffle far faster than many small,
    and as bytes they pass a Flatten without being taken apart."""

    def __init__(self, keys_of: Callable[..., Iterable[Any]], job: str) -> None:
        self._keys_of, self._job = keys_of, job

    def start_bundle(self) -> None:
        self._waiting: dict[Any, Batch] = defaultdict(Batch)
        self._count = 0

    def process(self, element: Any, *arguments: Any) -> Iterator[Any]:
        batch = _take(element, self._job) if isinstance(element, bytes) else element
        waiting = self._waiting
        for key, item in zip(self._keys_of(batch, *arguments), batch, strict=True):
            waiting[key].append(item)
        self._count += len(batch)
        if self._count >= _BUFFERED_ITEMS:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        waiting = self._waiting
        self.start_bundle()
        for key, items in waiting.items():
            yield GlobalWindows.windowed_value((key, _put(items, self._job)))


class Sort(beam.PTransform):
    """Batches in; pieces for `Gather` out. `keys_of(batch, side)` has each item's key."""

    def __init__(self, keys_of: Callable[..., Iterable[Any]], side: Any) -> None:
        super().__init__()
        self._keys_of, self._side = keys_of, side

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        job = job_id(batches.pipeline)
        if isinstance(self._side, beam.pvalue.AsSideInput):
            # They must wait for it, and Beam would pickle each three times to keep it.
            batches |= "Shelve" >> apply(_put, job)
        return batches | beam.ParDo(_Sort(self._keys_of, job), self._side)


def _keys(batch: list[Any], key_of: Callable[[Any], Any]) -> Iterable[Any]:
    return map(key_of, batch)


def empty_piece(key: Any) -> tuple[Any, bytes]:
    """Has `Gather` give this key even if no item has it."""
    return key, b""


def _joined(group: tuple[Any, Iterable[bytes]], job: str) -> Group:
    (key, tickets), whole = group, Batch()
    for ticket in filter(None, tickets):
        whole += _take(ticket, job)
    return Group((key, whole))


class Gather(beam.PTransform):
    """Collections of pieces in; each key once, with a batch of all its items, out."""

    def expand(self, pieces: tuple[beam.PCollection, ...]) -> beam.PCollection:
        whole = pieces | beam.Flatten() if len(pieces) > 1 else pieces[0]
        join = apply(_joined, job_id(whole.pipeline))
        return whole | "Group" >> beam.GroupByKey() | "Join" >> join


class Regroup(beam.PTransform):
    """Batches in, from one collection or several; (key, batch of all that have it) out."""

    def __init__(self, key_of: Callable[[Any], Any]) -> None:
        super().__init__()
        self._key_of = key_of

    def expand(self, inputs: beam.PCollection | tuple[beam.PCollection, ...]) -> beam.PCollection:
        several = enumerate(inputs if isinstance(inputs, tuple) else (inputs,))
        return (
            tuple(each | f"Sort{at}" >> Sort(_keys, self._key_of) for at, each in several)
            | Gather()
        )


class Merge(beam.CombineFn):
    """Combines instances of a class that is empty when made bare and has `merge(other)`."""

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def create_accumulator(self) -> Any:
        return self._kind()

    def add_input(self, whole: Any, part: Any) -> Any:
        whole.merge(part)
        return whole

    def merge_accumulators(self, parts: Iterable[Any]) -> Any:
        whole = self._kind()
        for part in parts:
            whole.merge(part)
        return whole

    def extract_output(self, whole: Any) -> Any:
        return whole


def merged(kind: type) -> Any:
    """All elements as one, which is a bare `kind` if there are none."""
    return beam.CombineGlobally(Merge(kind))


def _alone(element: Any, part_of: Callable[[Any], Any]) -> tuple[int, Any]:
    return 0, part_of(element)


class Summary(beam.PTransform):
    """`merged` over `part_of(element)`, for a collection that is never empty. It has a third of
    the steps, and Beam takes 10 ms to set up each."""

    def __init__(self, kind: type, part_of: Callable[[Any], Any]) -> None:
        super().__init__()
        self._kind, self._part_of = kind, part_of

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        parts = elements | apply(_alone, self._part_of)
        return parts | beam.CombinePerKey(Merge(self._kind)) | beam.Values()


class Deal(beam.PTransform):
    """(distinct key, item) in; the items out, dealt over the workers."""

    def expand(self, keyed: beam.PCollection) -> beam.PCollection:
        return keyed | beam.GroupByKey() | "Take" >> beam.FlatMapTuple(lambda _, items: items)


def _numbered(_: bytes, function: Callable[..., Iterable[Any]], *arguments: Any) -> Iterator[Any]:
    return enumerate(function(*arguments))


class Spread(beam.PTransform):
    """What `function(*arguments)` lists inside the job, dealt out over the workers."""

    def __init__(self, function: Callable[..., Iterable[Any]], *arguments: Any) -> None:
        super().__init__()
        self._call = (function, *arguments)

    def expand(self, begin: Any) -> beam.PCollection:
        start = begin | beam.Impulse()
        return start | "List" >> each(start, _numbered, *self._call) | Deal()
