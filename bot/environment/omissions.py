"""Lists what a repository's CI does that a config omits."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from bot.config.settings import Config
from bot.environment.ci.expressions import PLACEHOLDER_PATTERN, UNKNOWN, format_value
from bot.environment.ci.job import Container, Job, Step
from bot.environment.ci.system_packages import TOOLS_BY_DEBIAN_PACKAGE, list_debian_packages
from bot.environment.command_kinds import get_test_language, is_install_command, strip_launchers
from bot.environment.project import RepositoryFiles
from bot.environment.service_detection import find_server_type
from bot.environment.shell import ShellCommand, split_commands

# They neither build nor verify the project.
AUXILIARY_COMMAND_PATTERN = re.compile(
    r"(echo|printf|cat|ls|pwd|set|exit|true|sleep|source|mkdir|cp|mv|rm|ln|chmod|touch|tar|unzip"
    r"|tee|grep|sed|awk|cut|tr|sort|head|tail|find|xargs|jq|which|curl|wget|git|gh|apt|apt-get"
    r"|systemctl|service|corepack|rustup|nvm|venv|coverage|codecov|coveralls|test|pushd|popd"
    r"|read|shopt|sysctl|\S+ (config|env|venv|list|freeze|info)|.* (-V|--?version|version)$)( |$)"
    r"|\W|.*(import|print)\b"
)
CHECKING_ACTION_PATTERN = re.compile(
    r"(?!.*/setup-).*(lint|check(?!out)|pre-commit|prek|ruff|black|clippy|typos|spell|audit|deny)"
)
MAX_ITEM_COUNT = 4
MAX_ITEM_CHARS = 60


def list_omitted_ci_steps(files: RepositoryFiles, config: Config) -> list[str]:
    """Return one line for each CI job with commands that `config` lacks, and for each setting."""
    commands = (*config.setup, *(check.run for check in config.checks))
    config_words = set(re.findall(r"[\w:.+-]+", " ".join(commands)))
    linux_jobs = [job for job in files.ci_jobs if job.runs_on_linux]
    variants = [variant for job in files.ci_jobs for variant in (job, *job.variants)]
    groups: dict[str, Iterable[str]] = {
        f"{posixpath.basename(job.workflow_path)}, job {job.name}": [
            text for step in job.steps for text in _iter_omitted_commands(step, config_words)
        ]
        for job in linux_jobs
    } | {
        "services": (
            container.image
            for job in linux_jobs
            for container in job.services
            if not _has_service(config, container)
        ),
        "system packages": (
            package
            for job in linux_jobs
            for package in list_debian_packages(job)
            if TOOLS_BY_DEBIAN_PACKAGE.get(package, package) not in config.tools
        ),
        "other systems": (job.runner for job in variants if not job.runs_on_linux),
        "other matrix values": (text for job in linux_jobs for text in _iter_other_values(job)),
    }
    items_by_label = {label: list(filter(None, items)) for label, items in groups.items()}
    return [f"{label}: {_format_items(items)}" for label, items in items_by_label.items() if items]


def _has_service(config: Config, container: Container) -> bool:
    """Return whether `config` has the server of `container`, in the same version."""
    server_type = find_server_type(container)
    return (
        server_type is not None
        and any(server_type.name == (service.type or service.name) for service in config.services)
        and set(server_type.list_tools(container.image)) <= set(config.tools)
    )


def _iter_omitted_commands(step: Step, config_words: Collection[str]) -> Iterator[str]:
    if CHECKING_ACTION_PATTERN.match(step.action):
        yield step.action
    for command in split_commands(PLACEHOLDER_PATTERN.sub("…", step.script)):
        if not _is_covered(command, config_words):
            yield command.text


def _is_covered(command: ShellCommand, config_words: Collection[str]) -> bool:
    """Return whether `command` is auxiliary, or the config has its program and subcommand."""
    text = strip_launchers(command)
    is_auxiliary = is_install_command(command) or AUXILIARY_COMMAND_PATTERN.match(text)
    if is_auxiliary or (command.is_conditional and not get_test_language(command)):
        return True
    program, *arguments = text.replace(" run ", " ").split(" ")
    subcommands = filter(re.compile(r"[a-z][\w:-]*").fullmatch, arguments[:1])
    return all(word in config_words for word in (program, *subcommands))


def _iter_other_values(job: Job) -> Iterator[str]:
    for variant in job.variants:
        for name, value in variant.matrix.items():
            is_scalar = value and value is not UNKNOWN and not isinstance(value, dict | list)
            if variant.runs_on_linux and is_scalar and value != job.matrix.get(name):
                yield f"{name} {format_value(value)}"


def _format_items(items: Sequence[str]) -> str:
    texts = [" ".join(item.split()) for item in dict.fromkeys(items)]
    shown_texts = [
        text if len(text) <= MAX_ITEM_CHARS else f"{text[:MAX_ITEM_CHARS]}…"
        for text in texts[:MAX_ITEM_COUNT]
    ]
    hidden_count = len(texts) - len(shown_texts)
    return "; ".join(shown_texts) + (f"; and {hidden_count} more" if hidden_count else "")
