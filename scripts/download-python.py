"""download-python.py VERSION PREFIX

Installs conda-forge's CPython VERSION, such as 3.15, into the directory PREFIX, without root.

This runs on the machine's own Python, with requirements/bootstrap.txt on PYTHONPATH, so it must
stay compatible with Python 3.10.
"""

import asyncio
import ssl
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import rattler


async def download_python(version: str, prefix: Path) -> None:
    # The build string excludes the free-threaded build, for which some requirements have no wheel.
    specification = f"python {version}.* *_cp{version.replace('.', '')}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # On the file system of `prefix`, the package cache is hard-linked instead of copied.
    with TemporaryDirectory(dir=prefix.parent) as cache_directory:
        records = await rattler.solve(
            ["conda-forge"],
            [specification],
            gateway=rattler.Gateway(cache_dir=Path(cache_directory, "repodata")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            prefix,
            cache_dir=Path(cache_directory, "packages"),
            execute_link_scripts=False,
            show_progress=False,
        )
    link_system_certificates(prefix)


def link_system_certificates(prefix: Path) -> None:
    """Replace conda-forge's CA bundle, which lacks the machine's private authorities."""
    system_bundle = Path(ssl.get_default_verify_paths().openssl_cafile)
    if system_bundle.is_file():
        bundle = prefix / "ssl/cert.pem"
        bundle.unlink(missing_ok=True)
        bundle.symlink_to(system_bundle)


if __name__ == "__main__":
    try:
        asyncio.run(download_python(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # noqa: BLE001 - rattler's exceptions have no other common base
        sys.exit(f"conda-forge: {' '.join(str(error).split())}")
