"""Measures the Action's two steps on a runner with no environment and no cache."""

import os
import subprocess
from collections.abc import Iterator
from unittest.mock import patch

from benchmarks.environments import PROJECT_ROOT
from benchmarks.harness import Harness
from benchmarks.measurement import measure_duration
from benchmarks.results import CountRow, ResultRow, format_quantity
from benchmarks.review import generate_modules
from tests.support.samples import PASSING_REPOSITORY, submit_approval


def measure_cold_install(harness: Harness) -> Iterator[ResultRow]:
    with harness.create_fixture() as fixture:
        venv = fixture.cli_process.root / "venv"
        script = [PROJECT_ROOT / "scripts/install-python.sh", venv, "requirements/runtime.txt"]
        uncached_env = os.environ | {
            "PIP_NO_CACHE_DIR": "1",
            "UV_CACHE_DIR": str(fixture.cli_process.root / "uv"),
        }
        install_sec = measure_duration(lambda: subprocess.run(script, env=uncached_env, check=True))
        yield CountRow(
            "The Action's cold install, without the sandbox", format_quantity(install_sec, "s")
        )

        fixture.fake_model.set_script("reviewer", [submit_approval()])
        event = (
            fixture.fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
            .open_pull("change", generate_modules(3))
            .make_opened_event()
        )
        with patch.dict(os.environ, PROOFBOT=str(venv / "bin/proofbot")):
            review_sec = measure_duration(lambda: fixture.run_job(event, verdict="APPROVED"))
        yield CountRow(
            "The review after it, which compiles what it imports", format_quantity(review_sec, "s")
        )
