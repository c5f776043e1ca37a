"""Turns the config's `tools`, `services` and `env` into what a checkout's commands need."""

import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from bot.cancellation import CancellationToken
from bot.config.settings import Config, Service
from bot.config.tool_spec import ToolSpec
from bot.sandbox.command import CommandResult
from bot.workspace.activation import Activation
from bot.workspace.failure import SetupError, SetupFailure
from bot.workspace.services.launcher import Server
from bot.workspace.tools.store import ToolStore
lazy from bot.workspace.services.builtin import SERVICE_TYPES


@dataclass(frozen=True)
class Provisions:
    activation: Activation
    servers: tuple[Server, ...] = ()


def provision_config(config: Config, store: ToolStore, cancel: CancellationToken) -> Provisions:
    """Install the tools and the built-in services of `config`, or raise SetupError."""
    specs = list(map(_parse_spec, config.tools))
    builtin_types = {service.type for service in config.services if service.type}
    project_specs = [
        spec for spec in specs if not any(_is_service_spec(spec, name) for name in builtin_types)
    ]
    activation = Activation(env=config.env) | store.provide_tools(project_specs, cancel)
    servers = []
    for service in config.services:
        server = Server(service.name, service.effective_port, service.run)
        if service.type:
            service_specs = list_service_specs(service.type, specs)
            # An extension works only in the prefix of its server.
            use_host = len(service_specs) == len(SERVICE_TYPES[service.type].packages)
            programs = store.provide_tools(service_specs, cancel, use_host=use_host)
            server, client_activation = _provision_builtin(service, config, programs, store)
            activation |= client_activation
        servers.append(server)
    return Provisions(activation, tuple(servers))


def list_service_specs(type_name: str, specs: Sequence[ToolSpec]) -> list[ToolSpec]:
    """Return the packages of a built-in service, with the versions and extensions in `specs`."""
    service_type = SERVICE_TYPES[type_name]
    own_specs = [spec for spec in specs if _is_service_spec(spec, type_name)]
    extensions = [spec for spec in own_specs if spec.package in service_type.extensions]
    ranges = (spec.version_range for spec in own_specs if spec not in extensions)
    version_range = next(filter(None, ranges), "")
    return [*(ToolSpec(package, version_range) for package in service_type.packages), *extensions]


def _is_service_spec(spec: ToolSpec, type_name: str) -> bool:
    service_type = SERVICE_TYPES[type_name]
    return spec.package in (type_name, *service_type.packages, *service_type.extensions)


def _provision_builtin(
    service: Service, config: Config, programs: Activation, store: ToolStore
) -> tuple[Server, Activation]:
    """Only the clients go on PATH: the server's dependencies would shadow the project's tools."""
    service_type = SERVICE_TYPES[service.type]
    definition = service_type.define_server(service.effective_port, config.env)
    search_path = os.pathsep.join(programs.path_prefix)
    preamble = f"PATH={shlex.quote(search_path)}:$PATH\n" if search_path else ""
    preamble += "".join(f"export {shlex.quote('='.join(item))}\n" for item in programs.env.items())
    server = Server(
        service.name,
        service.effective_port,
        preamble + definition.server_script,
        definition.ready_script and preamble + definition.ready_script,
    )
    clients = {
        name: shlex.quote(path)
        for name in service_type.clients
        if (path := shutil.which(name, path=search_path))
    }
    connection = Activation(env=definition.client_env, readable_paths=programs.readable_paths)
    return server, store.provide_wrappers(clients) | connection


def _parse_spec(text: str) -> ToolSpec:
    """Parse `text`, which no loader has validated if its config was generated."""
    try:
        return ToolSpec.from_text(text)
    except ValueError as error:
        result = CommandResult(1, str(error))
        failure = SetupFailure(f"install {text}", result, f"The tool `{text}` is invalid")
        raise SetupError(failure) from error
