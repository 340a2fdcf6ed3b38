"""Times one shuffled epoch of float32 batches from a raw dataset's train split.

    python -m benchmarks.reading DATASET shardline|plain|tuned

`plain` parses a record at a time, as TensorFlow's tutorials do, and `tuned` adds AUTOTUNE to each
stage that takes it. Both get a shuffle buffer of as many records as shardline shuffles among.
"""

import argparse
import json
import time

import tensorflow as tf

import shardline
from shardline import shares, streaming
from shardline.dataset import Dataset

BATCH_SIZE = 128
EPOCHS = 5  # the median counts, because AUTOTUNE settles differently in each


def record_at_a_time(data: Dataset, parallel: int | None) -> tf.data.Dataset:
    train = data["train"]
    plan = shares.plan(train, 0, 1, equal=False, only_labelled=False)
    buffer = streaming.shuffle_buffer(plan)
    spec = {
        "image_raw": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        found = tf.io.parse_single_example(record, spec)
        samples = tf.io.decode_raw(found["image_raw"], tf.uint8)
        return tf.cast(tf.reshape(samples, data.manifest.layout.shape), tf.float32), found["label"]

    files = [train.stored.file(shard.records_file) for shard in train.split.shards]
    records = tf.data.TFRecordDataset(files, num_parallel_reads=parallel)
    batches = records.shuffle(buffer).map(parse, parallel).batch(BATCH_SIZE)
    return batches.prefetch(parallel) if parallel else batches


ENTRANTS = {
    "shardline": lambda data: data.load("train", batch_size=BATCH_SIZE),
    "plain": lambda data: record_at_a_time(data, None),
    "tuned": lambda data: record_at_a_time(data, tf.data.AUTOTUNE),
}


def epoch(batches: tf.data.Dataset) -> dict[str, float]:
    started = time.perf_counter()
    records = sum(tf.nest.flatten(batch)[0].shape[0] for batch in batches)
    return {"seconds": time.perf_counter() - started, "records": records}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset")
    parser.add_argument("entrant", choices=ENTRANTS)
    arguments = parser.parse_args()
    batches = ENTRANTS[arguments.entrant](shardline.open(arguments.dataset))
    epoch(batches)  # fills the page cache and starts the thread pools
    epochs = sorted((epoch(batches) for _ in range(EPOCHS)), key=lambda one: one["seconds"])
    print(json.dumps(epochs[EPOCHS // 2]))


if __name__ == "__main__":
    main()
