"""Bare GETs over kept connections, at a third of the processor time of a vendor's client.

A client spends half as long on a GET as a build spends on the photo. So it only signs these, and
takes over whenever anything is amiss.
"""

import http.client
import itertools
import os
import ssl
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests

from shardline.storage import bucket
from shardline.storage.bucket import Request
from shardline.storage.overlap import MOST_THREADS, PARALLEL_REQUESTS

_BROKEN = OSError, ValueError, http.client.HTTPException


def _ask(link: http.client.HTTPConnection, request: Request) -> None:
    if link.sock is None:
        link.connect()
        link.sock.settimeout(bucket.SILENCE_SECONDS)  # type: ignore[attr-defined]
    link.request("GET", request.path, headers=request.headers)


class PlainReader:
    def __init__(self, origin: str, authorities: str | None) -> None:
        self._idle: deque[http.client.HTTPConnection] = deque()
        self._lent, self._lock = 0, threading.Lock()
        self._host, self._tls = urlsplit(origin).netloc, None
        if origin.startswith("https:"):
            path = authorities or os.environ.get("REQUESTS_CA_BUNDLE") or requests.certs.where()
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._tls.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        proxies = requests.utils.get_environ_proxies(origin)
        self.is_usable = not requests.utils.select_proxy(origin, proxies)

    def _link(self) -> http.client.HTTPConnection:
        with self._lock:
            if self._idle:
                return self._idle.pop()
        seconds = bucket.CONNECT_SECONDS
        if self._tls:
            return http.client.HTTPSConnection(self._host, timeout=seconds, context=self._tls)
        return http.client.HTTPConnection(self._host, timeout=seconds)

    def _answer(self, link: http.client.HTTPConnection, request: Request) -> bytes | None:
        """None unless it is just what was asked for."""
        answer = link.getresponse()
        data = answer.read()
        if 300 <= answer.status <= 403:  # it would go the same way each time
            self.is_usable = False
        is_sound = answer.status == (206 if "Range" in request.headers else 200)
        return data if is_sound and answer.getheader("Content-Encoding") != "gzip" else None

    def get(self, request: Request) -> bytes | None:
        """None unless the answer is whole and just what was asked for."""
        link = self._link()
        try:
            _ask(link, request)
            data = self._answer(link, request)
        except _BROKEN:
            link.close()
            return None
        self._keep(link)
        return data

    @contextmanager
    def _borrowed(self, count: int) -> Iterator[list[http.client.HTTPConnection]]:
        """So many open connections, or none. A process may hold only so many sockets."""
        with self._lock:
            has_enough = count <= min(len(self._idle), MOST_THREADS - self._lent)
            links = [self._idle.pop() for _ in range(count * has_enough)]
            self._lent += len(links)
        try:
            yield links
        finally:
            with self._lock:
                self._lent -= len(links)
            for link in links:
                self._keep(link)

    def get_many(self, wanted: Iterable[Request], count: int) -> Iterator[bytes | None]:
        """As `get` of each, with the waits overlapping in this one thread.

        It gives up at the first broken answer, and at once unless enough connections are open:
        opening them one after another would take longer than threads do.
        """
        asked: deque[tuple[http.client.HTTPConnection, Request]] = deque()
        with self._borrowed(min(count, PARALLEL_REQUESTS)) as links:
            try:
                for link, request in zip(itertools.cycle(links), wanted, strict=False):
                    if len(asked) == len(links):
                        yield self._answer(*asked[0])
                        asked.popleft()
                    asked.append((link, request))
                    _ask(link, request)
                while asked:
                    yield self._answer(*asked[0])
                    asked.popleft()
            except _BROKEN:
                return
            finally:
                for link, _ in asked:  # its answer would be taken for the next request's
                    link.close()

    def _keep(self, link: http.client.HTTPConnection) -> None:
        if link.sock is not None:
            self._idle.append(link)

    def __del__(self) -> None:
        for link in self._idle:
            link.close()
