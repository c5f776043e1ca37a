"""Detects the database servers that a project's tests use, and the variables that locate them."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass

from bot.config.settings import SERVICE_PORTS, Service
from bot.environment.ci.containers import parse_port_mappings, read_containers
from bot.environment.ci.job import Container, Job, Step
from bot.environment.ci.system_packages import list_debian_packages
from bot.environment.ci.variables import filter_plain_variables
from bot.environment.project import Project
from bot.environment.shell import ShellCommand
from bot.errors import InputError


@dataclass(frozen=True)
class ServerType:
    name: str
    # Matches the last component of an image, a system service or an action's repository.
    name_pattern: str
    # Matches the name of a client library in a manifest.
    client_pattern: str
    # The variable of the official image for each input of an action that starts the server.
    variables_by_input: Mapping[str, str] = frozendict()
    # For a server that is not built in: its port, and its command with a `{port}` field.
    port: int = 0
    command_template: str = ""

    @property
    def default_port(self) -> int:
        return self.port or SERVICE_PORTS[self.name]

    def build_service(self, port: int) -> Service:
        if self.command_template:
            return Service(self.name, run=self.command_template.format(port=port), port=port)
        return Service(self.name, self.name, port=0 if port == self.default_port else port)

    def list_tools(self, image: str) -> list[str]:
        """Return the `tools` entries that provide the server, version and extension of `image`."""
        if self.command_template:
            return [self.name]
        name, _, tag = image.rpartition("/")[2].partition(":")
        # A fork has its own version numbers.
        match = None if name in FORK_NAMES else IMAGE_VERSION_PATTERN.match(tag)
        return [
            *([f"{self.name}={match[1]}"] if match else []),
            *([name] if name in EXTENSION_NAMES else []),
        ]


@dataclass(frozen=True)
class DetectedServices:
    services: tuple[Service, ...]
    env: Mapping[str, str]
    tools: tuple[str, ...]


SERVER_TYPES = (
    ServerType(
        "postgresql",
        r"postgres(ql)?|postgis|pgvector",
        r"psycopg2?(-binary)?|asyncpg|pg|pgx|lib/pq",
        frozendict(
            user="POSTGRES_USER",
            username="POSTGRES_USER",
            password="POSTGRES_PASSWORD",
            db="POSTGRES_DB",
            database="POSTGRES_DB",
        ),
    ),
    ServerType("redis", r"redis|valkey", r"(io|django-|go-)?redis|bullmq"),
    ServerType(
        "mysql",
        r"mysql|mariadb",
        r"mysql(2|client)?|pymysql",
        frozendict(
            user="MYSQL_USER",
            password="MYSQL_PASSWORD",
            root_password="MYSQL_ROOT_PASSWORD",
            database="MYSQL_DATABASE",
        ),
    ),
    ServerType("mongodb", r"mongo(db?)?", r"mongo(ose|db|id|engine)|pymongo"),
    ServerType(
        "memcached",
        r"memcached",
        r"pylibmc|pymemcache|python-memcached|memjs|dalli",
        port=11211,
        command_template="memcached --listen=127.0.0.1 --port={port} --user=nobody",
    ),
)
FORK_NAMES = ("mariadb", "valkey")
EXTENSION_NAMES = ("pgvector", "postgis")
# The major version, as in `16.2-alpine` and `0.8.0-pg16`. Later releases within it are compatible.
IMAGE_VERSION_PATTERN = re.compile(r"(?:.*pg)?([1-9]\d?)(?![^.-])")
# Containers such as mongo-express and postgres-exporter are clients of a server.
CLIENT_IMAGE_PATTERN = re.compile(r"express|exporter|commander|insight|admin|backup|\bui\b")
IMAGE_VARIABLE_PATTERN = re.compile(
    r"POSTGRES_(USER|PASSWORD|DB)|MYSQL_(USER|PASSWORD|ROOT_PASSWORD|DATABASE)"
)
CREATE_DATABASE_PATTERN = re.compile(
    r"create database (?:if not exists )?(\w+)|^createdb(?: -\w \S+| -\S+)*+ (\w+)", re.I | re.M
)
COMPOSE_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
COMPOSE_DEFAULT_PATTERN = re.compile(r"\$\{\w+:?-([^${}]*)\}")
DEPENDENCY_FILES = ("package.json", "pyproject.toml", "setup.py", "setup.cfg", "go.mod", "Gemfile")
MIN_UNPRIVILEGED_PORT = 1024
MAX_PORT = 65535


def detect_ci_services(job: Job, env: Mapping[str, str]) -> DetectedServices:
    """Return the services that `job` starts, and `env` adapted to them."""
    containers = [
        *job.services,
        *filter(None, map(_read_action_container, job.steps)),
        *(container for command in job.commands for container in _iter_started_containers(command)),
        *_iter_package_containers(job),
    ]
    detected = _convert_containers(containers, env)
    return replace(
        detected, env={**_find_created_databases(job, detected.services), **detected.env}
    )


def guess_services(project: Project) -> DetectedServices:
    """Return the services of a CI job or the Compose file, or those that have a client library."""
    for job in project.ci_jobs:
        if (detected := detect_ci_services(job, filter_plain_variables(job.env))).services:
            return detected
    containers = _read_compose_containers(project) or list(_iter_client_containers(project))
    server_names = [container.name for container in containers if find_server_type(container)]
    # An application container's other variables describe development, not tests.
    env = {
        name: value
        for container in containers
        for name, value in container.env.items()
        if _replace_hosts(name, value, server_names) != value
    }
    return _convert_containers(containers, filter_plain_variables(env))


def find_server_type(container: Container) -> ServerType | None:
    name = re.split(r"[:@$]", container.image.rpartition("/")[2])[0].lower()
    matches = (type for type in SERVER_TYPES if re.search(rf"\b({type.name_pattern})\b", name))
    return None if CLIENT_IMAGE_PATTERN.search(name) else next(matches, None)


def _convert_containers(
    containers: Iterable[Container], env: Mapping[str, str]
) -> DetectedServices:
    services: dict[str, Service] = {}
    image_env: dict[str, str] = {}
    tools: list[str] = []
    host_names = []
    for container in containers:
        server_type = find_server_type(container)
        if not server_type or server_type.name in services:
            continue
        port = container.ports.get(server_type.default_port, 0)
        is_usable = MIN_UNPRIVILEGED_PORT <= port <= MAX_PORT
        port = port if is_usable else server_type.default_port
        services[server_type.name] = server_type.build_service(port)
        tools += server_type.list_tools(container.image)
        variables = {name.replace("MARIADB_", "MYSQL_"): v for name, v in container.env.items()}
        image_env |= {n: v for n, v in variables.items() if IMAGE_VARIABLE_PATTERN.fullmatch(n)}
        host_names.append(container.name)
    local_env = {name: _replace_hosts(name, value, host_names) for name, value in env.items()}
    return DetectedServices(
        tuple(services.values()), filter_plain_variables(image_env) | local_env, tuple(tools)
    )


def _find_created_databases(job: Job, services: Iterable[Service]) -> dict[str, str]:
    """Return the image variables that create the database which a step of `job` creates."""
    text = "\n".join(command.text for command in job.commands)
    match = CREATE_DATABASE_PATTERN.search(text)
    service_types = {service.type for service in services}
    return {
        server_type.variables_by_input["database"]: match[1] or match[2]
        for server_type in SERVER_TYPES
        if match and server_type.name in service_types and server_type.variables_by_input
    }


def _replace_hosts(name: str, value: str, host_names: Sequence[str]) -> str:
    """Return the `value` of the variable `name`, with localhost in place of `host_names`."""
    start = "^|" if re.search("HOST|SERVER|ADDR", name.upper()) else ""
    for host in filter(None, host_names):
        pattern = rf"(?:{start}(?<=@)|(?<=//)){re.escape(host)}(?=(:\d+)?([/?]|$))"
        value = re.sub(pattern, "localhost", value)
    return value


def _read_action_container(step: Step) -> Container | None:
    """Return the equivalent of an action that starts a server, such as `setup-postgres`."""
    server_type = find_server_type(Container("", step.action))
    if not server_type:
        return None
    inputs = {
        re.sub(rf"^({server_type.name_pattern})_", "", re.sub(r"\W", "_", name.lower())): value
        for name, value in step.inputs.items()
    }
    variables = server_type.variables_by_input
    env = {variables[name]: value for name, value in inputs.items() if name in variables}
    port = inputs.get("host_port") or inputs.get("port")
    return Container(
        "", step.action, env, parse_port_mappings([f"{port}:{server_type.default_port}"])
    )


def _iter_started_containers(command: ShellCommand) -> Iterator[Container]:
    """Yield what `docker run`, `systemctl start` or `service NAME start` may start."""
    arguments = command.arguments
    if command.program in ("systemctl", "service") and "start" in arguments:
        yield from (Container("", argument) for argument in arguments)
    elif arguments[:2] == ("docker", "run"):
        pairs = list(itertools.pairwise(arguments))
        env = dict(v.partition("=")[::2] for option, v in pairs if option in ("-e", "--env"))
        ports = parse_port_mappings(v for option, v in pairs if option in ("-p", "--publish"))
        yield from (Container("", value, env, ports) for _, value in pairs if "=" not in value)


def _iter_package_containers(job: Job) -> Iterator[Container]:
    """Yield the servers that `job` installs with apt, which also starts them."""
    for package in list_debian_packages(job):
        patterns = (rf"({type.name_pattern})(-server)?(-\d+)?" for type in SERVER_TYPES)
        if any(re.fullmatch(pattern, package) for pattern in patterns):
            yield Container("", package)


def _read_compose_containers(project: Project) -> list[Container]:
    owner = project.find_enclosing_project(*COMPOSE_FILES)
    if not owner:
        return []
    try:
        services = owner.read_document(owner.list_existing_files(*COMPOSE_FILES)[0])["services"]
    except InputError:  # Compose accepts YAML tags, which the parser rejects.
        return []
    containers = read_containers(services, _resolve_compose_text)
    return list(containers) if any(map(find_server_type, containers)) else []


def _resolve_compose_text(text: str) -> str | None:
    """Return `text` with each variable's default. `.env` is not read, as it may hold secrets."""
    text = COMPOSE_DEFAULT_PATTERN.sub(r"\1", text)
    return None if "$" in text else text


def _iter_client_containers(project: Project) -> Iterator[Container]:
    requirement_files = filter(re.compile(r"requirements[\w/-]*\.txt").fullmatch, project.paths)
    text = "\n".join(map(project.read_text, (*DEPENDENCY_FILES, *requirement_files)))
    for server_type in SERVER_TYPES:
        if re.search(rf"(?<![\w.-])({server_type.client_pattern})(?![\w.-])", text):
            yield Container("", server_type.name)
