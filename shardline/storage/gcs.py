"""A Google Cloud Storage bucket through Google's library, which finds the credentials."""

import errno
import http.client
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, BinaryIO
from urllib.parse import quote

import google.auth
import requests
import urllib3
from google.api_core.exceptions import Forbidden, GoogleAPICallError, NotFound, Unauthorized
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession
from google.auth.transport.requests import Request as TokenRequest
from google.cloud.storage import Blob, Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

from shardline.errors import InputError
from shardline.storage import bucket, overlap
from shardline.storage.bucket import Page, Part, Request
from shardline.storage.entry import Entry

CHUNK_BYTES = 32 << 20  # of an upload, held in memory

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_FIELDS = "items(name,size,crc32c,generation,updated),prefixes,nextPageToken"
_BROKEN = (
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    ConnectionError,
    TransportError,
    DataCorruption,
)
_SIGN_IN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"


def _credentials() -> Any:
    if os.environ.get("STORAGE_EMULATOR_HOST"):
        return AnonymousCredentials()
    try:
        with warnings.catch_warnings(
            action="ignore"
        ):  # of a quota project, which storage needs not
            return google.auth.default([_SCOPE])[0]
    except DefaultCredentialsError:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise
        return AnonymousCredentials()


class Gcs:
    origin = ""
    authorities: str | None = None

    def __init__(self, name: str) -> None:
        self._name = name
        self._credentials: Any = None
        timeout = bucket.CONNECT_SECONDS, bucket.SILENCE_SECONDS
        self._once: dict[str, Any] = {"retry": None, "timeout": timeout}

    def locate(self) -> None:
        # Else a thread of the library asks for the bucket's metadata, only to label its traces.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        self._credentials, self._token_request = _credentials(), TokenRequest()
        session = AuthorizedSession(self._credentials, max_refresh_attempts=self._is_signed_in())
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=overlap.MOST_THREADS))
        client = Client(project=None, credentials=self._credentials, _http=session)
        self.origin = client.api_endpoint
        try:
            self._bucket = client.bucket(self._name)
        except (ValueError, IndexError):
            raise InputError(f"gs://{self._name} is not a bucket's name. Check it.") from None
        try:
            # A listing, since the roles for objects may not read the bucket's own metadata.
            with suppress(Forbidden, Unauthorized):
                self.page("", False, 1, None)
        except NotFound:
            raise bucket.missing_bucket(f"gs://{self._name}") from None

    def _is_signed_in(self) -> bool:
        return not isinstance(self._credentials, AnonymousCredentials)

    def _refusal(self, answer: str) -> str:
        if self._is_signed_in():
            return f"Cloud Storage denied access with these credentials ({answer})"
        return f"No Google credentials were found ({_SIGN_IN}), and this is not public"

    def failure(self, error: Exception) -> OSError | None:
        if isinstance(error, GoogleAPICallError | InvalidResponse):
            status = error.response.status_code if error.response is not None else 500
            code = http.client.responses.get(status, str(status))
            return bucket.of_status(status, code, self._refusal)
        if isinstance(error, _BROKEN) or getattr(error, "retryable", False):
            return bucket.unreachable(error)
        if isinstance(error, GoogleAuthError):
            kind = type(error).__name__
            return bucket.no_access(f"The Google credentials cannot be used ({kind}; {_SIGN_IN})")
        return None

    def _entry(self, blob: Blob) -> Entry:
        fingerprint = f"{blob.size:x}-{blob.crc32c}-{blob.generation}"
        address = f"gs://{self._name}/{blob.name}"
        return Entry(address, blob.size, fingerprint, blob.updated.timestamp())

    def stat(self, name: str) -> Entry:
        if blob := self._bucket.get_blob(name, **self._once):
            return self._entry(blob)
        raise FileNotFoundError(errno.ENOENT, "No such object")

    def page(self, prefix: str, is_deep: bool, length: int, token: str | None) -> Page:
        listing = self._bucket.list_blobs(
            prefix=prefix,
            delimiter=None if is_deep else "/",
            page_size=length,
            page_token=token,
            fields=_FIELDS,
            **self._once,
        )
        page = next(listing.pages)
        return Page(list(map(self._entry, page)), list(page.prefixes), listing.next_page_token)

    def get(self, name: str, part: Part | None) -> bytes:
        if part is None:
            return self._bucket.blob(name).download_as_bytes(**self._once)
        generation = _generation(part.file)
        blob = self._bucket.blob(name, generation=generation)
        data = blob.download_as_bytes(
            start=part.start,
            end=part.end - 1,
            raw_download=True,
            if_generation_match=generation,
            checksum=None,
            **self._once,
        )
        if blob.content_encoding == "gzip" and not name.endswith("gz"):
            raise InputError(
                f"{part.file.address} is stored with Content-Encoding: gzip, so it cannot be read "
                "in parts. Upload it again without -z or -Z."
            )
        return data

    def request(self, name: str, part: Part | None) -> Request:
        path = f"/download/storage/v1/b/{self._name}/o/{quote(name, safe='')}?alt=media"
        headers = {}
        if part:
            generation = _generation(part.file)
            path += f"&generation={generation}&ifGenerationMatch={generation}"
            # Without this, an object stored with gzip encoding comes unpacked and whole.
            headers = {"Range": part.range, "Accept-Encoding": "gzip"}
        self._credentials.before_request(self._token_request, "GET", self.origin + path, headers)
        return Request(path, headers)

    def put(self, name: str, file: BinaryIO, size: int, only_if_new: bool) -> None:
        self._bucket.blob(name, chunk_size=CHUNK_BYTES).upload_from_file(
            file, size=size, if_generation_match=0 if only_if_new else None, **self._once
        )

    def copy(self, name: str, target: str) -> None:
        """Of any size: the store says whether it needs another call."""
        source, copy = self._bucket.blob(name), self._bucket.blob(target)
        token = None
        while token := copy.rewrite(source, token, **self._once)[0]:
            pass

    def delete(self, name: str) -> None:
        self._bucket.delete_blob(name, **self._once)

    def delete_together(self, names: Sequence[str]) -> set[str]:
        return set()  # the library's batches do not say which of their requests failed


def _generation(file: Entry) -> int:
    return int(file.fingerprint.rpartition("-")[2])
