"""The submodules that a tree declares."""

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import urljoin

from bot.git.command import decode_path
from bot.git.mirror import Mirror

GITLINK_ENTRY = re.compile(rb"(?:^|\0)160000 commit ([0-9a-f]{40})\t([^\0]+)")


@dataclass(frozen=True)
class Submodule:
    """A gitlink. `url` is empty if `git clone --recurse-submodules` would skip it."""

    path: str
    commit: str
    name: str = ""
    url: str = ""

    def resolve_url(self, parent_url: str) -> str:
        """Return `url`, resolved against `parent_url` if it is relative."""
        if not self.url.startswith(("./", "../")):
            return self.url
        return urljoin(f"{parent_url.rstrip('/')}/", self.url)


def list_submodules(mirror: Mirror, tree: str) -> list[Submodule]:
    """Return each gitlink of `tree`, with its entry in `.gitmodules`."""
    gitlinks = GITLINK_ENTRY.findall(mirror.list_tree(tree))
    settings = mirror.read_config(tree, ".gitmodules") if gitlinks else {}
    names = {
        posixpath.normpath(value): key.removeprefix("submodule.").removesuffix(".path")
        for key, value in settings.items()
        if key.endswith(".path")
    }
    submodules = []
    for commit, raw_path in gitlinks:
        name = names.get(path := decode_path(raw_path), "")
        is_skipped = settings.get(f"submodule.{name}.update") == "none"
        url = "" if is_skipped else settings.get(f"submodule.{name}.url", "")
        submodules.append(Submodule(path, commit.decode(), name, url))
    return submodules


def list_disabled_submodules(mirror: Mirror, base: str, tree: str) -> list[str]:
    """Return the submodules of `base` that `tree` disables, or changes while they are disabled."""
    disabled = [module for module in list_submodules(mirror, tree) if not module.url]
    previous = list_submodules(mirror, base) if disabled else []
    unchanged = {(module.path, module.commit) for module in previous if not module.url}
    return [
        module.path
        for module in disabled
        if (module.path, module.commit) not in unchanged
        and any(module.path == old.path or module.commit == old.commit for old in previous)
    ]
