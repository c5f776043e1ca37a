"""Finds the user's toolchain directories that can be mounted without exposing private files."""

# PATH can list inaccessible directories, for which pathlib raises and os.path returns False.
# ruff: noqa: PTH110, PTH113, PTH114, PTH115, PTH118, PTH207

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path

SYSTEM_DIRECTORIES = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")

# One of these next to bin/ indicates that the parent directory contains only an installation.
_INSTALLATION_MARKERS = (
    *("pyvenv.cfg", "conda-meta", "lib/python3*/os.py", "include/node", "pkg/tool", "lib/jvm.cfg"),
    *("lib/rustlib", "lib/ruby", "bin/m2.conf", "lib/gradle-*", "jre/lib/rt.jar"),
)
_PROJECT_MARKERS = (".git", ".env", ".credentials")
_BIN_DIRECTORY_NAMES = ("bin", "sbin", "shims", "condabin")
_BIN_SIBLINGS = ("lib", "lib64", "libexec", "pyvenv.cfg")
_HOMEBREW_DIRECTORIES = (
    "Cellar",
    "opt",
    "share",
    "Frameworks",
    "etc/ca-certificates",
    "etc/openssl@3",
)

_CREDENTIAL_FILES = (
    *(".env", ".netrc", ".npmrc", "npmrc", "etc/npmrc", "lib/node_modules/npm/npmrc"),
    *("npm/npmrc", "pip.conf"),
    *("etc/pip.conf", ".condarc", "condarc", "credentials", "credentials.toml", "uv.toml"),
    *("vars", "conda-meta/state", "bin/postactivate"),
)
_NESTED_INSTALLATIONS = ("versions/*", "versions/*/envs/*", "envs/*", "installs/*/*", "node/*/*")
# With this hook, `pip install` fails where pyenv cannot write its shims.
_PYENV_REHASH_HOOK = "pyenv.d/exec/pip-rehash.bash"

# Variables that name a toolchain's directory, each with its default relative to HOME.
_TOOLCHAIN_ROOT_VARIABLES = frozendict(
    {
        "PYENV_ROOT": ".pyenv",
        "RBENV_ROOT": ".rbenv",
        "RUSTUP_HOME": ".rustup",
        "ASDF_DATA_DIR": ".asdf",
        "MISE_DATA_DIR": ".local/share/mise",
        **dict.fromkeys(("ASDF_DIR", "JAVA_HOME", "GOROOT", "DOTNET_ROOT", "ANDROID_HOME"), ""),
        "RUNNER_TOOL_CACHE": "",
    }
)
CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "NIX_SSL_CERT_FILE"),
)
_PASSTHROUGH_VARIABLES = ("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "LD_LIBRARY_PATH")
_PRIVATE_PATH_VARIABLES = (
    *("PROOFBOT_HOME", "PROOFBOT_PRIVATE_KEY_FILE", "GOOGLE_APPLICATION_CREDENTIALS"),
    *("RUNNER_TEMP", "GITHUB_WORKSPACE"),
)


@dataclass(frozen=True)
class Toolchains:
    search_path: Sequence[str]
    env: Mapping[str, str]
    # Paths to mount read-only, and paths to hide inside those or inside system directories.
    readable_paths: Sequence[Path]
    hidden_paths: Sequence[Path]
    # The real path of each readable path that was found through a symbolic link.
    symlinks: Mapping[Path, Path]


def find_toolchains(environ: Mapping[str, str], cwd: Path) -> Toolchains:
    scanner = _ToolchainScanner(environ, cwd)
    env = {name: environ[name] for name in _PASSTHROUGH_VARIABLES if name in environ}
    for name, path in _list_path_variables(environ, scanner.home):
        if scanner.add_readable_path(path):
            env[name] = str(path)
    path_entries = map(Path, environ.get("PATH", os.defpath).split(os.pathsep))
    search_path = [
        str(entry)
        for entry in path_entries
        if entry.is_absolute() and scanner.add_bin_directory(entry)
    ]
    for directory in Path("/opt").glob("*/bin"):
        scanner.add_bin_directory(directory)
    scanner.add_symlink_targets(Path("/etc/alternatives"))
    for root in sorted(scanner.readable_paths):
        scanner.add_linked_installations(root)
    # Proofbot's own interpreter opens the sandbox's ports.
    scanner.add_bin_directory(Path(sys.executable).resolve().parent)
    cargo_home = Path(environ.get("CARGO_HOME", "/usr/local/cargo"))
    roots = [Path("/usr"), Path("/usr/local"), cargo_home, *scanner.readable_paths]
    hidden_paths = {
        *scanner.private_paths,
        *(file.resolve() for root in roots for file in _list_credential_files(root)),
    }
    search_path = list(dict.fromkeys([*search_path, "/usr/bin", "/bin"]))
    return Toolchains(
        search_path, env, sorted(scanner.readable_paths), sorted(hidden_paths), scanner.symlinks
    )


def _list_path_variables(environ: Mapping[str, str], home: Path) -> Iterator[tuple[str, Path]]:
    for name in (*_TOOLCHAIN_ROOT_VARIABLES, *CERTIFICATE_VARIABLES):
        if environ.get(name, "").startswith("/"):
            yield name, Path(environ[name])
        elif default_path := _TOOLCHAIN_ROOT_VARIABLES.get(name):
            yield name, home / default_path
    # Under sudo, or with HOME changed, rustup's toolchains are still next to ~/.cargo.
    if "RUSTUP_HOME" not in environ and (
        rustup := shutil.which("rustup", path=environ.get("PATH"))
    ):
        yield "RUSTUP_HOME", Path(rustup).parent.parent.with_name(".rustup")


def _list_credential_files(root: Path) -> Iterator[Path]:
    nested_installations = (
        name for pattern in _NESTED_INSTALLATIONS for name in glob(pattern, root_dir=root)
    )
    for directory in (".", *nested_installations):
        files = (f"{root}/{directory}/{name}" for name in (*_CREDENTIAL_FILES, _PYENV_REHASH_HOOK))
        yield from map(Path, filter(os.path.isfile, files))


class _ToolchainScanner:
    def __init__(self, environ: Mapping[str, str], cwd: Path) -> None:
        self.home = Path(environ.get("HOME") or Path.home()).resolve()
        self.readable_paths: set[Path] = set()
        self.symlinks: dict[Path, Path] = {}
        self._bin_directory_results: dict[Path, bool] = {}
        cwd = cwd.resolve()
        # A home directory under version control is not a project.
        checkouts = [
            directory
            for directory in (cwd, *cwd.parents)
            if _has_any_match(directory, [".git"]) and directory not in (self.home, Path("/"))
        ]
        self._checkouts = checkouts[:1]
        configured_paths = (
            Path(environ[name]).resolve() for name in _PRIVATE_PATH_VARIABLES if environ.get(name)
        )
        private_paths = (self.home, *self._checkouts, *configured_paths)
        self.private_paths = [path for path in private_paths if os.path.exists(path)]
        shared_directories = (
            ".local/share",
            ".local/state",
            ".config",
            ".cache",
            ".cargo/registry",
        )
        self._protected_paths = [
            *private_paths,
            *map(Path, ("/tmp", "/etc", "/root", "/home", "/run", "/var")),
            *(self.home / name for name in shared_directories),
        ]

    def add_readable_path(self, path: Path) -> bool:
        """Expose `path` unless it contains a protected path, and return whether it is exposed."""
        if not os.path.exists(path):
            return False
        real_path = path.resolve()
        if any(
            protected_path.is_relative_to(real_path) for protected_path in self._protected_paths
        ):
            return False
        self.readable_paths.add(real_path)
        if (normalized_path := Path(os.path.normpath(path))) != real_path:
            self.symlinks[normalized_path] = real_path
        return True

    def add_bin_directory(self, directory: Path) -> bool:
        """Expose `directory` and its programs' dependencies. Return whether it is exposed."""
        if directory not in self._bin_directory_results:
            is_exposed = self._can_expose_directory(directory) and self.add_readable_path(directory)
            self._bin_directory_results[directory] = is_exposed
            if is_exposed:
                self._add_installation(directory.resolve())
                self._add_installation(directory)
                self.add_symlink_targets(directory)
        return self._bin_directory_results[directory]

    def add_symlink_targets(self, directory: Path) -> None:
        """Expose the targets of links in `directory`, such as programs from pipx or uv."""
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in filter(os.DirEntry.is_symlink, entries):
                target = os.path.normpath(os.path.join(directory, os.readlink(entry)))
                if not target.startswith(("/usr/", "/etc/", "/bin/", "/sbin/", "/lib/", "/nix/")):
                    self._add_executable(Path(target))

    def add_linked_installations(self, root: Path) -> None:
        """Expose the installations that a version manager in `root` has as symbolic links."""
        for pattern in _NESTED_INSTALLATIONS:
            for name in glob(pattern, root_dir=root):
                if os.path.islink(link := root / name):
                    self.add_bin_directory(link.resolve() / "bin")

    def _add_executable(self, program: Path) -> None:
        if not (os.path.isfile(program) and os.access(program, os.X_OK)):
            return
        if "node_modules" in program.parts and not self._is_in_checkout(program):
            self.add_readable_path(Path(*program.parts[: program.parts.index("node_modules") + 1]))
        elif program.parent.name in _BIN_DIRECTORY_NAMES:
            self.add_bin_directory(program.parent)
        elif program.is_relative_to("/opt") and not _has_any_match(
            Path(*program.parts[:3]), _PROJECT_MARKERS
        ):
            self.add_readable_path(Path(*program.parts[:3]))
        elif not self._is_in_checkout(program):
            self.add_readable_path(program)

    def _can_expose_directory(self, directory: Path) -> bool:
        if not os.access(directory, os.R_OK | os.X_OK) or _has_any_match(directory, [".git"]):
            return False
        if directory.name not in _BIN_DIRECTORY_NAMES and _has_any_match(
            directory, _PROJECT_MARKERS
        ):
            return False
        # The checkout's own programs would test the checkout, not the tree in the sandbox.
        return not self._is_in_checkout(directory) or _has_any_match(
            directory.parent, ["pyvenv.cfg", "conda-meta"]
        )

    def _add_installation(self, directory: Path) -> None:
        prefix = directory.parent
        is_shared_prefix = prefix in (self.home, Path("/"), Path("/usr"))
        if directory.name not in _BIN_DIRECTORY_NAMES or is_shared_prefix:
            return
        if interpreter_directory := _find_base_interpreter_directory(prefix):
            self.add_bin_directory(interpreter_directory)
        is_installation = _has_any_match(prefix, _INSTALLATION_MARKERS)
        is_project = _has_any_match(prefix, _PROJECT_MARKERS)
        can_expose_prefix = (is_installation or prefix.parent == Path("/opt")) and not is_project
        # Version managers and Homebrew are git checkouts, but not projects.
        if _has_any_match(prefix, ["Cellar"]):
            sibling_names: Sequence[str] = (*_BIN_SIBLINGS, *_HOMEBREW_DIRECTORIES)
        elif (can_expose_prefix or directory.name == "shims") and self.add_readable_path(prefix):
            sibling_names = ()
        else:
            sibling_names = _BIN_SIBLINGS if is_installation or not is_project else ()
        for name in sibling_names:
            self.add_readable_path(prefix / name)

    def _is_in_checkout(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(checkout) for checkout in self._checkouts)


def _find_base_interpreter_directory(venv: Path) -> Path | None:
    with suppress(OSError):
        settings = (venv / "pyvenv.cfg").read_text(errors="replace")
        if home := re.search(r"^home *= *(/.*)", settings, re.MULTILINE):
            return Path(home[1].strip())
    return None


def _has_any_match(directory: Path, patterns: Iterable[str]) -> bool:
    return any(glob(pattern, root_dir=directory) for pattern in patterns)
