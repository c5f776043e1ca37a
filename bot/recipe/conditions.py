"""Parsing of `when`, `completion`, `stopCondition` and `stopWhen` into a `Condition`."""

import re
from copy import replace

from bot.document.diagnostics import DiagnosticCollector, quote_text
from bot.document.value import DocumentValue
from bot.recipe.inputs import validate_input_value
from bot.recipe.nodes import Condition, FileCheck, InputSpec, Template, TextCheck
from bot.recipe.references import ReferenceResolver
from bot.recipe.tree import NodeLocation, RecipeTree, find_unreachable_reason

_CONDITION_KEYS = ("containsText", "completionSignal", "fileCheck", "verdict", "input")
_CONTAINS_PATTERN = re.compile(r"(\{\{[^{}]*\}\})\s+contains\s+(.+)", re.DOTALL)


class ConditionParser:
    def __init__(
        self,
        tree: RecipeTree,
        reference_resolver: ReferenceResolver,
        diagnostics: DiagnosticCollector,
    ) -> None:
        self._tree = tree
        self._reference_resolver = reference_resolver
        self._diagnostics = diagnostics

    def parse_condition(
        self, location: NodeLocation, key: str, step_artifacts: dict[str, Template] | None = None
    ) -> Condition | None:
        value = location.value[key]
        if not value:
            return None
        if not any(condition_key in value.entries for condition_key in _CONDITION_KEYS):
            self._diagnostics.add_error(value, f"'{key}' needs one of {', '.join(_CONDITION_KEYS)}")
        file_check = None
        if check := value["fileCheck"]:
            path = self._reference_resolver.compile_template(
                check["path"],
                location,
                after_execution=key != "when",
                step_artifacts=step_artifacts,
            )
            self._reference_resolver.validate_path(path, check["path"])
            file_check = FileCheck(path, check["jsonPath"].text, check["value"].to_builtins())
        return Condition(
            contains_text=value["containsText"].text or None,
            signal=value["completionSignal"].get_or_default(None),
            file_check=file_check,
            verdict=value["verdict"].get_or_default(None),
            text_check=self._parse_input_check(value, location),
        )

    def parse_stop_condition(self, loop: NodeLocation) -> Condition | None:
        value = loop.value["stopWhen"]
        if not value:
            return self.parse_condition(loop, "stopCondition")
        if loop.value["stopCondition"]:
            self._diagnostics.add_error(
                value, "a loop accepts 'stopCondition' or 'stopWhen', not both"
            )
        text = value.text.strip()
        if match := _CONTAINS_PATTERN.fullmatch(text):
            reference_value = replace(value, source_text=match[1])
            template = self._reference_resolver.compile_template(
                reference_value, loop, after_execution=True
            )
            if template == (match[1],):
                self._diagnostics.add_error(value, "'stopWhen' tests a reference that has no value")
            return Condition(text_check=TextCheck(template, "contains", match[2]))
        if text.endswith(".terminal"):
            return self._parse_terminal_watch(text.removesuffix(".terminal"), value, loop)
        valid_forms = "'WATCH.terminal' or '{{ID.output}} contains TEXT'"
        self._diagnostics.add_error(
            value, f"'stopWhen' must be {valid_forms}, but is {quote_text(text)}"
        )
        return None

    def _parse_terminal_watch(
        self, name: str, value: DocumentValue, loop: NodeLocation
    ) -> Condition:
        watches = {
            node_id: location
            for node_id, location in self._tree.locations_by_id.items()
            if location.kind == "watch"
        }
        watch_id = loop.scope.prefix + name
        if watch_id not in watches:
            message = f"'stopWhen' waits for {quote_text(name)}, but no watch has that id"
            self._diagnostics.add_error(value, message, (name, watches))
        elif reason := find_unreachable_reason(watches[watch_id], loop, after_execution=True):
            self._diagnostics.add_error(
                value, f"the watch {quote_text(name)} {reason}; move it into the loop"
            )
        return Condition(terminal_watch_id=watch_id)

    def _parse_input_check(self, value: DocumentValue, location: NodeLocation) -> TextCheck | None:
        if ("input" in value.entries) != ("equals" in value.entries):
            self._diagnostics.add_error(value, "'input' and 'equals' must be used together")
        name, equals = value["input"].text, value["equals"]
        if not (name and equals):
            return None
        template = self._reference_resolver.resolve_input(name, location.scope)
        if template is None:
            message = f"the recipe has no input {quote_text(name)}"
            self._diagnostics.add_error(value["input"], message, (name, location.scope.inputs))
        spec = location.scope.inputs.get(name, InputSpec())
        expected_text = validate_input_value(name, spec, equals.text, equals, self._diagnostics)
        return TextCheck(template or (), "equals", expected_text)
