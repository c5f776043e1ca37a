"""Evaluates the `${{ }}` expressions of GitHub Actions, as far as the files determine them."""

import json
import operator
import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

type Context = Mapping[str, Any]

# The value of anything that only a real run knows, such as a secret or a step's output.
UNKNOWN = sentinel("UNKNOWN")
PLACEHOLDER_PATTERN = re.compile(r"\$\{\{((?:'[^']*+'|[^'}])*+)\}\}")
TOKEN_PATTERN = re.compile(r"'(?:[^']|'')*+'|-?\d+(?:\.\d+)?(?![\w-])|[\w-]+|[=!<>]=|&&|\|\||\S")
MAX_TOKEN_COUNT = 200
KEYWORD_VALUES = frozendict(true=True, false=False, null=None)
COMPARISONS: Mapping[str, Callable[[Any, Any], bool]] = frozendict(
    {
        "==": operator.eq,
        "!=": operator.ne,
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
    }
)
FUNCTIONS: Mapping[str, Callable[..., object]] = frozendict(
    always=lambda: True,
    success=lambda: True,
    failure=lambda: False,
    cancelled=lambda: False,
    contains=lambda container, item: (
        _fold_case(item)
        in (map(_fold_case, container) if isinstance(container, list) else _fold_case(container))
    ),
    startswith=lambda text, prefix: _fold_case(text).startswith(_fold_case(prefix)),
    endswith=lambda text, suffix: _fold_case(text).endswith(_fold_case(suffix)),
    format=lambda template, *values: re.sub(
        r"\{(\d)\}", lambda match: format_value(values[int(match[1])]), template
    ),
    fromjson=json.loads,
)


class PartialContext(dict[str, Any]):
    """A context in which a missing property is `UNKNOWN` instead of null."""


def resolve_value(text: str, context: Context) -> Any:
    """Return `text` with its expressions replaced, or `UNKNOWN`.

    If `text` is exactly one expression, the result has that expression's type.
    """
    if match := PLACEHOLDER_PATTERN.fullmatch(text.strip()):
        return _evaluate_expression(match[1], context)
    parts = PLACEHOLDER_PATTERN.split(text)
    parts[1::2] = [_evaluate_expression(expression, context) for expression in parts[1::2]]
    return UNKNOWN if UNKNOWN in parts else "".join(map(format_value, parts))


def resolve_text(text: str, context: Context) -> str | None:
    """Return `text` with its expressions replaced, or None if one is unresolvable."""
    value = resolve_value(text, context)
    return None if value is UNKNOWN else format_value(value)


def is_condition_possible(condition: str, context: Context) -> bool:
    """Return False only if the `if:` value `condition` is known to be false."""
    expression = PLACEHOLDER_PATTERN.sub(r"(\1)", condition)
    return not condition or bool(_evaluate_expression(expression, context))


def format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _evaluate_expression(expression: str, context: Context) -> Any:
    tokens = deque(TOKEN_PATTERN.findall(expression))
    if len(tokens) > MAX_TOKEN_COUNT:
        return UNKNOWN
    try:
        value = _Evaluator(tokens, context).evaluate_disjunction()
    except LookupError, TypeError, ValueError, RecursionError:  # GitHub rejects it too.
        return UNKNOWN
    return UNKNOWN if tokens else value


class _Evaluator:
    """A recursive descent parser that consumes `tokens` and computes their value."""

    def __init__(self, tokens: deque[str], context: Context) -> None:
        self._tokens = tokens
        self._context = PartialContext(context)

    def evaluate_disjunction(self) -> Any:
        value = self._evaluate_conjunction()
        while self._accept_token("||"):
            alternative = self._evaluate_conjunction()
            value = value or alternative
        return value

    def _evaluate_conjunction(self) -> Any:
        value = self._evaluate_comparison()
        while self._accept_token("&&"):
            operand = self._evaluate_comparison()
            value = UNKNOWN if value is UNKNOWN and operand else value and operand
        return value

    def _evaluate_comparison(self) -> Any:
        value = self._evaluate_operand()
        while symbol := self._accept_token(*COMPARISONS):
            value = _compare_values(symbol, value, self._evaluate_operand())
        return value

    def _evaluate_operand(self) -> Any:
        if self._accept_token("!"):
            value = self._evaluate_operand()
            return value if value is UNKNOWN else not value
        value = self._evaluate_primary()
        while symbol := self._accept_token(".", "["):
            key = self._tokens.popleft() if symbol == "." else self._evaluate_arguments("]")[0]
            value = _get_property(value, key)
        return value

    def _evaluate_primary(self) -> Any:
        token = self._tokens.popleft()
        if token == "(":
            return self._evaluate_arguments(")")[0]
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if token.lstrip("-")[:1].isdigit():
            return json.loads(token)
        if self._accept_token("("):
            arguments = self._evaluate_arguments(")")
            function = FUNCTIONS.get(token.lower())
            return function(*arguments) if function and UNKNOWN not in arguments else UNKNOWN
        return KEYWORD_VALUES.get(token, _get_property(self._context, token))

    def _evaluate_arguments(self, closing_token: str) -> list[Any]:
        arguments = []
        while not self._accept_token(closing_token):
            arguments.append(self.evaluate_disjunction())
            self._accept_token(",")
        return arguments

    def _accept_token(self, *expected_tokens: str) -> str:
        is_expected = self._tokens and self._tokens[0] in expected_tokens
        return self._tokens.popleft() if is_expected else ""


def _get_property(value: object, key: object) -> object:
    if value is UNKNOWN or key is UNKNOWN:
        return UNKNOWN
    if isinstance(value, list):
        return value[key] if isinstance(key, int) else UNKNOWN
    properties = value.items() if isinstance(value, Mapping) else ()
    matches = (member for name, member in properties if _fold_case(name) == _fold_case(key))
    return next(matches, UNKNOWN if isinstance(value, PartialContext) else None)


def _compare_values(symbol: str, left: Any, right: Any) -> object:
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    if isinstance(left, str) and isinstance(right, str) and symbol in ("==", "!="):
        return COMPARISONS[symbol](left.lower(), right.lower())
    return COMPARISONS[symbol](_convert_to_number(left), _convert_to_number(right))


def _convert_to_number(value: Any) -> float:
    try:
        return float(value or 0)
    except TypeError, ValueError, OverflowError:
        return float("nan")


def _fold_case(value: object) -> str:
    return format_value(value).lower()
