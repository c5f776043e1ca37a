"""`tools`, with a local channel in place of conda-forge."""

import hashlib
import io
import json
import os
import shutil
import tarfile

import pytest

from bot.cancellation import CancellationError, CancellationToken
from bot.config.tool_spec import ToolSpec
from bot.sandbox.command import SandboxCommand
from bot.workspace.tools.store import ToolStore

PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
GREETER_FILES = {
    "bin/greeter": f"#!/bin/sh\necho $GREETING $AUDIENCE from {PLACEHOLDER}\n",
    "bin/.greeter-post-link.sh": 'touch "$PREFIX/linked"\n',
    "etc/conda/activate.d/greeter.sh": "export GREETING=hello\n",
    "etc/conda/env_vars.d/greeter.json": '{"AUDIENCE": "world"}',
}
# The name, version, dependencies and files of each package.
PACKAGES = [
    ("greeter", "1.0", [], GREETER_FILES),
    ("greeter", "2.0", [], {"bin/greeter": "#!/bin/sh\necho version 2\n"}),
    ("libanswer", "1.0", [], {"include/answer.h": "int answer = 42;\n"}),
    ("announcer", "1.0", ["greeter 2.*"], {"bin/announcer": "#!/bin/sh\ngreeter\n"}),
]


def build_archive(record, files):
    paths = [
        {
            "_path": path,
            "path_type": "hardlink",
            "prefix_placeholder": PLACEHOLDER,
            "file_mode": "text",
        }
        for path in files
    ]
    metadata = {
        "info/index.json": json.dumps(record),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for path, text in (files | metadata).items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def project(workspace_factory):
    directory = workspace_factory.root / "channel/noarch"
    directory.mkdir(parents=True)
    records = {}
    for name, version, depends, files in PACKAGES:
        record = {"name": name, "version": version, "depends": depends, "subdir": "noarch"}
        record |= {"build": "0", "build_number": 0, "noarch": "generic"}
        content, filename = build_archive(record, files), f"{name}-{version}-0.tar.bz2"
        (directory / filename).write_bytes(content)
        records[filename] = record | {"sha256": hashlib.sha256(content).hexdigest()}
    (directory / "repodata.json").write_text(json.dumps({"packages": records}))
    return workspace_factory


def prepare_checkout(project, *tools):
    setup_runner = project.make_setup_runner(tools=tools)
    return setup_runner.prepare_checkout(project.capture_snapshot(), CancellationToken())


def test_tool_is_activated_read_only_and_reused_without_its_channel(project):
    workspace = project.make_workspace(setup=["greeter > greeting"], tools=("greeter=1",))
    output = project.run_script(workspace, "cat greeting; ! touch $(command -v greeter) 2>&-")
    (prefix,) = (project.root / "tools/prefixes").iterdir()
    assert output == f"hello world from {prefix}"
    assert not (prefix / "linked").exists()

    shutil.rmtree(project.root / "channel")
    assert prepare_checkout(project, "greeter=1").failure is None


def test_library_puts_its_headers_on_the_compiler_path(project):
    workspace = project.make_workspace(tools=("libanswer",))
    assert "answer = 42" in project.run_script(workspace, "cat $CPATH/answer.h")


def test_conflicting_tool_does_not_replace_the_configured_version(project):
    checkout = prepare_checkout(project, "announcer", "greeter=1").checkout
    assert (
        checkout.run_command(SandboxCommand("announcer"), CancellationToken()).output[:5] == "hello"
    )


def test_unsolvable_tool_is_a_setup_failure_that_names_it(project):
    failure = prepare_checkout(project, "announcer", "greeter=3").failure
    assert failure.summary == "The tool `greeter=3` has no installable version on conda-forge"
    assert "No candidates" in failure.result.output


def test_host_tool_with_matching_version_is_not_installed(workspace_factory):
    assert prepare_checkout(workspace_factory, "git>=2").failure is None
    assert not list((workspace_factory.root / "tools/prefixes").iterdir())


def test_installation_evicts_unused_prefixes(project):
    unused_prefix = project.root / "tools/prefixes/0123"
    unused_prefix.mkdir(parents=True)
    os.utime(unused_prefix, (0, 0))
    prepare_checkout(project, "greeter")
    assert not unused_prefix.exists()


def test_cancelled_download_leaves_no_files(project):
    cancel, store = CancellationToken(), project.tool_store

    def cancel_on_download(line):
        if "Downloading" in line:
            cancel.request_cancellation()

    store = ToolStore(store.directory, store.sandbox, cancel_on_download, store.channel)
    with pytest.raises(CancellationError):
        store.provide_tools([ToolSpec("greeter")], cancel)
    assert [path.parent.name for path in store.directory.glob("*/*")] in ([], ["locks"])
