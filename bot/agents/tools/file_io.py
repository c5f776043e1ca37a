"""File I/O in the sandbox for the file tools. The scripts work with GNU and BSD utilities."""

import shlex
from collections.abc import Sequence
from io import BytesIO

from bot.agents.tools.base import ToolError
from bot.agents.tools.shell import CommandExecutor
from bot.sandbox.command import SandboxCommand

SCRIPT_TIMEOUT_SEC = 60
MAX_ERROR_BYTES = 2_000

SCRIPT_PRELUDE = 'fail() { printf "%s\\n" "$1" >&2; exit 1; }'
REQUIRE_TEXT_FILE_SCRIPT = r"""
[ -d "$1" ] && fail "$1 is a directory. Use list_files."
[ -e "$1" ] || fail "There is no file $1. Use list_files to find it."
[ -f "$1" ] && [ -r "$1" ] || fail "$1 is not a readable file."
export LC_ALL=C
size=$(($(wc -c < "$1")))
nul_count=$(($(head -c 8000 < "$1" | tr -dc '\000' | wc -c)))
[ "$nul_count" = 0 ] || fail "$1 is a binary file of $size bytes."
"""
# Splits $1 into an existing ancestor and a missing suffix. It rejects `..` in the suffix, which
# could resolve to a symlink that has not been checked.
FIND_ANCESTOR_SCRIPT = """
existing=$1 missing=
until [ -e "$existing" ]; do
  missing=/$(basename -- "$existing")$missing existing=$(dirname -- "$existing")
done
case $missing/ in */../*) fail "$1 traverses a directory that does not exist." ;; esac
"""
# Writes to .git are rejected: hooks and config execute commands, and an agent with write access
# may lack shell access. Writing in place preserves the file mode and symlinks.
WRITE_SCRIPT = f"""
[ -e "$1" ] && [ ! -f "$1" ] && fail "$1 is not a regular file."
{FIND_ANCESTOR_SCRIPT}
case /$1/$(realpath -- "$existing")/ in
  */.[gG][iI][tT]/*) fail "Files in .git cannot be written with this tool." ;;
esac
[ -L "$1" ] && [ ! -e "$1" ] && fail "$1 is a dangling symlink."
mkdir -p -- "$(dirname -- "$1")" && tee -- "$1" > /dev/null
"""


def run_script(
    execute_command: CommandExecutor, body: str, arguments: Sequence[object], stdin: bytes = b""
) -> bytes:
    """Execute `body` with `arguments` as $1, $2 and so on, and return its stdout.

    The script must limit its own output size. Raises `ToolError` if it fails or times out.
    """
    argument_texts = [str(argument) for argument in arguments]
    if any("\0" in argument_text for argument_text in argument_texts):
        raise ToolError("A path or pattern cannot contain a NUL character.")
    stdout = BytesIO()
    script = f"set -- {shlex.join(argument_texts)}\n{SCRIPT_PRELUDE}\n{body}"
    result = execute_command(
        SandboxCommand(
            script,
            stdin=stdin,
            timeout_sec=SCRIPT_TIMEOUT_SEC,
            max_captured_bytes=MAX_ERROR_BYTES,
            stdout_sink=stdout,
            uses_environment=False,
        )
    )
    if result.timed_out:
        raise ToolError(f"Timed out after {SCRIPT_TIMEOUT_SEC} s. Request less data per call.")
    if result.exit_code:
        raise ToolError(result.stderr.strip() or f"Failed with exit code {result.exit_code}.")
    return stdout.getvalue()


def read_file(execute_command: CommandExecutor, path: str, max_bytes: int) -> bytes:
    body = f"""{REQUIRE_TEXT_FILE_SCRIPT}
    [ "$size" -le {max_bytes} ] || fail "$1 has $size bytes, but this tool's limit is {max_bytes}."
    cat < "$1"
    """
    return run_script(execute_command, body, [path])


def write_file(execute_command: CommandExecutor, path: str, data: bytes) -> None:
    run_script(execute_command, WRITE_SCRIPT, [path], stdin=data)
