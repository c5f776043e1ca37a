"""Validates a run request before any cost is incurred, and builds the run's start event."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass

from bot.engine.events import RunOrigin, RunStarted
from bot.engine.run import generate_run_id, get_run, get_run_branch, get_run_directory
from bot.errors import InputError
from bot.git.snapshot import Snapshot
from bot.journal.journal import Journal
from bot.journal.topic_name import TopicKind, TopicName
from bot.masking import mask_json_secrets, mask_secrets
from bot.model.scripted import ModelScript
from bot.recipe.inputs import bind_inputs
from bot.recipe.plan import Plan
from bot.runtime.resources import HostResources
from bot.sandbox.command import SandboxDirectories
from bot.verification.change_scope import require_merge_base
lazy from bot.runtime.topic_database import TopicDatabase
lazy from bot.storage.run_index import RunRecord


@dataclass(frozen=True)
class RunStarter:
    run_id: str
    plan: Plan
    inputs: Mapping[str, str]
    origin: RunOrigin
    pr_url: str = ""
    model_script: ModelScript | None = None
    unconfined: bool = False
    notes: tuple[str, ...] = ()

    def resolve_inputs(self, resources: HostResources) -> dict[str, str]:
        """Return all inputs. Raise InputError for an invalid input, API key or sandbox."""
        resources.register_secrets(self.plan.config)
        bind_inputs(self.plan.recipe, self.inputs, {})
        sandbox = resources.prepare_for_plan(
            self.plan, scripted=self.model_script is not None, unconfined=self.unconfined
        )
        # Unless the sandbox mounts every workspace at one path, only "." is valid in all branches.
        workdir = (
            sandbox.get_workdir(SandboxDirectories(resources.state_directory))
            if sandbox.is_relocatable
            else "."
        )
        builtin_inputs = {
            "run_id": self.run_id,
            "run_dir": get_run_directory(self.run_id),
            **dict.fromkeys(("repo_dir", "workdir", "worktree_path"), workdir),
            "branch": get_run_branch(self.run_id),
            "base_branch": self.origin.base_branch,
            "pr_url": self.pr_url,
            "pr_number": self.pr_url.rpartition("/")[2],
            "origin": self.origin.kind,
        }
        return bind_inputs(self.plan.recipe, self.inputs, builtin_inputs)

    def build_start_event(
        self, resources: HostResources, commit: str, base_commit: str
    ) -> RunStarted:
        """Return the start event. `commit` and `base_commit` must already be in the mirror."""
        inputs = {
            name: mask_secrets(value) for name, value in self.resolve_inputs(resources).items()
        }
        mirror = resources.open_mirror(self.origin.repository)
        snapshot = Snapshot.from_commit(mirror, commit, base_commit)
        require_merge_base(mirror, snapshot)
        origin = self.origin
        if not origin.request and (name := get_prompt_input_name(self.plan)) in self.inputs:
            origin = replace(origin, request=inputs[name])
        # These texts were read before the config's secrets were known.
        origin = replace(
            origin,
            request=mask_secrets(origin.request),
            title=mask_secrets(origin.title),
            description=mask_secrets(origin.description),
        )
        plan = replace(
            self.plan,
            guidance=mask_json_secrets(self.plan.guidance),
            review_guidance=mask_json_secrets(self.plan.review_guidance),
        )
        return RunStarted(
            plan, inputs, snapshot, origin, self.model_script, self.unconfined, self.notes
        )


@dataclass(frozen=True)
class LocalRunRequest:
    """A run as requested on the command line."""

    recipe: str
    inputs: Mapping[str, str]
    model_script: ModelScript | None = None
    unconfined: bool = False
    dry_run: bool = False

    def create_run_starter(self, plan: Plan, origin: RunOrigin, pr_url: str = "") -> RunStarter:
        origin = replace(origin, dry_run=self.dry_run)
        return RunStarter(
            generate_run_id(), plan, self.inputs, origin, pr_url, self.model_script, self.unconfined
        )


def record_run_start(
    topic_database: TopicDatabase, run_id: str, start_event: RunStarted
) -> RunRecord:
    """Store `start_event` in a new local topic, and return the run's index record."""
    topic = str(TopicName(TopicKind.LOCAL_RUN, run_id))
    journal = Journal(topic_database.database.open_store(topic))
    journal.append_events(start_event, run_id=run_id)
    topic_database.index_run(topic, get_run(journal, run_id))
    return topic_database.run_index.get_run_by_prefix(run_id)


def remove_ci_checks(starter: RunStarter) -> RunStarter:
    """Return `starter` without its CI checks, and with a note that explains their absence."""
    config = starter.plan.config
    if not config.ci_checks:
        return starter
    names = ", ".join(f"`{check.name}`" for check in config.ci_checks)
    note = f"CI ({names}) needs a pushed commit, so it applies only to pull requests."
    plan = replace(starter.plan, config=replace(config, ci_checks=()))
    return replace(starter, plan=plan, notes=(note,))


def get_prompt_input_name(plan: Plan) -> str:
    """Return the name of the recipe's `prompt` input, or an empty string if it has none."""
    inputs = plan.recipe.inputs
    return next((name for name, definition in inputs.items() if definition.type == "prompt"), "")


def require_utf8(label: str, text: str) -> str:
    """Return `text`. Raise InputError if it has invalid UTF-8, which a shell can pass."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{label} is not valid UTF-8.") from error
    return text
