"""Measures the response times of the pages that `proofbot ui` serves."""

import os
import subprocess
from collections.abc import Mapping
from functools import partial

import requests

from benchmarks.harness import Fixture
from benchmarks.measurement import measure_median_durations

REQUEST_COUNT = 5


def measure_page_durations(fixture: Fixture, paths: Mapping[str, str]) -> dict[str, float]:
    """Return the median seconds for each page in `paths`, which maps labels to URL paths."""
    command = [os.environ["PROOFBOT"], "ui"]
    with (
        subprocess.Popen(
            command, env=fixture.cli_process.env, stdout=subprocess.PIPE, text=True
        ) as process,
        requests.Session() as session,
    ):

        def fetch_page(path: str) -> None:
            session.get(base_url + path).raise_for_status()

        try:
            session.trust_env = False
            login_url = process.stdout.readline().strip()
            base_url = session.get(login_url).url.removesuffix("/runs")
            durations = measure_median_durations(
                REQUEST_COUNT, *(partial(fetch_page, path) for path in paths.values())
            )
        finally:
            process.terminate()
    return {
        f"Dashboard: {name}": duration_sec
        for name, duration_sec in zip(paths, durations, strict=True)
    }
