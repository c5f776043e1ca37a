"""Checks the documentation's links, paths, commands, variables and inputs against the code."""

import re
import shlex
from pathlib import Path

import click
import pytest
import yaml
from markdown_it import MarkdownIt

from bot.cli.main import proofbot

ROOT = Path(__file__).parent.parent
PAGE_PATHS = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PAGES = frozendict({path: path.read_text("utf-8") for path in PAGE_PATHS})
DOCUMENTATION = "\n".join(PAGES.values())
COMMAND_LINES = re.findall(r"^(?:\$ )?(?:\w+=\S+ )?proofbot ([a-z].*)", DOCUMENTATION, re.M)


def list_links(markdown):
    blocks = MarkdownIt("js-default").parse(markdown)
    inline_tokens = (token for block in blocks for token in block.children or ())
    targets = (token.attrGet("href") or token.attrGet("src") for token in inline_tokens)
    return [*filter(None, targets), *re.findall(r'<img src="(.+?)"', markdown)]


def find_anchors(markdown):
    headings = re.findall(r"^#+ (.+)", markdown, re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def is_valid_link(page_path, link):
    relative_path, _, anchor = link.partition("#")
    target = (page_path.parent / relative_path).resolve() if relative_path else page_path
    return target.exists() and (not anchor or anchor in find_anchors(PAGES[target]))


def find_variable_names(text):
    return set(re.findall(r"\bPROOFBOT_[A-Z_]+", text))


def test_relative_links_resolve():
    links = [
        (page_path, link)
        for page_path, markdown in PAGES.items()
        for link in list_links(markdown)
        if "://" not in link
    ]
    broken_links = [(path.name, link) for path, link in links if not is_valid_link(path, link)]
    assert links
    assert broken_links == []


def test_readme_links_to_every_page():
    linked_paths = {ROOT / link for link in list_links(PAGES[ROOT / "README.md"])}
    assert set(ROOT.glob("docs/*.md")) - linked_paths == set()


def test_architecture_page_matches_source_tree():
    page = PAGES[ROOT / "docs/architecture.md"]
    entry_modules = dict(re.findall(r"^\| `([a-z_]+)` \|.*`(\S+\.py)` \|$", page, re.M))
    assert entry_modules.keys() == {path.parent.name for path in ROOT.glob("bot/*/__init__.py")}
    cited_paths = {*re.findall(r"`(\w+/\S+\.py)`", page)} - {*entry_modules.values()}
    paths = [*cited_paths, *map("/".join, entry_modules.items())]
    assert [path for path in paths if not (ROOT / "bot" / path).exists()] == []


@pytest.mark.parametrize("command_line", COMMAND_LINES)
def test_documented_command_line_parses(command_line):
    command = proofbot
    arguments = shlex.split(command_line, comments=True)
    while isinstance(command, click.Group):
        command = command.get_command(click.Context(command), arguments.pop(0))
    command.make_context("proofbot", arguments)


def test_documented_environment_variables_match_source():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("bot/**/*.py"))
    # action.yml sets PROOFBOT_PRIVATE_KEY from its `app-private-key` input.
    expected_names = find_variable_names(source) - {"PROOFBOT_PRIVATE_KEY"}
    assert find_variable_names(DOCUMENTATION) == expected_names


def test_action_page_lists_every_input_and_output():
    action = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
    section = PAGES[ROOT / "docs/action.md"].partition("## Inputs and outputs")[2].split("\n## ")[0]
    first_column = " ".join(re.findall(r"^\| (`.+?) \|", section, re.M))
    assert set(re.findall(r"`(.+?)`", first_column)) == {*action["inputs"], *action["outputs"]}
