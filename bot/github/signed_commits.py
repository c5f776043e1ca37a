"""Creates commits through the API, where GitHub signs them, for branches that require it."""

import base64
from collections.abc import Sequence
from urllib.parse import quote

from msgspec import Struct

from bot.github import payloads
from bot.github.errors import GitHubError
from bot.github.repository import GitHubRepository

SUBMODULE_MODE = "160000"

# Unlike the REST endpoint, this query does not require admin access.
BRANCH_PROTECTION_QUERY = """
query($owner: String!, $name: String!, $ref: String!) {
  repository(owner: $owner, name: $name) {
    ref(qualifiedName: $ref) { refUpdateRule { requiresSignatures } }
  }
}"""


class ChangedTreeEntry(Struct, frozen=True):
    """A changed path. `content` is None for a deletion, and the commit id for a submodule."""

    path: str
    mode: str
    content: bytes | None


class CommitSpec(Struct, frozen=True):
    """`entries` turn `base_tree`, the tree of the first parent, into `tree`."""

    message: str
    parents: tuple[str, ...]
    base_tree: str
    tree: str
    entries: Sequence[ChangedTreeEntry]


class NonFastForwardError(GitHubError):
    """Another client has pushed, so the commit is no longer a fast-forward."""


class _BranchRulePayload(Struct):
    type: str


class _GitRefPayload(Struct):
    object: payloads.ShaPayload


class _CommitPayload(Struct):
    sha: str
    tree: payloads.ShaPayload
    parents: list[payloads.ShaPayload]


def needs_signed_commits(repository: GitHubRepository, branch: str) -> bool:
    """Return whether a ruleset or a branch protection rule requires signatures on `branch`."""
    client = repository.client
    path = f"{repository.api_path}/rules/branches/{quote(branch)}"
    try:
        rules = client.iter_resources(path, _BranchRulePayload)
        if any(rule.type == "required_signatures" for rule in rules):
            return True
    except GitHubError as error:
        # Some plans and older servers have no rulesets.
        if error.status not in (403, 404):
            raise
    variables = {"owner": repository.owner, "name": repository.name, "ref": f"refs/heads/{branch}"}
    ref = client.execute_graphql(BRANCH_PROTECTION_QUERY, **variables)["repository"]["ref"]
    return bool(ref and ref["refUpdateRule"] and ref["refUpdateRule"]["requiresSignatures"])


def push_signed_commit(repository: GitHubRepository, branch: str, commit: CommitSpec) -> str:
    """Create `commit`, fast-forward `branch` to it, and return its id. This is idempotent.

    Raise NonFastForwardError if another client has updated `branch`.
    """
    client, git_path = repository.client, f"{repository.api_path}/git"
    head = _find_branch_head(repository, branch)
    if head is not None and head not in commit.parents:
        head_commit = client.get_resource(f"{git_path}/commits/{head}", _CommitPayload)
        head_parents = tuple(parent.sha for parent in head_commit.parents)
        if (head_commit.tree.sha, head_parents) == (commit.tree, commit.parents):
            return head
    # GitHub signs the commit only if the request has no author or committer.
    fields = {"message": commit.message, "tree": _create_tree(repository, commit)}
    sha = client.send_idempotent_request(
        "POST", f"{git_path}/commits", fields | {"parents": commit.parents}, payloads.ShaPayload
    ).sha
    try:
        if head is None:
            ref_fields = {"ref": f"refs/heads/{branch}", "sha": sha}
            client.send_idempotent_request("POST", f"{git_path}/refs", ref_fields, _GitRefPayload)
        else:
            path = f"{git_path}/refs/heads/{quote(branch)}"
            client.send_idempotent_request(
                "PATCH", path, {"sha": sha, "force": False}, _GitRefPayload
            )
    except GitHubError as error:
        if not (error.has_message_text("fast forward") or error.has_message_text("already exists")):
            raise
        if _find_branch_head(repository, branch) != sha:
            message = f"The branch {branch} was updated by another push."
            raise NonFastForwardError(message, error.status) from error
    return sha


def _find_branch_head(repository: GitHubRepository, branch: str) -> str | None:
    try:
        return repository.get_branch_head(branch)
    except GitHubError as error:
        if error.status != 404:
            raise
        return None


def _create_tree(repository: GitHubRepository, commit: CommitSpec) -> str:
    tree_sha = commit.base_tree
    if commit.entries:
        entries = [_create_tree_entry(repository, entry) for entry in commit.entries]
        fields = {"base_tree": commit.base_tree, "tree": entries}
        tree_sha = repository.client.send_idempotent_request(
            "POST", f"{repository.api_path}/git/trees", fields, payloads.ShaPayload
        ).sha
    if tree_sha != commit.tree:
        raise GitHubError(
            f"GitHub built the tree {tree_sha}, not the verified tree {commit.tree}. "
            "Nothing was pushed."
        )
    return tree_sha


def _create_tree_entry(
    repository: GitHubRepository, entry: ChangedTreeEntry
) -> dict[str, str | None]:
    is_submodule = entry.mode == SUBMODULE_MODE
    entry_fields = {
        "path": entry.path,
        "mode": entry.mode,
        "type": "commit" if is_submodule else "blob",
    }
    if entry.content is None:
        return {**entry_fields, "sha": None}
    if is_submodule:
        return {**entry_fields, "sha": entry.content.decode()}
    fields = {"content": base64.b64encode(entry.content).decode(), "encoding": "base64"}
    blob = repository.client.send_idempotent_request(
        "POST", f"{repository.api_path}/git/blobs", fields, payloads.ShaPayload
    )
    return {**entry_fields, "sha": blob.sha}
