"""Describes every stored type by its JSON paths, so that Python names do not appear."""

import importlib
import pkgutil

from msgspec import inspect

import bot
from bot.agents.tools.message import AgentMessage
from bot.agents.tools.verdict import ReviewSubmission
from bot.bots.commands import BotCommand
from bot.engine.control import RunControl
from bot.engine.report import Report
from bot.github.webhooks import WebhookEvent
from bot.journal.journal import Event
from bot.pull_requests.watch import WatchCursor
from bot.runtime.artifacts import FilePatch
from bot.storage.job_queue import JobLease
from bot.storage.ref_store import StateManifest
from bot.topics.recipe_authoring import AcceptedRecipe

# Types that are stored outside the journal, or in an event's field of type Any.
OTHER_STORED_TYPES = {
    "agent message": AgentMessage,
    "submitted verdict": ReviewSubmission,
    "bot command": BotCommand,
    "accepted recipe": AcceptedRecipe,
    "file patch": FilePatch,
    "watch cursor": WatchCursor,
    "run control": RunControl,
    "report": Report,
    "webhook event": WebhookEvent,
    "state head": StateManifest,
    "job lease": JobLease,
}


def list_event_types():
    for module in pkgutil.walk_packages(bot.__path__, "bot."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    return [
        subclass for subclass in _walk_subclasses(Event) if subclass.__module__.startswith("bot.")
    ]


def describe_stored_types():
    """Return "required", "optional" or "value" for each path, such as `Ran.receipt.kind=check`."""
    roots = {
        event_type.stored_name: event_type for event_type in list_event_types()
    } | OTHER_STORED_TYPES
    paths = {}
    for name, stored_type in roots.items():
        paths[name] = "value"
        paths.update(_walk_paths(name, inspect.type_info(stored_type), set()))
    return paths


def _walk_subclasses(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from _walk_subclasses(subclass)


def _walk_paths(path, node, visited_classes):
    """Yield the paths under `node`. Each class is expanded once, which ends recursive types."""
    if isinstance(node, inspect.LiteralType):
        yield from ((f"{path}={value}", "value") for value in node.values)
    elif hasattr(node, "fields"):
        if node.cls in visited_classes:
            return
        visited_classes.add(node.cls)
        if tag := getattr(node, "tag", None):
            path = f"{path}<{tag}>"
        for field in node.fields:
            field_path = f"{path}.{field.encode_name}"
            yield field_path, "required" if field.required else "optional"
            yield from _walk_paths(field_path, field.type, visited_classes)
    else:
        children = [getattr(node, name, None) for name in ("type", "item_type", "value_type")]
        children += [*getattr(node, "types", ()), *getattr(node, "item_types", ())]
        for child in filter(None, children):
            yield from _walk_paths(path, child, visited_classes)
