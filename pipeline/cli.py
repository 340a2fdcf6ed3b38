"""The `shardline` command: runs a command's module, and turns failures into one message."""

import ctypes
import importlib
import itertools
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from shardline import imports
from shardline.errors import InputError, ShardlineError, message_of
from shardline.machine import cores
from shardline.pipeline import options

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
# Beam and TensorFlow import each of these if it is installed, and a local build uses none through
# them. They are over half of Beam's start-up time and memory.
_UNUSED_EXTRAS = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apitools",
    "google.cloud.dataflow",
    "googleapiclient",
    "h5py",
    "keras",
    "oauth2client",
    "pandas",
    "pyarrow",
    "pymongo",
)


class _Interrupted(KeyboardInterrupt):
    """Carries the signal's name."""


def run(arguments: Sequence[str]) -> int:
    """Runs a command in this process, and returns its exit code."""
    try:
        module, given = options.parse(arguments)
        with imports.collector_paused():
            command = importlib.import_module(f"shardline.{module}").command
        command(**given)
        sys.stdout.flush()
    except SystemExit as done:  # from --help
        return int(done.code or 0)
    except _Interrupted as stop:
        notes = "".join(f"{note} " for note in getattr(stop, "__notes__", ()))
        _say(f"Stopped by {stop}. {notes}Run it again to resume.")
        return 1
    except BrokenPipeError:  # as under `| head`
        return 1
    except Exception as error:
        if os.environ.get("SHARDLINE_DEBUG"):
            raise
        is_known = isinstance(error, ShardlineError | OSError | MemoryError)
        advice = "" if is_known else " Set SHARDLINE_DEBUG=1 to see where."
        print(f"shardline: {message_of(error)}{advice}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _say(text: str) -> None:
    start = "\r\x1b[K" if sys.stderr.isatty() else ""
    os.write(sys.stderr.fileno(), f"{start}shardline: {text}\n".encode())


def _on_signals(handler: Callable[[int, FrameType | None], NoReturn]) -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    # A build is safe to kill at any point, and leaving at once stops every writer with the lock.
    _say(f"Stopped by {signal.Signals(number).name}. Run it again to resume.")
    os._exit(1)


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    """Unwinds, so that the job on the cluster is cancelled."""
    _on_signals(_abandon)
    raise _Interrupted(signal.Signals(number).name)


def _abandon(number: int, frame: FrameType | None) -> NoReturn:
    _say("Stopped again, while cancelling. The job may still be running: look on the cluster.")
    os._exit(1)


def _names_cluster(arguments: Sequence[str]) -> bool:
    words = [word for argument in arguments for word in argument.split("=", 1)]
    names = [name for flag, name in itertools.pairwise(words) if flag == "--runner"]
    if not names:
        return False
    from shardline.pipeline import runners

    return not runners.is_local(names[-1])


def _mute_native_libraries() -> None:
    """TensorFlow writes some lines straight to descriptor 2, whatever its log level."""
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _keep_freed_memory() -> None:
    """glibc returns each image's buffers to the system, and faults them in again for the next."""
    with suppress(AttributeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_ARENA_MAX, cores())  # or each thread would keep that much


def claim_process(arguments: Sequence[str]) -> None:
    """Settings that suit our own process, but that a library must not force on its caller."""
    _on_signals(_interrupt if _names_cluster(arguments) else _stop)
    # Beam runs a thread a core already.
    for name in ("TF_NUM_INTRAOP_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    imports.tune_collector()
    _keep_freed_memory()
    if os.environ.get("SHARDLINE_DEBUG"):
        logging.basicConfig(level=logging.INFO if _names_cluster(arguments) else logging.WARNING)
    else:
        os.environ.update(
            TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0", GRPC_VERBOSITY="NONE"
        )
        _mute_native_libraries()
        logging.disable(logging.CRITICAL)
        warnings.simplefilter("ignore")
        if _names_cluster(arguments):
            sys.unraisablehook = lambda failure: None  # gRPC's destructors fail aloud at exit
    if arguments[:1] == ["build"] and not _names_cluster(arguments):
        imports.only_build(_UNUSED_EXTRAS)


def main() -> NoReturn:
    if sys.getfilesystemencoding() != "utf-8" and "utf8" not in sys._xoptions:
        # Lists and archives name files in UTF-8, whatever the locale.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    claim_process(sys.argv[1:])
    code = run(sys.argv[1:])
    if "apache_beam" not in sys.modules or _names_cluster(sys.argv):
        sys.exit(code)
    # All is written and closed. Tearing down TensorFlow and Beam would take another half second.
    sys.stderr.flush()
    os._exit(code)
