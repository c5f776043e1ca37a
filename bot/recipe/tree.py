"""A recipe's node tree with includes expanded, which defines node ids and execution order."""

from dataclasses import dataclass, field
from pathlib import Path

from bot.document.diagnostics import DiagnosticCollector, build_document_error, quote_text
from bot.document.file_source import FileSource
from bot.document.reader import parse_document
from bot.document.schema import validate_against_schema
from bot.document.value import DocumentValue
from bot.recipe.catalog import SourceFile, UnknownRecipeError, find_recipe
from bot.recipe.inputs import parse_input_specs
from bot.recipe.nodes import InputSpec

SCHEMA_PATH = Path(__file__).with_name("recipe.schema.json")
MAX_NODES = 500
MAX_NESTING_DEPTH = 16

_TOO_MANY_NODES_MESSAGE = (
    f"a recipe may have at most {MAX_NODES} nodes, including those of included recipes"
)


@dataclass(eq=False)
class RecipeScope:
    """One instance of a recipe file: the top-level recipe or an included one."""

    root: DocumentValue
    inputs: dict[str, InputSpec]
    prefix: str = ""
    include_location: NodeLocation | None = None

    def list_scope_chain(self) -> list[RecipeScope]:
        return [
            self,
            *(self.include_location.scope.list_scope_chain() if self.include_location else ()),
        ]


@dataclass(eq=False)
class NodeLocation:
    """A node's source value and position in the tree. `index` is its position in document order."""

    value: DocumentValue
    scope: RecipeScope
    index: int
    ancestors: tuple[NodeLocation, ...]
    predecessor: NodeLocation | None
    children: list[NodeLocation] = field(default_factory=list)
    included_scope: RecipeScope | None = None

    @property
    def id(self) -> str:
        return self.scope.prefix + self.value["id"].text

    @property
    def kind(self) -> str:
        return self.value["type"].text


class RecipeTree:
    """The nodes of a recipe and its includes, indexed by id and by artifact.

    The constructor raises `InvalidDocumentError` if `source` cannot be parsed or exceeds a limit.
    """

    def __init__(
        self, source: SourceFile, files: FileSource, diagnostics: DiagnosticCollector
    ) -> None:
        self._files = files
        self._diagnostics = diagnostics
        self._documents_by_path: dict[str, DocumentValue] = {}
        self._node_count = 0
        self.locations_by_id: dict[str, NodeLocation] = {}
        self.locations_by_artifact: dict[str, list[NodeLocation]] = {}
        # False if an include failed to load, which may be why a name is undefined.
        self.is_complete = True
        self.root_scope = self._load_scope(source, None)
        self.root_locations = self._build_locations(
            self.root_scope.root["steps"], self.root_scope, None
        )

    def _load_scope(self, source: SourceFile, include: NodeLocation | None) -> RecipeScope:
        if source.path not in self._documents_by_path:
            root = parse_document(source.path, source.content)
            if not root:
                raise build_document_error(
                    root, "the file is empty; a recipe needs 'name' and 'steps'"
                )
            # Check the count first, because schema validation is slow for many nodes.
            if _count_nodes(root) > MAX_NODES:
                raise build_document_error(root["steps"].key_location, _TOO_MANY_NODES_MESSAGE)
            validate_against_schema(root, SCHEMA_PATH, self._diagnostics)
            self._documents_by_path[source.path] = root
        root = self._documents_by_path[source.path]
        inputs = parse_input_specs(root["inputs"], self._diagnostics)
        return RecipeScope(root, inputs, f"{include.id}/" if include else "", include)

    def _build_locations(
        self, nodes: DocumentValue, scope: RecipeScope, parent: NodeLocation | None
    ) -> list[NodeLocation]:
        ancestors = (*parent.ancestors, parent) if parent else ()
        is_sequential = parent is None or parent.kind != "parallel"
        locations: list[NodeLocation] = []
        for value in nodes.elements:
            predecessor = (
                locations[-1] if locations and is_sequential else parent and parent.predecessor
            )
            location = NodeLocation(value, scope, self._node_count, ancestors, predecessor)
            self._register_location(location)
            location.children = self._build_children(location)
            locations.append(location)
        return locations

    def _register_location(self, location: NodeLocation) -> None:
        self._node_count += 1
        if self._node_count > MAX_NODES:
            raise build_document_error(location.value, _TOO_MANY_NODES_MESSAGE)
        if len(location.ancestors) >= MAX_NESTING_DEPTH:
            raise build_document_error(
                location.value, f"nodes may be nested at most {MAX_NESTING_DEPTH} levels deep"
            )
        if id_value := location.value["id"]:
            first_location = self.locations_by_id.setdefault(location.id, location)
            if first_location is not location:
                first_position = f"{first_location.value.file}:{first_location.value['id'].line}"
                self._diagnostics.add_error(
                    id_value,
                    f"the id {quote_text(location.id)} is already used at {first_position}",
                )
        for name in location.value["artifacts"].entries if location.kind == "step" else ():
            self.locations_by_artifact.setdefault(location.scope.prefix + name, []).append(location)

    def _build_children(self, location: NodeLocation) -> list[NodeLocation]:
        if location.kind == "include":
            location.included_scope = self._load_included_scope(location)
            if location.included_scope:
                return self._build_locations(
                    location.included_scope.root["steps"], location.included_scope, location
                )
            self.is_complete = False
        elif location.kind in ("sequence", "repeat", "parallel"):
            key = "branches" if location.kind == "parallel" else "steps"
            return self._build_locations(location.value[key], location.scope, location)
        return []

    def _load_included_scope(self, location: NodeLocation) -> RecipeScope | None:
        path = location.value["path"]
        if not path:
            return None
        with self._diagnostics.collect_errors():
            try:
                source = find_recipe(path.text, self._files)
            except UnknownRecipeError as error:
                raise build_document_error(path, str(error)) from None
            include_chain = [
                scope.root.file for scope in reversed(location.scope.list_scope_chain())
            ]
            if source.path in include_chain:
                cycle = " -> ".join(
                    [*include_chain[include_chain.index(source.path) :], source.path]
                )
                raise build_document_error(path, f"a recipe cannot include itself: {cycle}")
            return self._load_scope(source, location)
        return None


def _count_nodes(parent: DocumentValue) -> int:
    return sum(
        1 + _count_nodes(child) for key in ("steps", "branches") for child in parent[key].elements
    )


def find_unreachable_reason(
    target: NodeLocation, referrer: NodeLocation, *, after_execution: bool
) -> str | None:
    """Return why the result of `target` is unavailable to `referrer`, or None if it is available.

    Availability is evaluated when `referrer` starts, or when it ends if `after_execution` is true.
    """
    if after_execution and (target is referrer or referrer in target.ancestors):
        return None
    common_ancestors = [location for location in referrer.ancestors if location in target.ancestors]
    is_nested = target is referrer or target in referrer.ancestors or referrer in target.ancestors
    if common_ancestors and common_ancestors[-1].kind == "parallel" and not is_nested:
        parallel_id = quote_text(common_ancestors[-1].id)
        return f"runs in parallel with this node, in another branch of {parallel_id}"
    if any(location.kind == "repeat" for location in common_ancestors):
        return None
    if is_nested:
        return "has not finished at this point"
    return None if target.index < referrer.index else "runs later"
