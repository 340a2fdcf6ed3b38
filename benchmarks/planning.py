"""Runs a real build up to its first shard: `python -m benchmarks.planning SOURCE OUT`."""

import os
import shutil
import sys
from typing import Any, NoReturn

from shardline.pipeline import cli, runners


def _leave(*arguments: Any) -> None:
    shutil.rmtree(sys.argv[-1], ignore_errors=True)
    os._exit(0)


def _run(*arguments: Any, run: Any = runners.run) -> NoReturn:
    from shardline.transforms import forks, shard_writer  # not before the command imports them

    shard_writer.write_shard = forks.Forks.call = _leave
    run(*arguments)
    raise RuntimeError("The build was not stopped at its first shard.")


if __name__ == "__main__":
    runners.run = _run
    sys.argv[1:] = ["build", sys.argv[1], "--output", sys.argv[2]]
    cli.main()
