"""Runs a real build up to its first shard: `python -m benchmarks.planning SOURCE OUT`."""

import os
import shutil
import sys
from typing import Any

from shardline.pipeline import cli, runners


def _leave(*arguments: Any) -> None:
    shutil.rmtree(sys.argv[-1], ignore_errors=True)
    os._exit(0)


def _run(*arguments: Any, run: Any = runners.run) -> str:
    from shardline.transforms import shard_writer  # not before the command has imported Beam

    shard_writer.write_shard = _leave
    return run(*arguments)


if __name__ == "__main__":
    runners.run = _run
    sys.argv[1:] = ["build", sys.argv[1], "--output", sys.argv[2]]
    cli.main()
