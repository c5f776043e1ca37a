"""Restores the doctests of a Python module."""

from collections.abc import Iterator
from itertools import accumulate
lazy import ast

DOCTEST_PROMPT = ">>>"


def restore_doctests(original: str, current: str, _commands: str) -> str:
    """Give each remaining definition its original docstring, if its examples have changed."""
    if DOCTEST_PROMPT not in original:
        return current
    try:
        original_docstrings = dict(_iter_docstrings(ast.parse(original)))
        docstrings = dict(_iter_docstrings(ast.parse(current)))
    except SyntaxError, ValueError, RecursionError:
        return current
    content = current.encode()
    for name, node in sorted(docstrings.items(), key=lambda item: -item[1].lineno):
        original_node = original_docstrings.get(name)
        if original_node and _extract_examples(original_node) not in ("", _extract_examples(node)):
            span, literal = (
                _find_span(content, node),
                ast.get_source_segment(original, original_node),
            )
            content = content[: span.start] + (literal or "").encode() + content[span.stop :]
    return content.decode()


def _find_span(content: bytes, node: ast.Constant) -> slice:
    """Return the byte offsets of `node`. The parser's columns count bytes too."""
    offsets = [0, *accumulate(map(len, content.splitlines(keepends=True)))]
    end_offset = offsets[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
    return slice(offsets[node.lineno - 1] + node.col_offset, end_offset)


def _iter_docstrings(node: ast.AST, name: str = "") -> Iterator[tuple[str, ast.Constant]]:
    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        name += f".{getattr(node, 'name', '')}"
        match node.body:
            case [ast.Expr(value=ast.Constant(value=str()) as docstring), *_]:
                yield name, docstring
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _iter_docstrings(child, name)


def _extract_examples(docstring: ast.Constant) -> str:
    """Return the text from the first example on, or an empty string."""
    _, prompt, examples = str(docstring.value).partition(DOCTEST_PROMPT)
    return prompt + examples
