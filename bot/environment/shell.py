"""Splits a shell script into simple commands, by static analysis."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

ROOT_DIRECTORY = PurePosixPath()
TOKEN_PATTERN = re.compile(
    r"""
    (?P<comment>\#[^\n]*)
    | (?P<document><<-?[ ]*['"]?(?P<delimiter>\w++)['"]?.*?(?:^[ \t]*(?P=delimiter)$|\Z))
    | (?P<redirection>(?:\d|&)?[<>]++&?[ ]*[^\s;&|()]*)
    | (?P<separator>[;&|()\n])
    | (?P<word>(?:\\.|'[^']*+'|"(?:\\.|[^"\\])*+"|`[^`]*+`|\$\((?:[^()]|\([^()]*+\))*+\)
        |[^\s;&|()<>])++)
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
PATH_LOOKUP_PATTERN = re.compile(r'"?(?:`|\$\()(?:which|command -v) ([\w.-]+)[`)]"?')
ASSIGNMENT_PATTERN = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
BLOCK_DEPTH_CHANGES = frozendict(
    dict.fromkeys(("if", "for", "while", "until", "case"), 1)
    | dict.fromkeys(("fi", "done", "esac"), -1)
)
PREFIX_WORDS = frozenset(
    {*BLOCK_DEPTH_CHANGES, "then", "else", "elif", "do", "!", "{", "}"}
    | {"time", "exec", "env", "export", "sudo"}
)
# The words after these are not a command.
NON_COMMAND_WORDS = frozenset(("for", "case", "export"))


@dataclass(frozen=True)
class ShellCommand:
    """A simple command, without its redirections, variable assignments and `sudo`."""

    # Unquoted, and never empty.
    arguments: tuple[str, ...]
    # The arguments as they are written, so that variables and globs still expand.
    text: str
    cwd: PurePosixPath = ROOT_DIRECTORY
    env: Mapping[str, str] = frozendict()
    # Whether it is inside `if`, `case` or a loop.
    is_conditional: bool = False

    @property
    def program(self) -> str:
        return posixpath.basename(self.arguments[0])


def split_commands(
    script: str, cwd: PurePosixPath = ROOT_DIRECTORY, env: Mapping[str, str] = frozendict()
) -> list[ShellCommand]:
    """Return the commands of `script`. `cd` and `export` apply to the commands after them."""
    commands = []
    block_depth = 0
    for words in _split_words(script):
        assignments = {}
        prefix_words = []
        while words and (words[0] in PREFIX_WORDS or ASSIGNMENT_PATTERN.fullmatch(words[0])):
            word = words.pop(0)
            prefix_words.append(word)
            block_depth += BLOCK_DEPTH_CHANGES.get(word, 0)
            if match := ASSIGNMENT_PATTERN.fullmatch(word):
                assignments[match[1]] = _unquote_word(match[2])
        arguments = tuple(map(_unquote_word, words))
        if "export" in prefix_words and block_depth <= 0:
            env = {**env, **assignments}
        elif not arguments or not NON_COMMAND_WORDS.isdisjoint(prefix_words):
            continue
        elif arguments[0] == "cd":
            cwd = PurePosixPath(posixpath.normpath(cwd / arguments[-1]))
        else:
            command_env = {**env, **assignments}
            commands.append(
                ShellCommand(arguments, " ".join(words), cwd, command_env, block_depth > 0)
            )
    return commands


def _split_words(script: str) -> Iterator[list[str]]:
    words: list[str] = []
    for token in TOKEN_PATTERN.finditer(script.replace("\\\n", " ") + "\n"):
        if token["word"]:
            lookup = PATH_LOOKUP_PATTERN.fullmatch(token["word"])
            words.append(lookup[1] if lookup and not words else token["word"])
        elif token["separator"]:
            yield words
            words = []


def _unquote_word(word: str) -> str:
    try:
        return " ".join(shlex.split(word))
    except ValueError:  # A quotation is not closed.
        return word
