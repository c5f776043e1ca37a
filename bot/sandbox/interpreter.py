"""Runs a standalone script with Proofbot's own interpreter, which every sandbox can read."""

import shlex
import sys
from pathlib import Path


def build_python_command(script: Path, *arguments: object) -> str:
    """Return a shell command that runs `script` in isolated mode, without site-packages."""
    # A relocated interpreter, as in a runner's tool cache, cannot find libpython without this.
    library_path = f"LD_LIBRARY_PATH={Path(sys.base_prefix).resolve()}/lib"
    interpreter = ["/usr/bin/env", library_path, str(Path(sys.executable).resolve()), "-IS"]
    return shlex.join([*interpreter, "-c", script.read_text(), *map(str, arguments)])
