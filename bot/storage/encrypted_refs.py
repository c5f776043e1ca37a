"""Encrypted files in commits under refs/proofbot/. These refs trigger no workflow."""

import os
import secrets
import time
import zlib
from collections.abc import Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from bot.errors import InputError, ProofbotError
from bot.git.mirror import COMMITTER_EMAIL, COMMITTER_NAME
from bot.github.remote import GitHubRemote
from bot.masking import register_secret

STATE_KEY_VARIABLE = "PROOFBOT_STATE_KEY"
STATE_REF_PREFIX = "refs/proofbot"
STATE_FORMAT_VERSION = 1
MIN_KEY_CHARS = 32
NONCE_BYTES = 12


class DecryptionError(ProofbotError):
    """The key is wrong, or the state was modified or moved. AES-GCM cannot distinguish these."""


class StateCipher:
    """Authenticated encryption with key rotation: the first key encrypts, and any key decrypts."""

    def __init__(self, comma_separated_keys: str) -> None:
        keys = [key.strip() for key in comma_separated_keys.split(",") if key.strip()]
        if not keys or min(map(len, keys)) < MIN_KEY_CHARS:
            raise InputError(
                f"{STATE_KEY_VARIABLE} must be a secret of at least {MIN_KEY_CHARS} characters. "
                "Generate one with `proofbot init` or `openssl rand -hex 32`."
            )
        for key in keys:
            register_secret(key)
        self._ciphers = [AESGCM(_derive_key(key, b"proofbot state")) for key in keys]
        # A cache entry is not worth migrating, so it has only the first key.
        self.cache_key = _derive_key(keys[0], b"proofbot cache")

    def encrypt_data(self, plaintext: bytes, location: str) -> bytes:
        """Compress and encrypt `plaintext`, with `location` as associated data."""
        nonce = os.urandom(NONCE_BYTES)
        compressed = zlib.compress(plaintext, 1)
        return nonce + self._ciphers[0].encrypt(nonce, compressed, location.encode())

    def decrypt_data(self, encrypted_data: bytes, location: str) -> tuple[bytes, bool]:
        """Return the plaintext and whether the first key encrypted it, or raise DecryptionError."""
        nonce, ciphertext = encrypted_data[:NONCE_BYTES], encrypted_data[NONCE_BYTES:]
        for cipher in self._ciphers:
            try:
                compressed = cipher.decrypt(nonce, ciphertext, location.encode())
            except InvalidTag, ValueError:
                continue
            return zlib.decompress(compressed), cipher is self._ciphers[0]
        raise DecryptionError(
            f"The state at {location} cannot be opened with {STATE_KEY_VARIABLE}: decryption "
            "failed. Nothing was changed. If the key was rotated, append the old key after a "
            "comma. If the state was modified or its key is lost, delete that ref to reset it."
        )


class EncryptedRefs:
    """Reads and writes the encrypted files of one repository's state refs.

    `remote` must have a dedicated mirror that no sandbox can read. `repository_id` must stay the
    same when the repository is renamed, because it is part of the associated data.
    """

    def __init__(self, remote: GitHubRemote, cipher: StateCipher, repository_id: str) -> None:
        self.remote = remote
        self._git = remote.mirror.git
        self._cipher = cipher
        self._repository_id = repository_id

    def fetch_refs(self, namespace: str = "") -> dict[str, str]:
        """Fetch the state refs under `namespace` (default: all), and return each one's commit."""
        prefix = f"{STATE_REF_PREFIX}/{namespace}".rstrip("/")
        with self.remote.mirror.lock:
            self.remote.fetch_refs(f"+{prefix}/*:{prefix}/*", options=("--depth=1", "--prune"))
            output = self._git.read_output(
                "for-each-ref", "--format=%(refname) %(objectname)", prefix
            )
        return dict(line.split() for line in output.splitlines())

    def read_files(self, ref: str, commit: str, *names: str) -> tuple[list[bytes], bool]:
        """Return the plaintext of each of `names`, and whether all use the current key."""
        object_names = "".join(f"{commit}:{name}\n" for name in ("format", *names))
        output = self._git.run_command("cat-file", "--batch", stdin=object_names.encode()).stdout
        version, *encrypted_files = _parse_batch_output(output)
        if version.strip().isdigit() and int(version) > STATE_FORMAT_VERSION:
            raise ProofbotError(
                f"The state at {ref} has format {int(version)}, from a newer Proofbot; this "
                f"version supports formats up to {STATE_FORMAT_VERSION}. Upgrade Proofbot. "
                "Nothing was changed."
            )
        results = [
            self._cipher.decrypt_data(content, self._build_associated_data(ref, name))
            for name, content in zip(names, encrypted_files, strict=True)
        ]
        plaintexts = [plaintext for plaintext, _ in results]
        return plaintexts, all(uses_current_key for _, uses_current_key in results)

    def commit_files(self, ref: str, parent: str, files: Mapping[str, bytes | None]) -> str:
        """Commit `files`, encrypted for `ref`, on top of `parent`, and return the commit id.

        A value of None deletes that file. `ref` itself is not updated.
        """
        temporary_ref = f"refs/scratch/{secrets.token_hex(8)}"
        committer = f"{COMMITTER_NAME} <{COMMITTER_EMAIL}> {int(time.time())} +0000"
        commands = [
            f"commit {temporary_ref}\nmark :1\ncommitter {committer}\n".encode(),
            _encode_fast_import_data(b"Proofbot's encrypted state\n"),
        ]
        if parent:
            commands.append(f"from {parent}\n".encode())
        commands += _encode_fast_import_file("format", b"%d\n" % STATE_FORMAT_VERSION)
        for name, plaintext in files.items():
            if plaintext is None:
                commands.append(f"D {name}\n".encode())
            else:
                location = self._build_associated_data(ref, name)
                content = self._cipher.encrypt_data(plaintext, location)
                commands += _encode_fast_import_file(name, content)
        commands.append(b"\nget-mark :1\n")
        return self._git.read_output("fast-import", "--quiet", stdin=b"".join(commands))

    def _build_associated_data(self, ref: str, name: str) -> str:
        # Existing state is authenticated with this exact format.
        return f"{ref} ({self._repository_id}, {name})"


def _derive_key(secret: str, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, None, purpose).derive(secret.encode())


def _parse_batch_output(output: bytes) -> list[bytes]:
    """Return the content of each object in `git cat-file --batch` output, empty if missing."""
    contents, header_start = [], 0
    while header_start < len(output):
        header_end = output.index(b"\n", header_start)
        header = output[header_start:header_end]
        # -1 cancels the newline after the content, which a missing object lacks.
        size = -1 if header.endswith(b"missing") else int(header.split()[2])
        contents.append(output[header_end + 1 : header_end + 1 + size])
        header_start = header_end + size + 2
    return contents


def _encode_fast_import_file(name: str, content: bytes) -> list[bytes]:
    return [f"M 644 inline {name}\n".encode(), _encode_fast_import_data(content)]


def _encode_fast_import_data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)
