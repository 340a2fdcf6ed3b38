"""Importing the large libraries quickly and quietly."""

import gc
import importlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_importing = threading.Lock()
_skipped: list[str] = []
_is_own_process = _only_builds = False


def tune_collector() -> None:
    """For the command's own process. References make no cycles, and there are millions."""
    global _is_own_process
    _is_own_process = True
    gc.set_threshold(200_000, 20, 100)


@contextmanager
def collector_paused() -> Iterator[None]:
    """An import makes no garbage, yet collections take a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if _is_own_process:
            gc.freeze()  # or the next collection would scan all that was imported
        if was_enabled:
            gc.enable()


def only_build(unused: Iterable[str]) -> None:
    """For a process that does nothing else. Beam and TF load as if `unused` were not installed."""
    global _only_builds
    _only_builds = True
    _skipped.extend(unused)


def only_builds() -> bool:
    return _only_builds


def _imported(name: str) -> Any:
    with _importing:
        if name in sys.modules:
            return importlib.import_module(name)
        hidden = [module for module in _skipped if module not in sys.modules]
        sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
        try:
            with collector_paused():
                return importlib.import_module(name)
        finally:
            for module in hidden:
                del sys.modules[module]


def beam() -> Any:
    module = _imported("apache_beam")
    if _only_builds:
        # A build has no stateful DoFn, and Beam's search for them is half of a job's set-up.
        module.transforms.userstate.get_dofn_specs = lambda dofn: (set(), set())
    return module


def tensorflow() -> Any:
    """For threads that may all want it at once."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    return _imported("tensorflow")
