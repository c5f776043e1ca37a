"""A client of the Actions cache service, which stores immutable blobs by key and version.

It replaces `actions/cache`, which extracts an entry with `tar -P`. With that action, any workflow
that can write the cache can overwrite any file of the job that has Proofbot's secrets.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO
from urllib.parse import urljoin

import msgspec
import requests

from bot.errors import ProofbotError
from bot.masking import register_secret

SERVICE_PATH = "/twirp/github.actions.results.api.v1.CacheService"
CHUNK_BYTES = 2**20
TIMEOUT_SEC = 30


class CacheError(ProofbotError):
    """An entry cannot be read or written. The job continues without it."""


class CacheAccessDenied(CacheError):
    """The job's event or `cache-mode` forbids the operation, or the key exists."""


class _ServiceResponse(msgspec.Struct):
    ok: bool = False
    message: str = ""
    signed_download_url: str = ""
    signed_upload_url: str = ""


@dataclass(frozen=True)
class CacheReservation:
    key: str
    version: str
    upload_url: str = field(repr=False)


@dataclass(frozen=True)
class ActionsCacheClient:
    url: str
    token: str = field(repr=False)

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> ActionsCacheClient | None:
        """Return None if the runner's URL or token for the service is not set."""
        url, token = environ.get("ACTIONS_RESULTS_URL"), environ.get("ACTIONS_RUNTIME_TOKEN")
        if not (url and token):
            return None
        register_secret(token)
        return cls(url, token)

    def find_download_url(self, key_prefix: str, version: str) -> str | None:
        """Return the URL of the newest entry that matches, among those that this job may read."""
        response = self._call_service(
            "GetCacheEntryDownloadURL", key=key_prefix, restore_keys=[key_prefix], version=version
        )
        return response.signed_download_url if response.ok else None

    def download_entry(self, url: str) -> Iterator[bytes]:
        with _convert_errors(), requests.get(url, stream=True, timeout=TIMEOUT_SEC) as response:
            response.raise_for_status()
            yield from response.iter_content(CHUNK_BYTES)

    def reserve_entry(self, key: str, version: str) -> CacheReservation:
        response = self._call_service("CreateCacheEntry", key=key, version=version)
        if not response.ok:
            raise CacheAccessDenied(response.message or "The cache service rejected the key.")
        return CacheReservation(key, version, response.signed_upload_url)

    def upload_entry(self, reservation: CacheReservation, content: BinaryIO) -> None:
        """Upload `content` from its start, in one request. The blob store accepts 5,000 MiB."""
        content.seek(0)
        with _convert_errors():
            requests.put(
                reservation.upload_url,
                content,
                headers={"x-ms-blob-type": "BlockBlob"},
                timeout=TIMEOUT_SEC,
            ).raise_for_status()
        response = self._call_service(
            "FinalizeCacheEntryUpload",
            key=reservation.key,
            version=reservation.version,
            size_bytes=str(content.tell()),
        )
        if not response.ok:
            raise CacheError(response.message or "The cache service rejected the upload.")

    def _call_service(self, method: str, **fields: str | list[str]) -> _ServiceResponse:
        with _convert_errors():
            response = requests.post(
                urljoin(self.url, f"{SERVICE_PATH}/{method}"),
                json=fields,
                headers={"Authorization": f"Bearer {self.token}"},
                timeout=TIMEOUT_SEC,
            )
            if response.status_code in (403, 409):
                raise CacheAccessDenied(f"{method} was denied with HTTP {response.status_code}.")
            response.raise_for_status()
            return msgspec.json.decode(response.content, type=_ServiceResponse)


@contextmanager
def _convert_errors() -> Iterator[None]:
    """Raise CacheError without the original message, which contains a signed URL."""
    try:
        yield
    except (requests.RequestException, msgspec.DecodeError) as error:
        response = getattr(error, "response", None)
        cause = type(error).__name__ if response is None else f"HTTP {response.status_code}"
        raise CacheError(f"The request to the cache service failed ({cause}).") from None
