"""Parses query parameters and paginates lists."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from flask import abort, request


def parse_query_parameters[T](parameters_type: type[T]) -> T:
    """Convert the query string to `parameters_type`, or abort with status 400.

    Empty values count as absent, because a form submits all of its fields.
    """
    parameters = {name: value for name, value in request.args.items() if value}
    try:
        return msgspec.convert(parameters, parameters_type, strict=False)
    except msgspec.ValidationError as error:
        abort(400, f"Invalid query parameter: {error}.")


@dataclass(frozen=True)
class Page[T]:
    items: Sequence[T]
    number: int
    page_count: int


def select_page[T](items: Sequence[T], page_size: int, *, from_end: bool = False) -> Page[T]:
    """Return the page that the query parameter `page` selects, clamped to the valid range.

    The default is the first page, or the last if `from_end` is true.
    """
    page_count = max(math.ceil(len(items) / page_size), 1)
    requested_number = request.args.get("page", page_count if from_end else 1, type=int)
    number = min(max(requested_number, 1), page_count)
    return Page(items[(number - 1) * page_size : number * page_size], number, page_count)
