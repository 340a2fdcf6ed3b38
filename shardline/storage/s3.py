"""An S3 bucket through boto3, which finds the credentials, the endpoint and the region."""

import errno
from collections.abc import Sequence
from datetime import datetime
from typing import Any, BinaryIO
from urllib.parse import quote, urlsplit

import boto3
import botocore.session
import urllib3
from boto3.s3.transfer import TransferConfig
from botocore import UNSIGNED, exceptions
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.utils import parse_timestamp

from shardline.errors import InputError
from shardline.storage import bucket, overlap
from shardline.storage.bucket import Page, Part, Request
from shardline.storage.entry import Entry

# Past this size an upload goes in parts, side by side. boto3 aborts them if one fails.
PARTS = TransferConfig(
    multipart_threshold=32 << 20, multipart_chunksize=16 << 20, max_concurrency=4
)

_PASSING = {"RequestTimeout", "ConditionalRequestConflict", "BadDigest", "IncompleteBody"}
_BAD_TOKEN = {"ExpiredToken", "InvalidToken", "TokenRefreshRequired"}
_BROKEN = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
)
# The others may quote a key, a header or a program's output.
_SAFE_TO_SHOW = (
    exceptions.ProfileNotFound,
    exceptions.PartialCredentialsError,
    exceptions.ConfigParseError,
    exceptions.MissingDependencyException,
)
_SIGN_IN = "set AWS_PROFILE or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run `aws sso login`"


def _send_at_once(request: Any, **_: Any) -> None:
    """boto3 asks leave before it sends a body, which doubles the time of a small upload."""
    size = request.headers.get("X-Amz-Decoded-Content-Length") or request.headers["Content-Length"]
    if int(size) < 1 << 20:
        request.headers.pop("Expect", None)


def _time(text: str) -> datetime:
    """botocore's parser alone takes most of the time of a listing."""
    try:
        return datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return parse_timestamp(text)


class S3:
    origin = ""
    authorities: str | None = None

    def __init__(self, name: str) -> None:
        self._name = name
        self._credentials: Any = None

    def locate(self) -> None:
        settings = botocore.session.get_session()
        settings.get_component("response_parser_factory").set_parser_defaults(
            timestamp_parser=_time
        )
        session = boto3.Session(botocore_session=settings)
        self.authorities = settings.get_config_variable("ca_bundle")
        self._credentials = session.get_credentials()
        region = self._connect(session, None)
        if region and region != self._client.meta.region_name:
            self._connect(session, region)

    def _connect(self, session: boto3.Session, region: str | None) -> str | None:
        """Returns the region that the bucket says it is in, as it does even when it refuses."""
        config = Config(
            signature_version=None if self._credentials else UNSIGNED,
            connect_timeout=bucket.CONNECT_SECONDS,
            read_timeout=bucket.SILENCE_SECONDS,
            retries={"total_max_attempts": 1},
            max_pool_connections=overlap.MOST_THREADS,
            s3={"payload_signing_enabled": False},  # as over HTTPS: a CRC guards each upload
        )
        self._client = session.client("s3", region, config=config)
        self._client.meta.events.register("before-send.s3.PutObject", _send_at_once)
        self._client.meta.events.register("before-send.s3.HeadBucket", self._note_place)
        try:
            answer = self._client.head_bucket(Bucket=self._name)["ResponseMetadata"]
        except exceptions.ParamValidationError:
            raise InputError(f"s3://{self._name} is not a bucket's name. Check it.") from None
        except exceptions.ClientError as error:
            answer = error.response["ResponseMetadata"]
            if error.operation_name != "HeadBucket" or answer["HTTPStatusCode"] > 404:
                raise
            if answer["HTTPStatusCode"] == 404:
                raise bucket.missing_bucket(f"s3://{self._name}") from None
        return answer["HTTPHeaders"].get("x-amz-bucket-region")

    def _note_place(self, request: Any, **_: Any) -> None:
        url = urlsplit(request.url)
        self.origin, self._path = f"{url.scheme}://{url.netloc}", url.path.rstrip("/") + "/"
        self._host = url.netloc  # or the signer works it out twice for each request

    def _refusal(self, answer: str) -> str:
        if self._credentials:
            return f"S3 denied access with these credentials ({answer})"
        return f"No AWS credentials were found ({_SIGN_IN}), and this is not public"

    def failure(self, error: Exception) -> OSError | None:
        if isinstance(error, exceptions.ClientError):
            code = error.response.get("Error", {}).get("Code", "")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            if code in _PASSING or (status == 200 and code):  # a copy can fail after its 200
                return ConnectionError(errno.EIO, f"The store keeps failing ({code})")
            if code == "NoSuchBucket":  # not "no such object", which would be a reject
                return OSError(errno.EIO, "The bucket is gone")
            if code in _BAD_TOKEN:
                return bucket.no_access(self._refusal(code))
            if error.operation_name.startswith("AssumeRole") and status < 500:
                return bucket.no_access(f"The AWS role cannot be assumed ({code})")
            return bucket.of_status(status, code or str(status), self._refusal)
        if isinstance(error, _BROKEN):
            if type(error.__context__) is ValueError:  # of a header
                return bucket.no_access("The AWS credentials cannot be used (one has a line break)")
            return bucket.unreachable(error)
        if isinstance(error, _SAFE_TO_SHOW):
            return bucket.no_access(f"The AWS credentials cannot be used ({error})")
        if isinstance(error, exceptions.BotoCoreError):
            kind = type(error).__name__
            return bucket.no_access(f"The AWS credentials cannot be used ({kind}; {_SIGN_IN})")
        return None

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": name}

    def _entry(self, name: str, size: int, tag: str, modified: datetime) -> Entry:
        fingerprint = f"{size:x}-" + tag.strip('"')
        return Entry(f"s3://{self._name}/{name}", size, fingerprint, modified.timestamp())

    def stat(self, name: str) -> Entry:
        try:
            found = self._client.head_object(**self._at(name))
            return self._entry(name, found["ContentLength"], found["ETag"], found["LastModified"])
        except exceptions.ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] not in (400, 403):
                raise
        # HEAD gives no reason, and under a policy for one prefix it refuses what is only missing.
        try:
            files = self.page(name, True, 1, None).files
        except exceptions.ClientError as error:
            if error.response["Error"]["Code"] != "AccessDenied":
                raise
            files = self.page(f"{name}/", True, 1, None).files  # it may be that prefix itself
        if files and files[0].address == f"s3://{self._name}/{name}":
            return files[0]
        raise FileNotFoundError(errno.ENOENT, "No such object")

    def page(self, prefix: str, is_deep: bool, length: int, token: str | None) -> Page:
        found = self._client.list_objects_v2(
            Bucket=self._name,
            Prefix=prefix,
            MaxKeys=length,
            **({} if is_deep else {"Delimiter": "/"}),
            **({"ContinuationToken": token} if token else {}),
        )
        files = [
            self._entry(item["Key"], item["Size"], item["ETag"], item["LastModified"])
            for item in found.get("Contents", ())
        ]
        prefixes = [item["Prefix"] for item in found.get("CommonPrefixes", ())]
        return Page(files, prefixes, found.get("NextContinuationToken"))

    def get(self, name: str, part: Part | None) -> bytes:
        pinned = {"Range": part.range, "IfMatch": _tag(part.file)} if part else {}
        return self._client.get_object(**self._at(name), **pinned)["Body"].read()

    def request(self, name: str, part: Part | None) -> Request:
        path = self._path + quote(name)
        headers = {"Range": part.range, "If-Match": _tag(part.file)} if part else {}
        if not self._credentials:
            return Request(path, headers)
        request = AWSRequest("GET", self.origin + path, headers | {"Host": self._host})
        request.context["client_config"] = self._client.meta.config
        keys = self._credentials.get_frozen_credentials()
        S3SigV4Auth(keys, "s3", self._client.meta.region_name).add_auth(request)
        return Request(path, dict(request.headers.items()))

    def put(self, name: str, file: BinaryIO, size: int, only_if_new: bool) -> None:
        if only_if_new:
            self._client.put_object(**self._at(name), Body=file, IfNoneMatch="*")
        elif size < PARTS.multipart_threshold:
            self._client.put_object(**self._at(name), Body=file)
        else:
            self._client.upload_fileobj(file, self._name, name, Config=PARTS)

    def copy(self, name: str, target: str) -> None:
        try:
            self._client.copy_object(**self._at(target), CopySource=self._at(name))
        except exceptions.ClientError as error:
            if error.response["Error"]["Code"] not in ("InvalidRequest", "EntityTooLarge"):
                raise
            # Over 5 GB. The parts are copied inside the store too.
            self._client.copy(self._at(name), self._name, target, Config=PARTS)

    def delete(self, name: str) -> None:
        self._client.delete_object(**self._at(name))

    def delete_together(self, names: Sequence[str]) -> set[str]:
        wanted = [{"Key": name} for name in names if name.isprintable()]  # XML may alter others
        found = self._client.delete_objects(Bucket=self._name, Delete={"Objects": wanted})
        return {item["Key"] for item in found.get("Deleted", ())}


def _tag(file: Entry) -> str:
    return '"' + file.fingerprint.partition("-")[2] + '"'
