"""Escapes and truncates untrusted text for GitHub comments and Actions logs.

Markdown is parsed and rendered again, so the output contains only the constructs allowed here.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, takewhile

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bot.masking import MASK, mask_secrets

# GitHub's limit is 65,535, counted in characters or in bytes depending on the endpoint.
MAX_BODY_BYTES = 60_000


@dataclass(frozen=True)
class MarkdownBlock:
    """Self-contained Markdown. When space is limited, a lower `rank` has priority."""

    text: str
    rank: int = 0
    # Replaces `text` if that does not fit.
    fallback_text: str = ""


def truncate_blocks(
    blocks: Sequence[MarkdownBlock], max_bytes: int = MAX_BODY_BYTES
) -> tuple[str, list[MarkdownBlock]]:
    """Join `blocks` within `max_bytes`, and return the text and the blocks that it truncates.

    Within a rank, every block gets its fallback text before any block gets its full text.
    """
    remaining_bytes = max_bytes
    block_texts = [""] * len(blocks)
    candidates = [
        (block.rank, is_full, index, text)
        for index, block in enumerate(blocks)
        for is_full, text in enumerate((block.fallback_text, block.text))
        if text
    ]
    for *_, index, text in sorted(candidates):
        added_bytes = _count_block_bytes(text) - _count_block_bytes(block_texts[index])
        if added_bytes <= remaining_bytes:
            block_texts[index] = text
            remaining_bytes -= added_bytes
    truncated_blocks = [
        block for block, text in zip(blocks, block_texts, strict=True) if text != block.text
    ]
    return join_paragraphs(*block_texts), truncated_blocks


def join_paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def format_collapsible_section(label: str, *parts: str) -> str:
    """Wrap `parts` in a `<details>` element. `label` is not escaped, so it must be trusted."""
    body = join_paragraphs(*parts)
    return f"<details><summary>{label}</summary>\n\n{body}\n\n</details>" if body else ""


def _count_block_bytes(text: str) -> int:
    return len(text.encode()) + 2 if text else 0


# Inserted to stop GitHub from recognizing a mention or a closing keyword.
ZERO_WIDTH_SPACE = "\u200b"
# GitHub renders these code blocks, or offers to commit them, instead of showing their text.
RENDERED_FENCE_LANGUAGES = ("suggestion", "mermaid", "math", "geojson", "topojson", "stl")

_UNPRINTABLE_PATTERN = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)
_CREDENTIAL_PATTERN = re.compile(
    r"gh[pousr]_[A-Za-z0-9._-]{30,}|github_pat_\w{30,}|sk-ant-[\w-]{20,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
)
_URL_PATTERN = re.compile(r"(https?://[\w.~:/?#@!$&+,;=%-]*[\w/#=])", re.A)
# GitHub's autolink for a bare URL includes the characters after it, even a backslash or backtick.
_SPECIAL_CHARACTER_PATTERN = re.compile(
    r"[\\`*\[\]~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I
)
_MENTION_PATTERN = re.compile(r"(?<![A-Za-z0-9])@(?!\s)")
_CLOSING_KEYWORD_PATTERN = re.compile(
    r"(?<![a-z])(?=(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)[\s:*_~(<\\]++"
    r"(?:[\w./\\-]*+#\d|gh-\d|https?\\?:))(\w)",
    re.I,
)
_LINE_START_PATTERN = re.compile(
    r"^(?:[^\S\n]|[\u200b\u2060])*+(?:(\d++)(?=[.)])|(?=[#>+=:|-]|/proofbot))", re.I | re.M
)
_WORKFLOW_COMMAND_PATTERN = re.compile(r"^[^\w\n:]*+:(?=:)|##(?=\[)", re.M)
_EMPHASIS_MARKUP_BY_TAG = frozendict(em="*", strong="**", s="~~")
_TABLE_MARKUP_BY_TOKEN_TYPE = frozendict(
    table_open="\n", tr_open="|", tr_close="\n", table_close="\n"
)


def sanitize_text(text: str) -> str:
    """Mask the secrets in `text`, and remove terminal escapes and control characters."""
    printable = _UNPRINTABLE_PATTERN.sub("", re.sub(r"\r\n?", "\n", mask_secrets(text)))
    return _CREDENTIAL_PATTERN.sub(MASK, mask_secrets(printable))


def truncate_end(text: str, max_chars: int) -> str:
    """Sanitize `text`, and return its first `max_chars` characters."""
    # Sanitize first, because a truncated secret would not be recognized.
    text = sanitize_text(text)
    return text if len(text) <= max_chars else f"{text[: max_chars - 1]}…"


def truncate_start(text: str, max_chars: int) -> str:
    """Sanitize `text`, and return its last `max_chars` characters."""
    text = sanitize_text(text)
    return text if len(text) <= max_chars else f"…{text[1 - max_chars :]}"


def escape_workflow_commands(text: str) -> str:
    """Escape `::name::` at the start of a line and `##[name]`, which a runner would execute."""
    return _WORKFLOW_COMMAND_PATTERN.sub(r"\g<0> ", sanitize_text(text))


def format_code_span(text: str) -> str:
    """Return `text` as a single-line code span."""
    text = sanitize_text(text).replace("\n", " ")
    backticks = "`" * (_count_max_consecutive_backticks(text) + 1)
    padding = " " if "`" in text else ""
    return f"{backticks}{padding}{text or ' '}{padding}{backticks}"


def format_code_block(text: str, language: str = "") -> str:
    """Return a fenced code block, which must start a line outside any list or quote."""
    text = sanitize_text(text).removesuffix("\n")
    fence = "`" * max(3, _count_max_consecutive_backticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}" if text else f"{fence}{language}\n{fence}"


def escape_inline_markdown(text: str) -> str:
    """Escape `text` as a single line, preserving code spans and emphasis."""
    [inline_token] = _get_parser().parseInline(" ".join(sanitize_text(text).split()))
    return _render_inline_token(inline_token)


def escape_table_cell(markdown: str) -> str:
    """Escape `|` in already escaped `markdown`, because it ends a cell even in a code span."""
    return markdown.replace("|", r"\|")


def escape_markdown(text: str) -> str:
    """Escape `text`, preserving paragraphs, lists, quotes, tables and code.

    Headings become bold text, and links and images show their URL.
    """
    return "".join(_render_blocks(_get_parser().parse(sanitize_text(text)))).strip("\n")


@cache
def _get_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    return parser.disable(["entity", "reference", "autolink"])


def _count_max_consecutive_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _render_blocks(tokens: Sequence[Token]) -> Iterator[str]:
    """Yield Markdown for `tokens`. Code and tables are unindented, so no container ends them."""
    prefixes: list[str] = []
    for index, token in enumerate(tokens):
        previous_token = tokens[index - 1]
        if token.type == "blockquote_open":
            prefixes.append("> ")
        elif token.type == "list_item_open":
            prefixes.append(f"{token.info}. " if token.info else "- ")
        elif token.type in ("blockquote_close", "list_item_close"):
            prefixes.pop()
        elif token.type in ("fence", "code_block"):
            yield f"\n{format_code_block(token.content, _parse_fence_language(token.info))}\n"
        elif token.type == "inline" and previous_token.tag not in ("th", "td"):
            text = _render_inline_token(token)
            if previous_token.tag != "p":
                text = f"**{text}**"
            yield "" if previous_token.hidden and prefixes[-1].strip() else "\n"
            for line in text.split("\n"):
                yield f"{''.join(prefixes)}{line.rstrip(' ')}\n"
                prefixes = [prefix if prefix == "> " else " " * len(prefix) for prefix in prefixes]
        elif token.type in ("bullet_list_open", "ordered_list_open") and not prefixes:
            yield "\n"
        else:
            yield _render_table_token(tokens, index)


def _render_table_token(tokens: Sequence[Token], index: int) -> str:
    token = tokens[index]
    if token.type == "inline":
        return f" {escape_table_cell(_render_inline_token(token))} |"
    if token.type == "thead_close":
        header_tokens = takewhile(lambda other: other.type != "thead_open", tokens[index::-1])
        column_count = sum(header_token.type == "th_open" for header_token in header_tokens)
        return "|" + " --- |" * column_count + "\n"
    return _TABLE_MARKUP_BY_TOKEN_TYPE.get(token.type, "")


def _parse_fence_language(info: str) -> str:
    name = re.split(r"[^\w+#-]", info.strip())[0]
    return "" if name.lower().startswith(RENDERED_FENCE_LANGUAGES) else name


def _render_inline_token(inline_token: Token) -> str:
    parts = []
    tokens = _flatten_links(inline_token)
    for is_code, group in groupby(tokens, lambda token: token.type == "code_inline"):
        if is_code:
            parts.append(" ".join(format_code_span(token.content) for token in group))
        else:
            prose = "".join(map(_render_text_token, group))
            parts.append(_CLOSING_KEYWORD_PATTERN.sub(rf"\1{ZERO_WIDTH_SPACE}", prose))
    return _LINE_START_PATTERN.sub(r"\1\\", "".join(parts))


def _flatten_links(inline_token: Token) -> Iterator[Token]:
    """Yield the child tokens, with links and images as `text (URL)` and adjacent text merged."""
    text, url = "", ""
    for token in inline_token.children or ():
        if token.type == "text":
            text += token.content
        elif token.type == "link_open":
            url = str(token.attrs["href"])
        elif token.type == "link_close":
            text += f" ({url})"
        elif token.type == "image":
            text += f"{' '.join(token.content.split())} ({token.attrs['src']})"
        else:
            if text:
                yield Token("text", "", 0, content=text)
            yield token
            text = ""
    yield Token("text", "", 0, content=text)


def _render_text_token(token: Token) -> str:
    if token.type != "text":
        return _EMPHASIS_MARKUP_BY_TAG.get(token.tag, "\n")
    # The pattern captures the URL, so the parts at odd indexes are URLs.
    parts = enumerate(_URL_PATTERN.split(sanitize_text(token.content)))
    return "".join(f"<{part}>" if index % 2 else _escape_plain_text(part) for index, part in parts)


def _escape_plain_text(text: str) -> str:
    text = _SPECIAL_CHARACTER_PATTERN.sub(r"\\\g<0>", text).replace("<", "&lt;")
    return _MENTION_PATTERN.sub(f"@{ZERO_WIDTH_SPACE}", text)
