"""Queries on a mirror's commit history."""

from bot.git.mirror import Mirror


def get_commit_message(mirror: Mirror, commit: str) -> str:
    return mirror.git.read_output("log", "-1", "--format=%B", commit)


def list_subjects(mirror: Mirror, since: str, commit: str) -> list[str]:
    """Return the subjects of the first-parent commits in `since..commit`, oldest first."""
    return _list_first_parent_commits(mirror, since, commit, "%s")


def list_merged_parents(mirror: Mirror, since: str, commit: str) -> list[str]:
    """Return the commits that the first-parent commits in `since..commit` merged, oldest first."""
    lines = _list_first_parent_commits(mirror, since, commit, "%P")
    return [parent for line in lines for parent in line.split()[1:]]


def read_added_lines(mirror: Mirror, since: str, commit: str) -> str:
    """Return every line that a commit in `since..commit` adds, even if a later one removes it."""
    options = ("--patch", "--text", "--unified=0", "--format=", f"{since}..{commit}")
    lines = mirror.git.run_command("log", *options).stdout.split(b"\n")
    return b"\n".join(line for line in lines if line.startswith(b"+")).decode(errors="replace")


def _list_first_parent_commits(mirror: Mirror, since: str, commit: str, field: str) -> list[str]:
    options = (f"--format={field}", "--first-parent", "--reverse", f"{since}..{commit}")
    return mirror.git.read_output("log", *options).splitlines()
