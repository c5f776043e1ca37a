"""`services`: their lifetime, isolation and failures."""

import shlex
import socket
import sys
from contextlib import ExitStack
from copy import replace
from pathlib import Path

import pytest

from bot.cancellation import CancellationToken
from bot.config.settings import SERVICE_PORTS, Config, Service
from bot.config.tool_spec import ToolSpec
from bot.engine.prompts import describe_provisions
from bot.sandbox.command import NetworkPolicy, SandboxCommand, SandboxDirectories
from bot.sandbox.selection import open_sandbox
from bot.verification.command_record import build_command_record
from bot.verification.results import CommandRecord
from bot.workspace.provisioning import list_service_specs
from bot.workspace.services import launcher
from bot.workspace.services.builtin import SERVICE_TYPES

# Answers each connection with the number of earlier answers.
COUNTER_SOURCE = """
import socket, sys
server, count = socket.create_server(("127.0.0.1", int(sys.argv[1]))), 0
while client := server.accept()[0]:
    if client.recv(1):
        client.send(b"%d" % count)
        count += 1
    client.close()
"""


def build_counter(port=8123):
    argv = [str(Path(sys.executable).resolve()), "-IS", "-c", COUNTER_SOURCE, str(port)]
    return Service("counter", run=shlex.join(argv), port=port)


def read_counter(checkout, port=8123):
    script = f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf . >&3; cat <&3"
    return checkout.run_command(SandboxCommand(script), CancellationToken()).output


@pytest.fixture
def prepare_checkout(workspace_factory):
    with ExitStack() as stack:

        def prepare(*services, **config_fields):
            setup_runner = workspace_factory.make_setup_runner(services=services, **config_fields)
            snapshot = workspace_factory.capture_snapshot()
            prepared = setup_runner.prepare_checkout(snapshot, CancellationToken())
            stack.callback(prepared.checkout.remove_directories)
            return prepared

        yield prepare


def test_service_keeps_its_state_and_is_private_to_its_checkout(prepare_checkout):
    first, second = (prepare_checkout(build_counter()).checkout for _ in range(2))
    assert [read_counter(checkout) for checkout in (first, first, second)] == ["0", "1", "0"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo log; exit 3", "exited with code 3"),
        ("echo log; kill -ABRT $$", "exited with code 134"),
        ("echo log; sleep 60 &", "exited, and nothing listens on port 8123"),
        ("echo log; sleep 60", "did not open port 8123 within 1 s"),
    ],
)
def test_failed_service_is_a_setup_failure(prepare_checkout, monkeypatch, script, expected):
    monkeypatch.setattr(launcher, "STARTUP_TIMEOUT_SEC", 1)
    monkeypatch.setattr(launcher, "DAEMON_TIMEOUT_SEC", 0)
    failure = prepare_checkout(Service("web", run=script, port=8123)).failure
    assert (failure.summary, failure.result.output) == (f"The service `web` {expected}", "log\n")


def test_service_that_daemonizes_is_reachable(prepare_checkout):
    counter = build_counter()
    checkout = prepare_checkout(replace(counter, run=f"setsid {counter.run} &")).checkout
    assert read_counter(checkout) == "0"


def test_service_starts_although_bash_warns_about_the_locale(prepare_checkout):
    assert prepare_checkout(build_counter(), env={"LC_ALL": "xx_XX.UTF-8"}).failure is None


@pytest.mark.parametrize("unconfined", [False, True])
def test_check_does_not_pass_if_its_service_exits(workspace_factory, prepare_checkout, unconfined):
    if unconfined:
        workspace_factory.sandbox = open_sandbox(unconfined=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        counter = build_counter(server.getsockname()[1])
    service = replace(counter, run=f"{counter.run} & until rm stop; do sleep 0.02; done; exit 3")
    command = SandboxCommand("touch stop; sleep 1")
    result = prepare_checkout(service).checkout.run_command(command, CancellationToken())
    record = build_command_record(CommandRecord("check", "tests", "", "", 0), result)
    assert not record.started
    assert "`counter` exited with code 3" in record.output


def test_find_setup_failure_keeps_running_services(workspace_factory):
    workspace = workspace_factory.make_workspace(services=(build_counter(),))
    read_counter(workspace)
    workspace.find_setup_failure(CancellationToken())
    assert read_counter(workspace) == "1"
    workspace.discard_checkout()


def test_system_prompt_names_tools_variables_and_services():
    services = (Service("cache", "redis"), Service("web", run="./serve", port=8000))
    text = describe_provisions(Config(tools=("jq",), env={"MODE": "test"}, services=services))
    for expected in ("jq", "MODE", "redis on localhost:6379", "REDIS_URL", "localhost:8000"):
        assert expected in text


def test_workspace_starts_service_lazily_and_retries_after_repair(workspace_factory):
    counter = build_counter()
    service = Service("counter", run=f"cat repaired; {counter.run}", port=counter.port)
    workspace = workspace_factory.make_workspace(services=(service,))
    file_command = SandboxCommand("", uses_environment=False)
    assert workspace.run_command(file_command, CancellationToken()).output == ""
    assert "`counter` exited" in workspace_factory.run_script(workspace, "touch repaired")
    assert read_counter(workspace) == "0"
    workspace.discard_checkout()


@pytest.mark.integration
def test_shared_network_forwards_ports_for_each_command(shared_sandbox, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with shared_sandbox.open_shared_network(NetworkPolicy(ports=[port])) as network:
            for text in ("one", "two"):
                script = f"printf {text} >/dev/tcp/127.0.0.1/{port}; sleep 0.1; ! unshare -U true"
                command = SandboxCommand(script, shared_network=network)
                directories = SandboxDirectories(tmp_path)
                assert not shared_sandbox.run_command(
                    directories, command, CancellationToken()
                ).exit_code
                server.settimeout(10)
                with server.accept()[0] as client:
                    assert client.recv(3) == text.encode()


def test_service_without_private_network_refuses_port_in_use(workspace_factory, prepare_checkout):
    workspace_factory.sandbox = open_sandbox(unconfined=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        prepared = prepare_checkout(build_counter(port))
        assert prepared.failure.summary.endswith(f"port {port} is already in use")
    assert read_counter(prepared.checkout, port) == "0"


@pytest.mark.skipif(not Path("/usr/lib/postgresql").exists(), reason="PostgreSQL is not installed")
def test_postgresql_uses_the_variables_of_the_docker_image(prepare_checkout):
    env = {"POSTGRES_USER": "shop owner", "POSTGRES_DB": "web shop", "POSTGRES_PASSWORD": "p@ss"}
    checkout = prepare_checkout(Service("database", "postgresql", port=5433), env=env).checkout
    script = "psql $DATABASE_URL -Atc 'select current_user, current_database()'"
    result = checkout.run_command(SandboxCommand(script), CancellationToken())
    assert result.output == "shop owner|web shop\n"


def test_every_service_type_has_a_default_port():
    assert SERVICE_TYPES.keys() == SERVICE_PORTS.keys()


@pytest.mark.parametrize(
    ("type_name", "tools", "expected"),
    [
        ("redis", ["python=3.14"], ["redis-server"]),
        ("mysql", ["mysql=8"], ["mysql-server=8", "mysql-client=8"]),
        ("postgresql", ["pgvector=0.8", "postgresql=16"], ["postgresql=16", "pgvector=0.8"]),
    ],
)
def test_list_service_specs_applies_versions_from_tools(type_name, tools, expected):
    specs = list_service_specs(type_name, list(map(ToolSpec.from_text, tools)))
    assert list(map(str, specs)) == expected


def test_service_without_private_network_lacks_command_variables(
    workspace_factory, prepare_checkout
):
    workspace_factory.sandbox = open_sandbox(unconfined=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        counter = build_counter(server.getsockname()[1])
    service = replace(counter, run=f'echo "service=$TOKEN" > ~/seen; {counter.run}')
    command = SandboxCommand('cat ~/seen; echo "command=$TOKEN"', env={"TOKEN": "a 'b'"})
    result = prepare_checkout(service).checkout.run_command(command, CancellationToken())
    assert result.output == "service=\ncommand=a 'b'\n"
