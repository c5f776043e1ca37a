"""The runtime's prompt templates, stored as Markdown files in this package."""

from functools import cache
from pathlib import Path
from string import Template


def render_prompt(name: str, **values: object) -> str:
    """Fill the template `name` with `values`. A `$` inside a value is not expanded."""
    return _load_template(name).substitute(values).strip()


@cache
def _load_template(name: str) -> Template:
    return Template(Path(__file__).with_name(f"{name}.md").read_text(encoding="utf-8"))
