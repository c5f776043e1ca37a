"""Parsing and filling of text that contains `{{references}}`."""

import re
from collections.abc import Callable

from bot.recipe.nodes import Template, TemplateReference

_REFERENCE_PATTERN = re.compile(r"\{\{([^{}]*)\}\}")


def parse_template(text: str, resolve: Callable[[str, int], Template | None]) -> Template:
    """Split `text` into literal parts and references.

    `resolve` receives the name and offset of each placeholder, and returns its replacement, or None
    to keep it as literal text.
    """
    parts: list[str | TemplateReference] = []
    position = 0
    for match in _REFERENCE_PATTERN.finditer(text):
        resolved = resolve(match[1].strip(), match.start())
        if resolved is not None:
            parts += [text[position : match.start()], *resolved]
            position = match.end()
    return tuple(part for part in (*parts, text[position:]) if part != "")


def fill_template(template: Template, resolve: Callable[[TemplateReference], str]) -> str:
    """Replace each reference with the result of `resolve`, which is not expanded again."""
    return "".join(part if isinstance(part, str) else resolve(part) for part in template)


def get_constant_text(template: Template) -> str | None:
    """Return the text of `template`, or None if it contains a reference."""
    texts = [part for part in template if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(template) else None
