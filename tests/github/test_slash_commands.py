import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.errors import InputError
from bot.github.slash_commands import (
    SlashCommand,
    find_closest_command,
    parse_recipe_arguments,
    parse_slash_commands,
)


@pytest.mark.parametrize(
    "body",
    [
        "/proofbot review",
        "/proofbot review\r\n",
        "\ufeff/proofbot review",
        "Ready now.\n/Proofbot\u00a0REVIEW.",
        "  /proofbot\treview",
        "> earlier\n\n/proofbot review",
        "```\ncode\n```\n/proofbot review",
        "<!-- note -->\n/proofbot review",
        '<img src="shot.png">\n/proofbot review',
        "An odd ` tick\n/proofbot review",
    ],
)
def test_plain_text_line_is_parsed_as_command(body):
    assert parse_slash_commands(body) == [SlashCommand("review")]


@pytest.mark.parametrize(
    "body",
    [
        "Try /proofbot review",
        "/proofbots review",
        "> /proofbot review",
        "> quoted\n/proofbot review",
        "<blockquote>\n\n/proofbot review\n\n</blockquote>",
        "```\n/proofbot review",
        "~~~\r\n/proofbot review\r\n~~~",
        "    /proofbot review",
        "`/proofbot review`",
        "a `span\n/proofbot review\nends`",
        "<pre>\n/proofbot review\n</pre>",
        "<!--\n\n/proofbot review\n\n-->",
        "<!--\n/proofbot review",
        "text <!--\n/proofbot review\n-->",
        "- /proofbot review",
    ],
)
def test_command_in_quote_code_or_html_comment_is_ignored(body):
    assert parse_slash_commands(body) == []


def test_argument_text_extends_to_next_command():
    body = "/proofbot dismiss f1 it's meant\r\n/proofbot fix Don't\r\n\r\n```\r\n/proofbot x\r\n```"
    assert parse_slash_commands(body) == [
        SlashCommand("dismiss", "f1 it's meant"),
        SlashCommand("fix", "Don't\n\n```\n/proofbot x\n```"),
    ]


def test_bare_slash_command_defaults_to_help():
    assert parse_slash_commands("/proofbot") == [SlashCommand("help")]


def test_shell_quoting_applies_only_to_inputs():
    [command] = parse_slash_commands(
        """/proofbot look topic='old caches' n="a \\"b\\"" e= It's x=1"""
    )
    assert command.parse_arguments() == ({"topic": "old caches", "n": 'a "b"', "e": ""}, "It's x=1")


def test_unclosed_quote_error_names_input():
    with pytest.raises(InputError, match="topic"):
        parse_recipe_arguments("topic='old caches")


def test_find_closest_command_corrects_typo():
    assert find_closest_command("reveiw", ["review", "fix"]) == "review"
    assert find_closest_command("cancle", ["review", "fix"]) == "cancel"


@given(st.dictionaries(st.from_regex(r"[a-z_]{1,8}", fullmatch=True), st.text(), max_size=4))
def test_quoted_input_values_round_trip(inputs):
    argument_text = " ".join(f"{name}={shlex.quote(value)}" for name, value in inputs.items())
    assert parse_recipe_arguments(f"{argument_text} don't stop") == (inputs, "don't stop")


MARKDOWN_FRAGMENTS = [
    *"`>'\"\\=\n\r\t <&[",
    "```",
    "/proofbot ",
    "a",
    "<!--",
    "-->",
    "<![",
    "<pre>",
    "<?",
    "&#",
]


@given(st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), max_size=30).map("".join))
def test_block_quote_never_contains_command(body):
    body = body.replace("\r", "\n")
    assert len(parse_slash_commands(body)) <= body.count("/proofbot")
    assert parse_slash_commands(body.replace("\n", "\r\n")) == parse_slash_commands(body)
    assert parse_slash_commands("\n".join(f"> {line}" for line in body.split("\n"))) == []
