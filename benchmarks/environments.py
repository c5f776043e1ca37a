"""Installs Proofbot and each peer in separate virtual environments, with compiled bytecode."""

import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[1]
PEERS = {
    "pr-agent": ["pr-agent[github]==0.49.0"],
    "mini-swe-agent": ["mini-swe-agent==3.1.0"],
    "langgraph": ["langgraph==1.3.6", "langgraph-checkpoint-sqlite==3.2.0"],
}
# pr-agent pins PyYAML and fastuuid to releases that have no wheel for 3.15.
PEER_PYTHON_VERSIONS = {"pr-agent": "3.14"}


def install_environments(root: Path, python: str) -> None:
    """Install any missing peers under `root`, and rebuild Proofbot from this checkout."""
    for name, requirements in PEERS.items():
        _install_packages(root / name, PEER_PYTHON_VERSIONS.get(name, python), *requirements)
    with tempfile.TemporaryDirectory() as wheel_directory:
        _run_uv(
            "build",
            "--wheel",
            "--no-build-isolation",
            "-p",
            sys.executable,
            "-o",
            wheel_directory,
            PROJECT_ROOT,
        )
        _install_packages(
            root / "proofbot", python, "-r", PROJECT_ROOT / "requirements/runtime.txt"
        )
        _install_packages(
            root / "proofbot",
            python,
            "--no-deps",
            "--reinstall",
            *Path(wheel_directory).glob("*.whl"),
        )


def _install_packages(venv: Path, python: str, *arguments: str | Path) -> None:
    if not venv.exists():
        _run_uv("venv", "--no-project", "--python", python, venv)
    _run_uv("pip", "install", "--compile-bytecode", "--python", venv, *arguments)


def _run_uv(*arguments: str | Path) -> None:
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "--quiet", "--system-certs", *arguments], check=True)
