"""Factories for valid reports, adversarial Markdown, and a renderer to inspect Markdown."""

import copy
from html.parser import HTMLParser

from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.engine.report import Report
from bot.verification.finding import Finding
from bot.verification.results import CommandRecord

REPOSITORY_URL = "https://github.com/acme/shop"
HEAD_SHA, OLDER_SHA, TREE_SHA = "a" * 40, "b" * 40, "c" * 40

MARKDOWN_FRAGMENTS = [
    *"`*_[]()<>!\\|#@&-:~$ \n\t\r=+1a.", "\n\n", "```", "````", "~~~", "    ", "> ", "- ", "1. ",
    "@team", "&#64;team", "fixes #1", "Closes: a/b#2", "**fix** #3", "![x](http://h/i)",
    "<img src=x>", "[x](http://h)", "[x]: http://h", "<!--", "-->", "<!-- proofbot:verdict -->",
    "</details>", "\n/proofbot review\n", "/proofbot", "http://h/", "www.h.org",
    "\n|a|b|\n|-|-|\n", "\n```suggestion\n", "\u00a0", "\u2028", "\ufeff", "\u200b", "\x1b[31m",
    "\0", "::error::x", "##[error]",
]  # fmt: skip
adversarial_markdown = st.lists(st.sampled_from(MARKDOWN_FRAGMENTS), max_size=25).map("".join)


def make_finding(**changes):
    return copy.replace(
        Finding("f1", "A fault", "Why.", "value.txt", 1, "blocking", "opinion"), **changes
    )


def make_command_record(**changes):
    return copy.replace(CommandRecord("check", "tests", "pytest -q", TREE_SHA, 0, 1.5), **changes)


def make_report(**changes):
    approved_report = Report(
        id="r1",
        recipe="review",
        status="completed",
        verdict="APPROVED",
        commit=HEAD_SHA,
        tree=TREE_SHA,
        includes_review=True,
        records=(make_command_record(),),
    )
    return copy.replace(approved_report, **changes)


class RenderedMarkdown(HTMLParser):
    """`prose` is the text outside code and links, where GitHub detects mentions."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.open_tags, self.comments, self.links = [], [], [], []
        self.text = self.prose = self.code = ""
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("href", "src")]
        if tag not in ("br", "hr"):
            self.open_tags.append(tag)

    def handle_endtag(self, tag):
        if tag not in ("br", "hr"):
            assert self.open_tags.pop() == tag

    def handle_comment(self, data):
        self.comments.append(data)

    def handle_data(self, data):
        self.text += data
        self.code += data if "code" in self.open_tags else ""
        self.prose += "\0" if {"code", "a"} & set(self.open_tags) else data
