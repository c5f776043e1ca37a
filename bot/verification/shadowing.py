"""Detects that checks import an installed copy of the project, and not the checkout's source.

An installed copy alone proves nothing, since test runners depend on packages such as `pluggy`.
So both copies are instrumented, and the checks run again to show which copy they execute.
"""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import replace
from itertools import accumulate, batched
from pathlib import Path

from msgspec import Struct

from bot.cancellation import CancellationToken
from bot.config.settings import Check
from bot.git.mirror import Mirror, TreeFiles
from bot.git.snapshot import Snapshot
from bot.sandbox.command import SandboxCommand
from bot.verification.results import CommandRecord
from bot.workspace.checkout import Checkout
from bot.workspace.sandbox_scripts import build_script

SCRIPTS_DIRECTORY = Path(__file__).with_name("scripts")
PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
SOURCE_DIRECTORIES = ("src", "lib", "python")
# A manifest in one of these directories does not define a package of the project.
NON_PROJECT_PATH_PATTERN = re.compile(
    r"(^|/)(tests?|testing|fixtures|node_modules|_?vendor|third_party)/"
)
# Matches paths relative to a manifest.
SUPPORT_PATH_PATTERN = re.compile(
    r"(^|/)(tests?|testing|docs?|examples?|benchmarks?|scripts|tools|fixtures|node_modules)/"
    r"|(^|/)(setup|conftest|noxfile|tests?|test_\w*)\.py$"
)
MAX_MANIFEST_BYTES = 2**20


class ProjectPackage(Struct, frozen=True):
    """`path` is the package's directory or module file, and `import_path` its installed name.

    If `distribution_name` is set, `import_path` is a guess that applies only to that distribution.
    """

    language: str
    path: str
    import_path: str
    distribution_name: str = ""


class InstalledCopy(Struct, frozen=True):
    """`distribution` is a name and version. `location` is a path in the sandbox.

    `is_inconclusive` means that the reruns did not show which copy the checks import.
    """

    package: ProjectPackage
    location: str
    distribution: str
    is_inconclusive: bool = False


def list_project_packages(mirror: Mirror, tree: str) -> list[ProjectPackage]:
    """Return the Python and Node.js packages that `tree` defines."""
    files = mirror.get_files(tree)
    paths = [path for path in files.list_files("") if not NON_PROJECT_PATH_PATTERN.search(path)]
    return [*_list_python_packages(files, paths), *_list_node_packages(files, paths)]


def find_shadowing_copies(
    checkout: Checkout,
    snapshot: Snapshot,
    packages: Sequence[ProjectPackage],
    check_runners: Sequence[tuple[Check, Callable[[], CommandRecord]]],
    cancel: CancellationToken,
) -> tuple[InstalledCopy, ...]:
    """Return the installed copies that the checks import or may import, in place of the source."""
    copies = {
        (copy.package.path, copy.location): copy
        for cwd in sorted({check.cwd for check, _ in check_runners})
        for copy in _find_installed_copies(checkout, packages, cwd, cancel)
    }
    candidates = dict(enumerate(copies.values()))
    inconclusive_indexes: set[int] = set()
    # Tests usually come last, and fail at once when they import the Python source.
    for _, run_check in reversed(check_runners):
        edit_source = True
        while candidates:
            checkout.restore_snapshot(snapshot, cancel)
            files = _instrument_copies(checkout, candidates, cancel, edit_source=edit_source)
            has_passed = run_check().passed
            imported_indexes = {
                index for index in candidates if _has_marker(checkout, "source", index)
            }
            candidates = {
                index: copy for index, copy in candidates.items() if index not in imported_indexes
            }
            if has_passed:
                if candidates:
                    inconclusive_indexes |= _find_uninstrumented_copies(checkout, files, cancel)
                break
            if imported_indexes:
                continue  # The check ended before it could import the remaining candidates.
            if edit_source and any(copy.package.language == "node" for copy in candidates.values()):
                edit_source = False  # A linter may have rejected the edited source.
                continue
            inconclusive_indexes |= candidates.keys()
            break
    shadowing_copies = [
        copy for index, copy in candidates.items() if _has_marker(checkout, "copy", index)
    ]
    return tuple(shadowing_copies) or tuple(
        replace(copy, is_inconclusive=True)
        for index, copy in candidates.items()
        if index in inconclusive_indexes
    )


def _find_installed_copies(
    checkout: Checkout, packages: Sequence[ProjectPackage], cwd: str, cancel: CancellationToken
) -> list[InstalledCopy]:
    """Return the copies of `packages` that differ from the checkout's, for a check in `cwd`."""
    arguments = [
        field
        for package in packages
        for field in (package.language, package.path, package.import_path)
    ]
    script = build_script(
        SCRIPTS_DIRECTORY / "find_installed_copies.sh", root=checkout.workdir, packages=arguments
    )
    command = SandboxCommand(script, cwd=cwd, split_stderr=True, max_captured_bytes=2**20)
    fields = checkout.run_command(command, cancel).output.split("\0")[:-1]
    copies = (
        InstalledCopy(packages[int(index)], location, distribution)
        for index, location, distribution in batched(fields, 3, strict=True)
    )
    return [
        copy
        for copy in copies
        if copy.package.distribution_name
        in ("", _normalize_name(copy.distribution.partition("-")[0]))
    ]


def _instrument_copies(
    checkout: Checkout,
    copies: Mapping[int, InstalledCopy],
    cancel: CancellationToken,
    *,
    edit_source: bool,
) -> dict[int, str]:
    """Make each copy and its source create a marker file when imported.

    Return the file that instruments each copy. `edit_source` allows edits to Node.js source.
    """
    arguments = [
        field
        for index, copy in copies.items()
        for field in (str(index), copy.package.language, copy.package.path, copy.location)
    ]
    script = build_script(
        SCRIPTS_DIRECTORY / "instrument_copies.sh",
        copies=arguments,
        edit_source="yes" if edit_source else "",
        python_hook=(SCRIPTS_DIRECTORY / "import_hook.py").read_text(),
    )
    command = SandboxCommand(script, split_stderr=True, max_captured_bytes=2**20)
    files = checkout.run_without_activation(command, cancel).output.split("\0")[:-1]
    return dict.fromkeys(copies, "") | dict(zip(copies, files, strict=False))


def _find_uninstrumented_copies(
    checkout: Checkout, files: Mapping[int, str], cancel: CancellationToken
) -> set[int]:
    """Return the keys of `files` that a check replaced or removed, as `npm ci` does."""
    script = build_script(
        SCRIPTS_DIRECTORY / "find_uninstrumented_copies.sh", files=list(files.values())
    )
    command = SandboxCommand(script, split_stderr=True)
    output = checkout.run_without_activation(command, cancel).output
    indexes = list(files)
    return {indexes[int(line)] for line in output.split()}


def _has_marker(checkout: Checkout, kind: str, copy_index: int) -> bool:
    marker_path = checkout.directories.home / f".proofbot-{kind}-{copy_index}"
    return marker_path.exists(follow_symlinks=False)


def _list_python_packages(files: TreeFiles, paths: Sequence[str]) -> Iterator[ProjectPackage]:
    projects = {
        posixpath.dirname(path) for path in paths if posixpath.basename(path) in PYTHON_MANIFESTS
    }
    modules = [path for path in paths if path.endswith(".py")]
    for project in sorted(projects):
        prefix = posixpath.join(project, "")
        name = _read_distribution_name(files, f"{prefix}pyproject.toml")
        project_modules = [path.removeprefix(prefix) for path in modules if path.startswith(prefix)]
        source_modules = [path for path in project_modules if not SUPPORT_PATH_PATTERN.search(path)]
        for path in _list_import_roots(source_modules):
            parts = path.split("/")
            if len(parts) > 1 and parts[0] in SOURCE_DIRECTORIES:
                yield ProjectPackage("python", prefix + path, "/".join(parts[1:]))
                continue
            yield ProjectPackage("python", prefix + path, path)
            # Any parent directory may be the build's source directory, as in `backend/shop`.
            if name or not path.endswith(".py"):
                for start in range(1, len(parts)):
                    yield ProjectPackage("python", prefix + path, "/".join(parts[start:]), name)


def _list_import_roots(modules: Sequence[str]) -> list[str]:
    """Return the outermost regular packages, and the `modules` that none of them contains."""
    packages = {posixpath.dirname(path) for path in modules if path.endswith("/__init__.py")}
    packages -= set(SOURCE_DIRECTORIES)

    def find_import_root(path: str) -> str:
        prefixes = accumulate(path.split("/"), posixpath.join)
        return next((prefix for prefix in prefixes if prefix in packages), path)

    roots = set(map(find_import_root, modules))
    return sorted(path for path in roots if posixpath.basename(path) != "__init__.py")


def _read_distribution_name(files: TreeFiles, path: str) -> str:
    """Return the normalized `project.name` of the pyproject.toml at `path`, or an empty string."""
    with suppress(ValueError, LookupError, TypeError):
        manifest = tomllib.loads((files.read_file(path, MAX_MANIFEST_BYTES) or b"").decode())
        return _normalize_name(manifest["project"]["name"])
    return ""


def _normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _list_node_packages(files: TreeFiles, paths: Sequence[str]) -> Iterator[ProjectPackage]:
    for path in paths:
        if posixpath.basename(path) == "package.json":
            with suppress(ValueError, LookupError, TypeError):
                name = json.loads(files.read_file(path, MAX_MANIFEST_BYTES) or b"")["name"]
                if re.fullmatch(r"(@[\w.-]+/)?\w[\w.-]*", name):
                    yield ProjectPackage("node", posixpath.dirname(path) or ".", name)
