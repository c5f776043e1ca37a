"""Marking of untrusted text in a prompt as data."""

from bot.digests import compute_short_digest


def wrap_untrusted_text(label: str, text: str) -> str:
    """Wrap `text` in a tag that contains its digest, so that it cannot contain the closing tag.

    Unlike a random tag, this one is identical for parallel reviewers, which share a cached prefix.
    """
    tag = f"data-{compute_short_digest(text)}"
    return f"<{tag} of={label!r}>\n{text}\n</{tag}>"
