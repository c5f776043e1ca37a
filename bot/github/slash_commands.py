"""Parses slash commands: lines of a comment that start with `/proofbot` outside code and quotes."""

import difflib
import re
import shlex
from collections.abc import Iterable
from html.parser import HTMLParser
from itertools import pairwise

from markdown_it import MarkdownIt
from msgspec import Struct

from bot.digests import compute_short_digest
from bot.errors import InputError

BUILTIN_COMMANDS = (
    "status", "pause", "resume", "retry", "cancel", "tell", "approve", "deny",
    "dismiss", "override", "usage", "help",
)  # fmt: skip

_WHITESPACE_PATTERN = r"(?:[^\S\n]|[\u200b\u2060\ufeff])"
_COMMAND_PATTERN = re.compile(
    rf"^{_WHITESPACE_PATTERN}*+/proofbot(?:{_WHITESPACE_PATTERN}++|$)(?P<name>\S*)",
    re.I | re.M,
)
_INPUT_NAME_PATTERN = re.compile(rf"(?:{_WHITESPACE_PATTERN}|\\\n)*+([A-Za-z_][\w.-]*+)=")
_INPUT_VALUE_PATTERN = re.compile(
    r"""(?:[^\s'"\\]|\\.|'[^']*+'|"(?:[^"\\]|\\.)*+")*+(?!\S)""", re.S
)


class SlashCommand(Struct, frozen=True):
    """`name` is lowercase. `argument_text` is the text after it, up to the next command."""

    name: str
    argument_text: str = ""

    def parse_arguments(self) -> tuple[dict[str, str], str]:
        """Parse `argument_text` with `parse_recipe_arguments`."""
        return parse_recipe_arguments(self.argument_text)


def parse_slash_commands(body: str) -> list[SlashCommand]:
    body = re.sub(r"\r\n?", "\n", body)
    matches = _filter_plain_text_matches(body, list(_COMMAND_PATTERN.finditer(body)))
    start_offsets = [*(match.start() for match in matches), len(body)]
    return [
        SlashCommand(
            match["name"].lower().rstrip(".,:;!?") or "help", body[match.end() : end].strip()
        )
        for match, (_, end) in zip(matches, pairwise(start_offsets), strict=True)
    ]


def get_text_before_commands(body: str) -> str:
    """Return the text of `body` before its first command, or all of it if it has none."""
    body = re.sub(r"\r\n?", "\n", body)
    matches = _filter_plain_text_matches(body, list(_COMMAND_PATTERN.finditer(body)))
    return body[: matches[0].start() if matches else None].strip()


def parse_recipe_arguments(text: str) -> tuple[dict[str, str], str]:
    """Return the leading NAME=VALUE inputs of `text`, and the remaining free text.

    Only the values use shell quoting. Raise InputError if one has an unclosed quote.
    """
    inputs, position = {}, 0
    while name_match := _INPUT_NAME_PATTERN.match(text, position):
        value_match = _INPUT_VALUE_PATTERN.match(text, name_match.end())
        if value_match is None:
            raise InputError(f"The value of {name_match[1]} has an unclosed quote.")
        inputs[name_match[1]] = "".join(shlex.split(value_match[0]))
        position = value_match.end()
    return inputs, text[position:].strip()


def find_closest_command(name: str, recipes: Iterable[str]) -> str:
    """Return the built-in command or recipe that is most similar to `name`."""
    return difflib.get_close_matches(name[:100], [*BUILTIN_COMMANDS, *recipes], n=1, cutoff=0)[0]


def _filter_plain_text_matches(body: str, matches: list[re.Match[str]]) -> list[re.Match[str]]:
    """Return the `matches` that render as plain text, by tagging each and rendering `body`."""
    if not matches:
        return []
    tag = compute_short_digest(body.encode(errors="replace"))
    tagged_body = _COMMAND_PATTERN.sub(
        lambda match: match[0].replace("/", f"/{tag}{match.start()}/", 1), body
    )
    extractor = _PlainTextExtractor()
    extractor.feed(MarkdownIt("commonmark").render(tagged_body).replace("<![", "<!"))
    plain_text_offsets = set(re.findall(rf"/{tag}(\d+)/", "".join(extractor.text_fragments)))
    return [match for match in matches if str(match.start()) in plain_text_offsets]


class _PlainTextExtractor(HTMLParser):
    """Collects the text of an HTML document that is outside quotes, code and comments."""

    EXCLUDED_TAGS = ("blockquote", "q", "pre", "code", "tt", "kbd", "samp", "script", "style")

    def __init__(self) -> None:
        super().__init__(convert_charrefs=False)
        self.text_fragments: list[str] = []
        self._depth_by_tag = dict.fromkeys(self.EXCLUDED_TAGS, 0)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self._depth_by_tag:
            self._depth_by_tag[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if self._depth_by_tag.get(tag):
            self._depth_by_tag[tag] -= 1

    def handle_data(self, data: str) -> None:
        if not any(self._depth_by_tag.values()):
            self.text_fragments.append(data)
