"""Where batches wait between the stages of a job. Beam carries the ticket."""

import itertools
import pickle
from typing import Any


class Shelf:
    """For workers anywhere: the ticket is the batch itself, pickled."""

    def put(self, batch: list[Any]) -> bytes:
        return pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)

    def take(self, ticket: bytes) -> list[Any]:
        return pickle.loads(ticket)


class InMemory(Shelf):
    """For the local runner alone, whose workers share a process and never retry.

    Pickling would be a third of all that a small record costs.
    """

    def __init__(self) -> None:
        self._batches: dict[bytes, list[Any]] = {}
        self._numbers = itertools.count()

    def put(self, batch: list[Any]) -> bytes:
        ticket = next(self._numbers).to_bytes(8)
        self._batches[ticket] = batch
        return ticket

    def take(self, ticket: bytes) -> list[Any]:
        return self._batches.pop(ticket)
