"""Runs and grades one case, and stores each step so that a later process can continue."""

import subprocess
from contextlib import AbstractContextManager
from copy import replace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from benchmarks.review_quality.case import Case
from benchmarks.review_quality.checkout import (
    BASE_BRANCH,
    open_checkout,
    override_config,
    write_config,
)
from benchmarks.review_quality.grading import (
    Grade,
    decode_report,
    find_catches,
    list_reproduced_findings,
)
from benchmarks.review_quality.scoring import CaseResult, find_run_error
from benchmarks.trial import Trial, create_environment
from bot.config.load import find_config_path
from bot.document.file_source import DirectoryFiles
from bot.engine.report import Report
from bot.errors import ProofbotError


class RunOptions(msgspec.Struct, frozen=True):
    recipe: str
    assignments: tuple[str, ...]
    model: str | None


class StoredRun(msgspec.Struct, frozen=True):
    """`report` is the output of `proofbot run --json` for the commits `base` and `head`."""

    options: RunOptions
    base: str
    head: str
    config: str
    duration_sec: float
    report: dict[str, Any]

    @property
    def has_error(self) -> bool:
        return "id" not in self.report or bool(find_run_error(decode_report(self.report)))


@dataclass(frozen=True)
class CaseRunner:
    case: Case
    output_directory: Path

    def measure_case(self, options: RunOptions | None, *, regrade: bool) -> CaseResult:
        """Return the case's result. Without `options`, use only the stored run."""
        result = CaseResult(self.case.name, is_regression=bool(self.case.fix))
        self._get_path("").mkdir(parents=True, exist_ok=True)
        try:
            run = self._ensure_run(options)
            report = decode_report(run.report)
            result = replace(result, report=report, duration_sec=run.duration_sec)
            if run.has_error or not self.case.fix:
                return replace(result, error=find_run_error(report))
            grade = self._ensure_grade(report, run.config, regrade=regrade)
            return replace(result, caught_ids=grade.caught_ids)
        except (ProofbotError, yaml.YAMLError) as error:
            return replace(result, error=str(error))
        except subprocess.CalledProcessError as error:
            return replace(result, error=f"git failed: {error.stderr}")

    def _ensure_run(self, options: RunOptions | None) -> StoredRun:
        run = self._load_file("run.json", StoredRun)
        if options and (run is None or run.has_error):
            run = self._run_recipe(options)
            self._save_file("run.json", run)
        if run is None:
            raise ProofbotError("The case has no stored run.")
        expected = (self.case.base, self.case.head, options or run.options)
        if (run.base, run.head, run.options) != expected:
            raise ProofbotError(
                "The stored run has other commits or options. Use another --output-directory."
            )
        return run

    def _run_recipe(self, options: RunOptions) -> StoredRun:
        config = self._detect_config() if self.case.config is None else self.case.config
        if options.model:
            config = override_config(config, model=options.model)
        with self._open_checkout("run.log", has_model=True) as trial:
            write_config(trial, config)
            report, duration_sec = trial.run_recipe(
                options.recipe, BASE_BRANCH, *options.assignments
            )
        return StoredRun(options, self.case.base, self.case.head, config, duration_sec, report)

    def _detect_config(self) -> str:
        """Return the head's own config, or else the one that `proofbot init` writes."""
        with self._open_checkout("init.log", has_model=False) as trial:
            files = DirectoryFiles(trial.checkout)
            if not find_config_path(files):
                trial.run_init()
            if path := find_config_path(files):
                return (trial.checkout / path).read_text()
        raise ProofbotError("`proofbot init` wrote no config. See init.log.")

    def _ensure_grade(self, report: Report, config: str, *, regrade: bool) -> Grade:
        grade = self._load_file("grade.json", Grade)
        if grade and not regrade and (grade.run_id, grade.fix) == (report.id, self.case.fix):
            return grade
        caught_ids = []
        if findings := list_reproduced_findings(report):
            with self._open_checkout("grade.log", has_model=False) as trial:
                caught_ids = find_catches(trial, self.case, config, findings)
        grade = Grade(report.id, self.case.fix, tuple(caught_ids))
        self._save_file("grade.json", grade)
        return grade

    def _open_checkout(self, log_name: str, *, has_model: bool) -> AbstractContextManager[Trial]:
        env = create_environment(self.output_directory, has_model=has_model)
        return open_checkout(self.case, env, self._get_path(log_name))

    def _get_path(self, name: str) -> Path:
        return self.output_directory / self.case.name / name

    def _load_file[T](self, name: str, value_type: type[T]) -> T | None:
        path = self._get_path(name)
        return msgspec.json.decode(path.read_bytes(), type=value_type) if path.exists() else None

    def _save_file(self, name: str, value: msgspec.Struct) -> None:
        temporary_path = self._get_path(f"{name}.new")
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(value)))
        temporary_path.replace(self._get_path(name))
