import re

import pytest
from hypothesis import given, settings

from bot.github.markdown import (
    ZERO_WIDTH_SPACE,
    escape_inline_markdown,
    escape_markdown,
    escape_table_cell,
    escape_workflow_commands,
    format_code_block,
    format_code_span,
    sanitize_text,
    truncate_end,
)
from bot.github.slash_commands import parse_slash_commands
from bot.masking import register_secret
from tests.support.report_samples import RenderedMarkdown, adversarial_markdown

ALLOWED_TAGS = {"p", "em", "strong", "s", "code", "pre", "ul", "ol", "li", "blockquote", "a", "hr"}
ALLOWED_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


def assert_safe_markdown(markdown):
    page = RenderedMarkdown(f"{markdown}\n\nThe end")
    assert set(page.tags) <= ALLOWED_TAGS
    assert not page.comments
    assert page.prose.endswith("The end\n"), "the Markdown has an unclosed construct"
    assert not re.search(r"(?<![A-Za-z0-9])@\w", page.prose)
    assert not re.search(r"(?i)\b(fix(es)?|closes):? +(a/b)?#\d", page.prose)
    assert all(link.startswith("http") for link in page.links)
    assert not parse_slash_commands(markdown)
    return page


@settings(max_examples=400)
@given(adversarial_markdown)
def test_escaped_markdown_is_always_safe(text):
    assert_safe_markdown(escape_markdown(text))
    assert_safe_markdown(escape_inline_markdown(text))


@given(adversarial_markdown)
def test_escaped_text_stays_within_table_cell(text):
    prose_cell = escape_table_cell(escape_inline_markdown(text))
    code_cell = escape_table_cell(format_code_span(text))
    row = f"| {prose_cell} | {code_cell} | last |"
    page = assert_safe_markdown(f"| a | b | c |\n|-|-|-|\n{row}")
    assert page.tags.count("td") == 3
    assert "last" in page.prose


@given(adversarial_markdown)
def test_code_formatting_preserves_text(text):
    expected_text = sanitize_text(text)
    block = assert_safe_markdown(format_code_block(text))
    assert block.code.rstrip("\n") == expected_text.rstrip("\n")
    span = assert_safe_markdown(format_code_span(text))
    assert span.code.strip() == expected_text.replace("\n", " ").strip()


@given(adversarial_markdown)
def test_escaped_log_text_contains_no_workflow_command(text):
    assert not re.search(r"(?m)^\s*::|##\[", escape_workflow_commands(text))


@pytest.mark.parametrize(
    "text",
    [
        "Call `page_size(n)` with **care**, as page_size is *odd*.",
        "Steps:\n\n- one\n- two\n  - nested\n\nDone.",
        "1. first\n2. second",
        "> quoted\n> twice",
        "```python\nif a < b and c[0]:\n    print('@team <img>')\n```",
        "| a | b |\n| --- | --- |\n| `x\\|y` | 2 |",
        "Write to someone@example.com, and fix the loop (see #12).",
    ],
)
def test_escape_markdown_preserves_ordinary_markdown(text):
    assert escape_markdown(text) == text


def test_escape_markdown_shows_link_urls():
    page = RenderedMarkdown(
        escape_markdown("[docs](https://example.com/a_b) ![chart](https://example.com/c.png)")
    )
    assert page.text == "docs (https://example.com/a_b) chart (https://example.com/c.png)\n"


def test_escaped_html_or_mention_remains_readable():
    page = RenderedMarkdown(escape_markdown("<b>@ann</b> & co"))
    assert page.text == f"<b>@{ZERO_WIDTH_SPACE}ann</b> & co\n"


@pytest.mark.parametrize("text", ["@**team**", "@_team", "_@team_", "http://h/`<img src=x>`"])
def test_surrounding_markup_does_not_bypass_escaping(text):
    assert_safe_markdown(escape_markdown(text))


def test_invisible_spaces_do_not_bypass_command_escaping():
    assert_safe_markdown(escape_markdown("\u200b \u2060/proofbot review"))


def test_closing_keyword_before_url_is_escaped():
    assert "Resolves" not in escape_markdown("Resolves https://github.com/acme/shop/issues/3")


@pytest.mark.parametrize("language", ["suggestion", "Suggestion:-1+2", "mermaid"])
def test_rendered_fence_language_is_removed(language):
    assert escape_markdown(f"```{language}\nx\n```") == "```\nx\n```"


@pytest.mark.parametrize(
    "escape",
    [
        escape_markdown,
        escape_inline_markdown,
        format_code_span,
        format_code_block,
        escape_workflow_commands,
    ],
)
def test_each_escape_function_masks_secrets(escape):
    register_secret("hunter2_*hunter2*")
    output = escape(f"hunter2_*hunter2* ghs_1_{'a.b-c' * 20} sk-ant-{'k' * 30}")
    assert not re.search("hunter|a.b-c|kkk", output)


def test_truncate_end_leaves_no_partial_secret():
    register_secret("correct-horse-battery")
    assert "correct" not in truncate_end("key: correct-horse-battery and more", 15)
