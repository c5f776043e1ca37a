"""Parsing of a recipe's input declarations, and binding of their values for a run."""

import re
from collections.abc import Mapping, Sequence
from copy import replace

from bot.document.diagnostics import DiagnosticCollector, format_suggestion, quote_text
from bot.document.value import DocumentValue
from bot.errors import InputError
from bot.recipe.nodes import InputSpec, Recipe

BUILTIN_INPUTS = (
    "run_id",
    "run_dir",
    "repo_dir",
    "workdir",
    "worktree_path",
    "branch",
    "base_branch",
    "pr_url",
    "pr_number",
    "origin",
)

_BOOLEAN_ALIASES = frozendict(
    {
        **dict.fromkeys(("true", "yes", "on", "1"), "true"),
        **dict.fromkeys(("false", "no", "off", "0"), "false"),
    }
)
# A default value may contain one level of nested parentheses.
_INLINE_DEFAULT_PATTERN = re.compile(r"\(default:((?:[^()]++|\([^()]*+\))*+)\)", re.IGNORECASE)


def parse_assignments(assignments: Sequence[str]) -> dict[str, str]:
    """Parse `NAME=VALUE` strings, splitting each at its first `=`."""
    arguments: dict[str, str] = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not (name and separator):
            raise InputError(
                f"{quote_text(assignment)} is not NAME=VALUE; quote a value that contains spaces"
            )
        if name in arguments:
            raise InputError(f"the input {quote_text(name)} is specified twice")
        arguments[name] = value
    return arguments


def bind_inputs(
    recipe: Recipe, arguments: Mapping[str, str], builtin_values: Mapping[str, str]
) -> dict[str, str]:
    """Return a value for every declared and built-in input of `recipe`.

    Raises one `InputError` that lists every unknown, invalid or missing argument.
    """
    input_specs = dict.fromkeys(BUILTIN_INPUTS, InputSpec()) | recipe.inputs
    errors = [
        _format_undeclared_input_error(name, recipe)
        for name in arguments
        if name not in input_specs
    ]
    bound_inputs = {}
    for name, spec in input_specs.items():
        if name in arguments:
            try:
                bound_inputs[name] = normalize_input_value(name, spec, arguments[name])
            except InputError as error:
                errors.append(str(error))
        elif is_builtin_input(name, recipe.inputs):
            bound_inputs[name] = builtin_values.get(name) or spec.default or ""
        elif spec.default is not None:
            bound_inputs[name] = spec.default
        else:
            hint = f" ({quote_text(spec.description)})" if spec.description else ""
            errors.append(f"the input {quote_text(name)}{hint} is missing; pass it as {name}=VALUE")
    if errors:
        raise InputError("\n".join(errors))
    return bound_inputs


def is_builtin_input(name: str, input_specs: Mapping[str, InputSpec]) -> bool:
    """Return whether the runtime supplies the input `name`.

    A recipe that declares `origin` gives it a different meaning, such as a git remote.
    """
    return name in BUILTIN_INPUTS and not (name == "origin" and name in input_specs)


def normalize_input_value(name: str, spec: InputSpec, text: str) -> str:
    """Return the canonical form of `text`, so that conditions can compare values as strings.

    Raises `InputError` if `text` does not satisfy `spec`.
    """

    def build_error(expected: str, hint: str = "") -> InputError:
        return InputError(
            f"the input {quote_text(name)} must be {expected}, but is {quote_text(text)}{hint}"
        )

    value = text
    if spec.type == "boolean":
        value = _BOOLEAN_ALIASES.get(text.strip().lower(), "")
        if not value:
            raise build_error("true or false")
    elif spec.type == "integer":
        if not re.fullmatch(r"[-+]?[0-9]{1,18}", text.strip()):
            raise build_error("an integer")
        value = str(int(text))
    if spec.choices and value not in spec.choices:
        choices = ", ".join(map(quote_text, spec.choices[:20]))
        raise build_error(f"one of {choices}", format_suggestion(text, spec.choices))
    return value


def validate_input_value(
    name: str, spec: InputSpec, text: str, location: DocumentValue, diagnostics: DiagnosticCollector
) -> str:
    """Normalize `text` from a recipe file. If it is invalid, add an error and return it as is."""
    try:
        return normalize_input_value(name, spec, text)
    except InputError as error:
        diagnostics.add_error(location, str(error))
        return text


def parse_input_specs(
    inputs: DocumentValue, diagnostics: DiagnosticCollector
) -> dict[str, InputSpec]:
    return {
        name: _parse_input_spec(name, value, diagnostics) for name, value in inputs.entries.items()
    }


def _parse_input_spec(
    name: str, value: DocumentValue, diagnostics: DiagnosticCollector
) -> InputSpec:
    if not isinstance(value.content, dict):
        default_match = _INLINE_DEFAULT_PATTERN.search(value.text)
        is_prompt = _INLINE_DEFAULT_PATTERN.sub("", value.text).strip(" .").lower() == "prompt"
        default = default_match[1].strip() if default_match else None
        return InputSpec(value.text, "prompt" if is_prompt else "string", default)
    spec = InputSpec(value["description"].text, value["type"].get_or_default(InputSpec().type))
    choices = [
        validate_input_value(name, spec, choice.text, choice, diagnostics)
        for choice in value["choices"].elements
    ]
    spec = replace(spec, choices=tuple(choices))
    if default_value := value["default"]:
        return replace(
            spec,
            default=validate_input_value(
                name, spec, default_value.text, default_value, diagnostics
            ),
        )
    return spec


def _format_undeclared_input_error(name: str, recipe: Recipe) -> str:
    input_list = f"; its inputs are {', '.join(recipe.inputs)}" if recipe.inputs else ""
    hint = format_suggestion(name, [*recipe.inputs, *BUILTIN_INPUTS]) or input_list
    return f"the recipe {quote_text(recipe.name)} has no input {quote_text(name)}{hint}"
