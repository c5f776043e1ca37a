"""Resolution of a recipe's `{{references}}`, and validation that each is available when used."""

from functools import cache

from bot.document.diagnostics import DiagnosticCollector, build_document_error, quote_text
from bot.document.file_source import normalize_repository_path
from bot.document.value import DocumentValue
from bot.recipe.inputs import BUILTIN_INPUTS, is_builtin_input, validate_input_value
from bot.recipe.nodes import Template, TemplateReference
from bot.recipe.template import get_constant_text, parse_template
from bot.recipe.tree import NodeLocation, RecipeScope, RecipeTree, find_unreachable_reason

# Text can grow exponentially, because each include may repeat its inputs and pass them on.
MAX_EXPANDED_CHARS = 4 << 20
_REFERENCE_SIZE_CHARS = 16


class ReferenceResolver:
    def __init__(self, tree: RecipeTree, diagnostics: DiagnosticCollector) -> None:
        self._tree = tree
        self._diagnostics = diagnostics
        self._arguments_by_scope: dict[RecipeScope, dict[str, Template]] = {}
        self._expanded_chars = 0

    def compile_template(
        self,
        value: DocumentValue,
        referrer: NodeLocation,
        *,
        after_execution: bool = False,
        step_artifacts: dict[str, Template] | None = None,
    ) -> Template:
        """Compile `value`, a template in the node `referrer`, and report invalid references.

        `after_execution` is true for a template that is filled after the node runs.
        `step_artifacts` are the artifacts that `referrer` itself declares.
        """
        resolve_cached = cache(
            lambda name: self._resolve_reference(
                name, referrer, after_execution, step_artifacts or {}
            )
        )

        def resolve_placeholder(name: str, offset: int) -> Template | None:
            # `${{ … }}` is a GitHub Actions expression, unless it resolves as a reference.
            is_actions_expression = value.text[offset - 1 : offset] == "$"
            resolved = resolve_cached(name)
            if isinstance(resolved, tuple):
                self._track_expanded_size(resolved, value)
                return resolved
            if not is_actions_expression:
                self._report_unresolved_reference(name, resolved, value, offset, referrer)
            return None

        self._track_expanded_size((value.text,), value)
        return parse_template(value.text, resolve_placeholder)

    def validate_path(self, template: Template, value: DocumentValue) -> None:
        """Report a constant path outside the workspace. Other paths are validated at run time."""
        text = get_constant_text(template)
        if text and normalize_repository_path(text) is None:
            message = (
                f"{quote_text(text)} is outside the workspace; use a path relative to its root"
            )
            # An absolute path may still be inside the workspace at run time.
            self._diagnostics.add_diagnostic(value, message, None, is_warning=text.startswith("/"))

    def resolve_input(self, name: str, scope: RecipeScope) -> Template | None:
        if name in self._arguments_by_scope.get(scope, {}):
            return self._arguments_by_scope[scope][name]
        is_defined = name in scope.inputs or name in BUILTIN_INPUTS
        return (TemplateReference("input", name),) if is_defined else None

    def bind_include_inputs(self, include: NodeLocation, included_scope: RecipeScope) -> None:
        """Bind each input of `included_scope` to its argument in `include`, or to its default."""
        argument_values = include.value["inputs"].entries
        recipe_name = quote_text(include.value["path"].text)
        arguments = self._arguments_by_scope[included_scope] = {}
        for name, value in argument_values.items():
            arguments[name] = self.compile_template(value, include)
            text = get_constant_text(arguments[name])
            if name in included_scope.inputs and text is not None:
                arguments[name] = (
                    validate_input_value(
                        name, included_scope.inputs[name], text, value, self._diagnostics
                    ),
                )
            elif name not in included_scope.inputs and name not in BUILTIN_INPUTS:
                message = f"{recipe_name} has no input {quote_text(name)}"
                self._diagnostics.add_error(
                    value.key_location, message, (name, included_scope.inputs)
                )
        for name in BUILTIN_INPUTS:
            if name not in argument_values and is_builtin_input(name, included_scope.inputs):
                arguments[name] = self.resolve_input(name, include.scope) or ()
        for name, spec in included_scope.inputs.items():
            if name not in arguments and spec.default is None:
                message = f"{recipe_name} needs the input {quote_text(name)}; add it under 'inputs'"
                self._diagnostics.add_error(include.value, message)
            arguments.setdefault(name, (spec.default or "",))

    def _resolve_reference(
        self,
        name: str,
        referrer: NodeLocation,
        after_execution: bool,
        step_artifacts: dict[str, Template],
    ) -> Template | str | None:
        """Return the template for `name`, an error message, or None if it is not a reference."""
        if (
            resolved := self.resolve_input(name.removeprefix("inputs."), referrer.scope)
        ) is not None:
            return resolved
        if name.startswith("artifacts."):
            return self._resolve_artifact(
                name.removeprefix("artifacts."), referrer, after_execution, step_artifacts
            )
        if name == "previous.output":
            is_stop_condition = after_execution and referrer.children
            previous_node = referrer.children[-1] if is_stop_condition else referrer.predecessor
            return (
                (TemplateReference("output", previous_node.id),)
                if previous_node
                else "no node runs before this one"
            )
        if name.endswith(".output"):
            return self._resolve_output(name.removesuffix(".output"), referrer, after_execution)
        return None

    def _resolve_output(
        self, name: str, referrer: NodeLocation, after_execution: bool
    ) -> Template | str | None:
        locations, prefix = self._tree.locations_by_id, referrer.scope.prefix
        target = locations.get(prefix + name) or locations.get(prefix + name.removeprefix("steps."))
        if target is None:
            return f"no node has the id {quote_text(name)}" if self._tree.is_complete else ()
        if reason := find_unreachable_reason(target, referrer, after_execution=after_execution):
            return f"{quote_text(name)} {reason}; move this node after it"
        return (TemplateReference("output", target.id),)

    def _resolve_artifact(
        self,
        name: str,
        referrer: NodeLocation,
        after_execution: bool,
        step_artifacts: dict[str, Template],
    ) -> Template | str:
        name = referrer.scope.prefix + name
        producers = self._tree.locations_by_artifact.get(name, [])
        first_producer = next(
            (
                producer
                for producer in producers
                if not find_unreachable_reason(producer, referrer, after_execution=after_execution)
            ),
            None,
        )
        if name in step_artifacts and (
            after_execution or first_producer is None or first_producer.index >= referrer.index
        ):
            return step_artifacts[name]
        if not producers:
            return "no step declares this artifact" if self._tree.is_complete else ()
        if first_producer is None:
            reason = find_unreachable_reason(
                producers[0], referrer, after_execution=after_execution
            )
            return f"{quote_text(producers[0].id)}, which declares it, {reason}"
        return (TemplateReference("artifact", name),)

    def _report_unresolved_reference(
        self,
        name: str,
        error: str | None,
        value: DocumentValue,
        offset: int,
        referrer: NodeLocation,
    ) -> None:
        if self._diagnostics.is_full(is_warning=error is None):
            return
        placeholder = quote_text("{{" + name + "}}")
        valid_names = self._list_reference_names(referrer.scope)
        misspelling = (
            None if name in valid_names or name == "previous.output" else (name, valid_names)
        )
        message = (
            f"{placeholder}: {error}"
            if error
            else f"{placeholder} is not an input, so it is left unchanged"
        )
        self._diagnostics.add_diagnostic(
            value.locate_offset(offset), message, misspelling, is_warning=error is None
        )

    def _list_reference_names(self, scope: RecipeScope) -> list[str]:
        def strip_scope_prefix(names: list[str]) -> list[str]:
            return [
                name.removeprefix(scope.prefix) for name in names if name.startswith(scope.prefix)
            ]

        return [
            *scope.inputs,
            *BUILTIN_INPUTS,
            *(f"{name}.output" for name in strip_scope_prefix(list(self._tree.locations_by_id))),
            *(
                f"artifacts.{name}"
                for name in strip_scope_prefix(list(self._tree.locations_by_artifact))
            ),
        ]

    def _track_expanded_size(self, template: Template, location: DocumentValue) -> None:
        self._expanded_chars += sum(
            len(part) if isinstance(part, str) else _REFERENCE_SIZE_CHARS for part in template
        )
        if self._expanded_chars > MAX_EXPANDED_CHARS:
            limit = f"{MAX_EXPANDED_CHARS >> 20} MiB"
            raise build_document_error(
                location, f"with its includes, the recipe contains more than {limit} of text"
            )
