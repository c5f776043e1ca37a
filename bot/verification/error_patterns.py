"""The messages with which interpreters and compilers refuse to run a script."""

import re
from collections.abc import Mapping
from enum import StrEnum


class ErrorKind(StrEnum):
    MISSING_MODULE = "missing module"
    MISSING_PROGRAM = "missing program or file"
    UNDEFINED_NAME = "undefined name"
    SYNTAX = "syntax or compile error"


# The start of a line, after pytest's prefix.
_LINE_START = r"^(?:E +)?"
_SHELL_LOCATION = r"^(?P<location>\S+): (?:-c: |eval: )?(?:line )?\d+: "

# `name` is what is missing, `location` is the file with the error, and `source` is its line.
_PATTERN_SOURCES = frozendict(
    {
        ErrorKind.MISSING_MODULE: (
            # Python.
            rf"{_LINE_START}(?:ModuleNotFound|Import)Error: No module named '?(?P<name>[\w.]+)",
            r"^\S*python[\d.]*: No module named (?P<name>[\w.]+)",
            # Node.js, Jest and Vitest.
            r"^ *(?:Error(?: \[\w+\])?: )?Cannot find (?:module|package) '(?P<name>[^'\n]+)'",
            # Ruby, Perl, Go, Java and PHP.
            r": cannot load such file -- (?P<name>\S+) \(LoadError\)",
            r"^Can't locate (?P<name>\S+) in @INC",
            r"(?:no required module provides|cannot find) package \"?(?P<name>[\w./-]+)",
            r": package (?P<name>\S+) is not in (?:std|GOROOT)",
            r"^Error: Could not find or load main class (?P<name>\S+)",
            r"Failed opening required '(?P<name>[^'\n]+)'",
        ),
        ErrorKind.MISSING_PROGRAM: (
            rf"{_SHELL_LOCATION}(?P<name>\S+): (?:(?:command )?not found|No such file or dir\w+)$",
            r"^(?:\S*/)?(?:env|xargs|timeout|bash|sh|make): (?:failed to run command )?"
            r"\W?(?P<name>[\w./-]+)\W?: (?:No such file or directory|command not found)$",
            r"^\S*python[\d.]*: can't open file '(?P<name>[^'\n]+)'",
            r"^ERROR: (?:file or directory )?not found: (?P<name>\S+)",
            r"^npm (?:error|ERR!) Missing script: \"(?P<name>[^\"\n]+)\"",
            r"^make: \*\*\* No rule to make target '(?P<name>[^'\n]+)'\.",
            r"^ruby: No such file or directory -- (?P<name>\S+)",
            r"^Can't open perl script \"(?P<name>[^\"\n]+)\"",
            r"^Could not open input file: (?P<name>\S+)",
        ),
        ErrorKind.UNDEFINED_NAME: (
            rf"{_LINE_START}(?:NameError:|ImportError: cannot import) name '(?P<name>\w+)'",
            rf"{_LINE_START}AttributeError: module '[\w.]+' has no attribute '(?P<name>\w+)'",
            r"^ReferenceError: (?P<name>\S+) is not defined",
            r"^SyntaxError: .*(?:does not provide an export named|Named export) '(?P<name>\w+)'",
            r": (?:undefined local variable or method [`']|uninitialized constant )(?P<name>\w+)",
        ),
        ErrorKind.SYNTAX: (
            # Python. Unlike a frame of a traceback, the location has no function.
            rf'{_LINE_START} *File "(?P<location>[^"\n]+)", line \d+\n'
            r"(?:(?:E)? +(?P<source>.*)\n(?:(?:E)? +\^+\n)?)?"
            r"(?:E +)?(?:Syntax|Indentation|Tab)Error: .*",
            # Node.js. `JSON.parse` and `eval` throw a SyntaxError from another frame.
            r"^(?P<location>\S+):\d+\n(?P<source>.*)\n(?:.*\n){1,12}?SyntaxError\b.*\n +at "
            r"(?:makeContextifyScript|wrapSafe|compileSourceTextModule|new Script|parseTypeScript"
            r"|internalCompileFunction|ModuleLoader\.moduleStrategy)",
            # Shells.
            rf"{_SHELL_LOCATION}(?:[Ss]yntax error|unexpected EOF).*(?:\n.*: `(?P<source>.*)'$)?",
            # Ruby, Perl and PHP.
            r"^(?:\S+: )?(?P<location>\S+?):\d+: syntax errors?\b.*",
            r"^syntax error at (?P<location>\S+) line \d+.*",
            r"Parse error: .* in (?P<location>.+) on line \d+",
            # C, C++, Java, Swift, Go, Rust, TypeScript and C#.
            r"^(?P<location>[^\s:]+):\d+(?::\d+)?: (?:fatal )?error: .*",
            r"^(?P<location>\S+\.go):\d+:\d+: .*",
            r"^error(?:\[E\d+\])?: .*\n +--> (?P<location>[^\s:]+)",
            r"^(?P<location>[^\s(]+)\(\d+,\d+\): error [A-Z]+\d+: .*",
        ),
    }
)
ERROR_PATTERNS: Mapping[re.Pattern[str], ErrorKind] = frozendict(
    {
        re.compile(source, re.MULTILINE): kind
        for kind, sources in _PATTERN_SOURCES.items()
        for source in sources
    }
)
