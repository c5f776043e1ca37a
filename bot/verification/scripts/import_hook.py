"""Creates a marker file when Python imports a project package's source or its installed copy.

A `.pth` file runs this in the project's interpreters, so it must support Python 3.8.
"""

from __future__ import annotations

import os
import sys


def install_import_hook(targets_path: str) -> None:
    """`targets_path` has a kind, a module file and a marker path per target, each ended by NUL."""
    # Bound now, since the project's tests may mock the attributes of `os`.
    split_path, resolve_path, open_file, close_file = (
        os.path.split,
        os.path.realpath,
        os.open,
        os.close,
    )

    def get_module_key(path: str) -> str:
        """Omit the suffix, so that an extension module matches the file it was compiled from."""
        directory, name = split_path(path)
        return resolve_path(directory) + "/" + name.partition(".")[0]

    with open(targets_path, "rb") as file:  # noqa: PTH123 (pathlib would slow every startup)
        fields = os.fsdecode(file.read()).split("\0")[:-1]
    targets = [
        (fields[index], get_module_key(fields[index + 1]), fields[index + 2])
        for index in range(0, len(fields), 3)
    ]
    module_names = {split_path(key)[1] for _, key, _ in targets}

    def record_import(event: str, arguments: tuple[object, ...]) -> None:
        if event == "exec":
            path = getattr(arguments[0], "co_filename", None)
        elif event == "import":
            path = arguments[1]
        else:
            return
        if not isinstance(path, str) or split_path(path)[1].partition(".")[0] not in module_names:
            return
        imported_key, is_source = get_module_key(path), False
        for kind, key, marker in targets:
            if key == imported_key:
                close_file(open_file(marker, os.O_CREAT | os.O_WRONLY, 0o644))
                is_source = is_source or kind == "source"
        if is_source:
            raise ImportError("Proofbot ends this rerun at the first import of the source.")

    sys.addaudithook(record_import)
