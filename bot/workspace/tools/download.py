"""Runs inside the sandbox: `download.py SITE_DIRECTORY`, with a request as JSON on stdin.

Solves the request's specs, and installs each prefix that the store lacks into the working
directory, under its name. Writes the outcome to the file `result.json`.
"""

import asyncio
import hashlib
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy import rattler
lazy from rattler.exceptions import SolverError

type Records = list[rattler.RepoDataRecord]


class Downloader:
    def __init__(self, request: dict[str, Any]) -> None:
        self.result: dict[str, Any] = {"isolated_prefixes": {}}
        self._request = request
        self._gateway = rattler.Gateway(cache_dir=Path("repodata").absolute())

    async def download_tools(self) -> None:
        """Install the specs into one prefix, except those whose dependencies conflict with it."""
        shared_specs, shared_records = await self._solve_compatible_specs()
        isolated_records = {}
        for spec in (spec for spec in self._request["specs"] if spec not in shared_specs):
            try:
                isolated_records[spec] = await self._solve_specs([spec], constraints=[])
            except SolverError:
                self.result["unsolvable_spec"] = spec
                raise
        if shared_records:
            self.result["shared_prefix"] = await self._install_prefix(shared_records)
        for spec, records in isolated_records.items():
            self.result["isolated_prefixes"][spec] = await self._install_prefix(records)

    async def _solve_compatible_specs(self) -> tuple[list[str], Records]:
        """Return the specs that can share a prefix, preferring earlier ones, and its packages."""
        all_specs, constraints = self._request["specs"], self._request["constraints"]
        with suppress(SolverError):
            return all_specs, await self._solve_specs(all_specs, constraints)
        specs: list[str] = []
        records: Records = []
        for spec in all_specs:
            with suppress(SolverError):
                records = await self._solve_specs([*specs, spec], constraints)
                specs.append(spec)
        return specs, records

    async def _solve_specs(self, specs: list[str], constraints: list[str]) -> Records:
        return await rattler.solve(
            [self._request["channel"]],
            specs,
            gateway=self._gateway,
            constraints=constraints,
            virtual_packages=rattler.VirtualPackage.detect(),
            add_pip_as_python_dependency=True,
            # By default, a channel can add other channels to the solve.
            channel_relations="disabled",
        )

    async def _install_prefix(self, records: Records) -> str:
        """Install `records` unless the store has their prefix, and return its name."""
        archives = sorted(f"{record.url} {record.sha256!r}" for record in records)
        name = hashlib.sha256("\n".join(archives).encode()).hexdigest()[:16]
        if name not in self._request["existing_names"]:
            size_mib = sum(record.size or 0 for record in records) / 2**20
            versions = ", ".join(sorted(f"{item.name.source} {item.version}" for item in records))
            print(f"Downloading {size_mib:.0f} MiB: {versions}", flush=True)
            await rattler.install(
                records,
                Path(name).absolute(),
                alternative_target_prefix=Path(self._request["store"], name),
                cache_dir=Path("packages").absolute(),
                execute_link_scripts=False,
                show_progress=False,
            )
            # With this file, `gem install` would ignore GEM_HOME and write to the read-only prefix.
            Path(name, "etc/gemrc").unlink(missing_ok=True)
        return name


def main() -> None:
    sys.path.append(sys.argv[1])  # The lazy import of rattler searches it.
    downloader = Downloader(json.load(sys.stdin))
    try:
        asyncio.run(downloader.download_tools())
    except Exception as error:  # noqa: BLE001 - rattler's exceptions have no other common base
        sys.exit("\n".join(dict.fromkeys(str(error).splitlines())))
    finally:
        Path("result.json").write_text(json.dumps(downloader.result))


if __name__ == "__main__":
    main()
