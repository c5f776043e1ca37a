"""Downloads objects with the Git LFS batch API."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched

import msgspec
import requests

from bot.git.command import FetchError
from bot.git.lfs import LfsPointer, store_lfs_object
from bot.git.mirror import Mirror

MEDIA_TYPE = "application/vnd.git-lfs+json"
BATCH_SIZE = 100
MAX_CONCURRENT_DOWNLOADS = 8
CHUNK_BYTES = 2**20
TIMEOUT_SEC = 60


class LfsServerUnavailable(FetchError):
    """The connection failed or the server reported a transient error."""


class _BatchAction(msgspec.Struct):
    href: str
    header: dict[str, str] | None = None


class _BatchObject(msgspec.Struct):
    oid: str
    actions: dict[str, _BatchAction] | None = None


class _BatchResponse(msgspec.Struct):
    objects: list[_BatchObject]


class LfsClient:
    """`headers` go to `endpoint` only. Each download uses the headers that the server returns."""

    def __init__(
        self, session: requests.Session, endpoint: str, headers: Mapping[str, str] = frozendict()
    ) -> None:
        self._session = session
        self._endpoint = endpoint.rstrip("/")
        self._headers = {"Accept": MEDIA_TYPE, "Content-Type": MEDIA_TYPE, **headers}

    def download_objects(self, mirror: Mirror, pointers: Sequence[LfsPointer]) -> None:
        """Store each object that the server has in the mirror's cache. Raise FetchError."""
        try:
            with ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS) as executor:
                for batch in batched(pointers, BATCH_SIZE, strict=False):
                    actions = self._request_batch(batch)
                    available = [pointer for pointer in batch if pointer.oid in actions]
                    list(executor.map(partial(self._download_object, mirror, actions), available))
        except requests.RequestException as error:
            # The exception's own message contains the signed download URL.
            message = f"The connection to the LFS server failed ({type(error).__name__})."
            raise LfsServerUnavailable(message) from error

    def _request_batch(self, pointers: Sequence[LfsPointer]) -> dict[str, _BatchAction]:
        response = self._session.post(
            f"{self._endpoint}/objects/batch",
            data=msgspec.json.encode({"operation": "download", "objects": pointers}),
            headers=self._headers,
            timeout=TIMEOUT_SEC,
        )
        _raise_for_status(response)
        try:
            objects = msgspec.json.decode(response.content, type=_BatchResponse).objects
        except msgspec.DecodeError as error:
            raise FetchError(f"The LFS server's response is invalid: {error}") from error
        return {
            entry.oid: entry.actions["download"]
            for entry in objects
            if entry.actions and "download" in entry.actions
        }

    def _download_object(
        self, mirror: Mirror, actions: Mapping[str, _BatchAction], pointer: LfsPointer
    ) -> None:
        action = actions[pointer.oid]
        with self._session.get(
            action.href, headers=action.header, stream=True, timeout=TIMEOUT_SEC
        ) as response:
            _raise_for_status(response)
            store_lfs_object(mirror, pointer, response.iter_content(CHUNK_BYTES))


def create_session(endpoint: str, proxy_url: str = "") -> requests.Session:
    """Return a session with the host's proxy and certificates, but not its `.netrc`."""
    session = requests.Session()
    settings = session.merge_environment_settings(endpoint, {}, None, None, None)
    session.trust_env = False
    session.verify = settings["verify"]
    session.proxies = {"all": proxy_url} if proxy_url else dict(settings["proxies"])
    return session


def _raise_for_status(response: requests.Response) -> None:
    if not response.ok:
        is_transient = response.status_code >= 500 or response.status_code in (408, 429)
        error_type = LfsServerUnavailable if is_transient else FetchError
        raise error_type(f"The LFS server responded with HTTP {response.status_code}.")
