"""A git repository in the real sandbox, with the agent tools bound to it."""

import subprocess
from functools import cache, partial

from bot.agents.tools.files import build_read_tools, build_write_tools
from bot.agents.tools.shell import build_bash_tool
from bot.cancellation import CancellationToken
from bot.sandbox.command import SandboxDirectories
from bot.sandbox.selection import open_sandbox

get_sandbox = cache(open_sandbox)


class ToolHarness:
    def __init__(self, directory, denied_paths=()):
        self.directories = SandboxDirectories(directory / "sandbox")
        self.root = self.directories.work
        self.run_git("init", "-q")
        execute_command = partial(
            get_sandbox().run_command, self.directories, cancel=CancellationToken()
        )
        tools = (
            build_bash_tool(execute_command),
            *build_read_tools(execute_command, denied_paths),
            *build_write_tools(execute_command, denied_paths),
        )
        self._tools = {tool.name: tool for tool in tools}

    def run_git(self, *arguments):
        self.root.mkdir(parents=True, exist_ok=True)
        subprocess.run(["git", "-C", self.root, *arguments], check=True)

    def write_files(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def invoke_tool(self, tool_name, **arguments):
        return self._tools[tool_name].handler(arguments).text
