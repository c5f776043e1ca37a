import os
import shutil
import subprocess
import sys
import venv

import pytest

from bot.cancellation import CancellationToken
from bot.sandbox.bubblewrap import BubblewrapBackend
from bot.sandbox.command import NetworkPolicy, SandboxCommand
from bot.sandbox.limits import ResourceLimits
from bot.sandbox.toolchains import Toolchains
from tests.sandbox.backends import CONFINING_BACKENDS, restrict_backends

pytestmark = pytest.mark.integration

BACKENDS = CONFINING_BACKENDS
SECRET = "dummy-secret"


@pytest.fixture
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("PYENV_ROOT", raising=False)
    return home


@pytest.fixture
def run_with_path(open_backend, sandbox_directories, monkeypatch):
    def run_script(directories, script, **options):
        monkeypatch.setenv("PATH", os.pathsep.join([*map(str, directories), os.environ["PATH"]]))
        return (
            open_backend()
            .run_command(
                sandbox_directories, SandboxCommand(script, **options), CancellationToken()
            )
            .output
        )

    return run_script


def write_executables(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)


def test_home_toolchains_run_without_exposing_adjacent_files(home, run_with_path):
    format_reader_script = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../{}"'.format
    programs = {
        ".cargo/bin/one": "#!/bin/sh\necho 1",
        ".nvm/v22/bin/two": format_reader_script("share/data"),
        ".nvm/v22/share/data": "2\n",
        ".nvm/v22/include/node/node.h": "",
        ".local/share/uv/tools/t/bin/three": format_reader_script("lib/data"),
        ".local/share/uv/tools/t/lib/data": "3\n",
        ".local/bin/four": "#!/bin/sh\necho 4",
        ".local/include/node/node.h": "",
        "project/bin/five": "#!/bin/sh\necho 5",
        ".asdf/shims/six": format_reader_script("installs/six/1/data"),
        ".asdf/installs/six/1/data": "6\n",
    }
    secret_paths = [
        *(".netrc", ".cargo/credentials.toml", ".nvm/v22/etc/npmrc", ".local/share/keyring"),
        *(".local/state/history", "project/.env", "project/lib/source", "project/notes"),
        *(".local/share/uv/tools/t/pip.conf", ".asdf/installs/six/1/etc/npmrc"),
    ]
    write_executables(home, programs | dict.fromkeys(secret_paths, SECRET))
    (home / ".local/bin/three").symlink_to("../share/uv/tools/t/bin/three")
    (home / ".local/bin/settings").symlink_to(home / ".config")
    bin_directories = [
        ".cargo/bin",
        ".nvm/v22/bin",
        ".local/bin",
        "project/bin",
        ".asdf/shims",
        "",
        "..",
    ]
    output = run_with_path(
        [home / name for name in bin_directories],
        f"one; two; three; four; five; six; cd {home}; "
        f"cat {' '.join(secret_paths)}; rm .local/bin/four",
    )
    assert output.startswith("1\n2\n3\n4\n5\n6\n")
    assert SECRET not in output
    assert (home / ".local/bin/four").exists()


def test_venv_in_checkout_runs_without_exposing_checkout(home, run_with_path, monkeypatch):
    checkout = home / "shop"
    write_executables(
        checkout, {"shop.py": "", ".git/config": "", "bin/shop": "#!/bin/sh\necho ran"}
    )
    venv.create(checkout / ".venv", symlinks=True)
    [packages] = checkout.glob(".venv/lib/*/site-packages")
    write_executables(packages, {"editable.pth": str(checkout), "library.py": "print('library')"})
    subprocess.run([checkout / ".venv/bin/python", "-Ic", "import shop"], check=True)
    monkeypatch.chdir(checkout)
    output = run_with_path(
        [checkout / ".venv/bin", checkout / "bin"], "python -c 'import library, shop'; shop"
    )
    assert "library\n" in output
    assert "No module named 'shop'" in output
    assert "shop: command not found" in output


@restrict_backends("bubblewrap")
def test_symlinked_toolchain_runs_in_sandbox(home, run_with_path):
    write_executables(
        home, {"jdk/21/bin/tool": '#!/bin/sh\ncat "$(dirname "$0")/../conf"', "jdk/21/conf": "ok"}
    )
    write_executables(home, {"jdk/21/lib/jvm.cfg": ""})
    (home / "jdk/current").symlink_to("21")
    assert run_with_path([home / "jdk/current/bin"], "tool") == "ok"


@pytest.mark.parametrize("subdirectory", ["", "lib"])
@pytest.mark.parametrize("manager_is_visible", [True, False])
def test_readable_directory_behind_symlink_is_mounted(
    tmp_path, sandbox_directories, subdirectory, manager_is_visible
):
    write_executables(tmp_path, {"python/lib/os.py": "library\n", "manager/version": ""})
    (link := tmp_path / "manager/3.15").symlink_to(tmp_path / "python")
    readable_paths = [tmp_path / "manager"] if manager_is_visible else []
    toolchains = Toolchains(["/usr/bin"], {}, readable_paths, [], {})
    sandbox = BubblewrapBackend(shutil.which("bwrap"), toolchains, ResourceLimits())
    command = SandboxCommand(f"cat {link}/lib/os.py", readable_paths=[link / subdirectory])
    assert (
        sandbox.run_command(sandbox_directories, command, CancellationToken()).output == "library\n"
    )


@restrict_backends("bubblewrap")
def test_version_manager_shim_runs_symlinked_installation(home, run_with_path):
    shim = f"#!/bin/sh\nexec {home}/.pyenv/versions/3.9/bin/legacy-python"
    write_executables(home, {".pyenv/shims/legacy-python": shim, ".pyenv/versions/README": ""})
    write_executables(
        home / "python", {"bin/legacy-python": "#!/bin/sh\necho 3.9", "lib/python3.9/os.py": ""}
    )
    write_executables(home / "python", {"pip.conf": SECRET})
    (home / ".pyenv/versions/3.9").symlink_to(home / "python")
    output = run_with_path([home / ".pyenv/shims"], f"legacy-python; cat {home}/python/pip.conf")
    assert output.startswith("3.9\n")
    assert SECRET not in output


@restrict_backends("bubblewrap")
def test_private_paths_inside_toolchain_are_hidden(home, run_with_path, monkeypatch):
    write_executables(
        home / "app", {"pyvenv.cfg": "", "bin/x": "", "key.pem": SECRET, "state/db": SECRET}
    )
    write_executables(home / "app", {"lib/notice": "visible\n"})
    monkeypatch.setenv("PROOFBOT_HOME", str(home / "app/state"))
    monkeypatch.setenv("PROOFBOT_PRIVATE_KEY_FILE", str(home / "app/key.pem"))
    output = run_with_path([home / "app/bin"], f"cd {home}/app; cat lib/notice key.pem state/db")
    assert output.startswith("visible")
    assert SECRET not in output


def test_checkout_inside_readable_directory_is_hidden_except_venv(tmp_path, sandbox_directories):
    usr = tmp_path / "usr"
    write_executables(
        usr, {"tool": "tool\n", "src/app/.env": SECRET, "src/app/.venv/python": "python\n"}
    )
    toolchains = Toolchains(["/usr/bin"], {}, [usr, usr / "src/app/.venv"], [usr / "src/app"], {})
    sandbox = BubblewrapBackend(shutil.which("bwrap"), toolchains, ResourceLimits())
    command = SandboxCommand(f"cd {usr}; cat tool src/app/.env src/app/.venv/python 2>&-")
    assert (
        sandbox.run_command(sandbox_directories, command, CancellationToken()).output
        == "tool\npython\n"
    )


@restrict_backends("bubblewrap")
def test_custom_certificate_bundle_is_set_only_with_network(home, run_with_path, monkeypatch):
    write_executables(home, {"certs/company.pem": "bundle\n", "certs/client.key": SECRET})
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "certs/company.pem"))
    script, policy = f"cat $SSL_CERT_FILE; ls {home}/certs/", NetworkPolicy(hosts=["example.test"])
    assert run_with_path([], script, network_policy=policy) == "bundle\ncompany.pem\n"
    assert run_with_path([], "echo ${SSL_CERT_FILE-unset}") == "unset\n"


@restrict_backends("bubblewrap")
def test_host_toolchains_report_same_versions_in_sandbox(run_script, tmp_path):
    installed_programs = filter(shutil.which, ["python3", "node", "cargo", "java", "pyenv"])
    script = "; ".join(
        f"{name} --version" for name in [os.path.realpath(sys.executable), *installed_programs]
    )
    host_output = subprocess.check_output(["bash", "-c", script], text=True, cwd=tmp_path)
    assert run_script(script).output == host_output
