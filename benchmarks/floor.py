"""What no build can avoid: `python -m benchmarks.floor SOURCE SIZE RESIZER`.

It imports Beam, then reads, decodes and resizes every image on all cores. It runs no job, and
makes no record, checksum, statistic or file. A target below its time needs faster libraries.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.peers import CIFAR_RECORD, CORES, cifar_files, photos
from shardline import imports
from shardline.pipeline import cli
from shardline.recipe import Recipe

PHOTOS_AT_ONCE, RECORDS_AT_ONCE = 8, 1000


def count_resized(source: Path, recipe: Recipe) -> int:
    import numpy as np

    from shardline.pixels import processing

    def of_photos(paths: list[str]) -> int:
        stacks = [processing.decode_file(Path(path).read_bytes(), recipe) for path in paths]
        return len(processing.fitted(stacks, recipe))

    def of_records(part: tuple[str, int]) -> int:
        data = np.fromfile(part[0], np.uint8, RECORDS_AT_ONCE * CIFAR_RECORD, offset=part[1])
        planes = data.reshape(-1, CIFAR_RECORD)[:, 1:].reshape(-1, 3, 32, 32)
        stack = processing.of_samples(np.stack(tuple(planes.swapaxes(0, 1)), -1), recipe)
        return len(processing.fitted([stack], recipe)[0])

    with ThreadPoolExecutor(CORES) as pool:
        if files := cifar_files(source):
            step = RECORDS_AT_ONCE * CIFAR_RECORD
            parts = [(file, at) for file in files for at in range(0, os.path.getsize(file), step)]
            return sum(pool.map(of_records, parts))
        paths, step = [path for path, _, _ in photos(source)], PHOTOS_AT_ONCE
        return sum(
            pool.map(of_photos, (paths[at : at + step] for at in range(0, len(paths), step)))
        )


if __name__ == "__main__":
    cli.claim_process(["build"])
    imports.beam()
    recipe = Recipe.parse(int(sys.argv[2]), resizer=sys.argv[3], channels=3)
    print(count_resized(Path(sys.argv[1]), recipe), flush=True)
    os._exit(0)  # as the command does
