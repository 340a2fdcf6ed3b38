"""The local runner: Beam's FnApiRunner, with threads of this process as its workers.

Beam's default would download a runner, and its other modes listen on every interface.
"""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from shardline import imports
from shardline.machine import cores
from shardline.pipeline import beam_flags

_SAMPLING_MILLISECONDS = 4


def pipeline(workers: int | None, beam_options: Mapping[str, Any]) -> Any:
    beam = imports.beam()
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    settings = {
        "direct_num_workers": workers or cores(),
        **beam_options,
        "direct_running_mode": "in_memory",
    }
    return beam.Pipeline(FnApiRunner(), beam_flags.pipeline_options(settings))


@contextmanager
def prompt_stages() -> Iterator[None]:
    """A stage ends only once Beam's timing thread wakes, which by default takes up to 0.2 s."""
    from apache_beam.runners.worker import statesampler

    usual = statesampler.StateSampler
    statesampler.StateSampler = functools.partial(usual, sampling_period_ms=_SAMPLING_MILLISECONDS)
    try:
        yield
    finally:
        statesampler.StateSampler = usual
