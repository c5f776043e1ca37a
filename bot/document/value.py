"""A parsed value with its source location and source text."""

from typing import Any

from msgspec import Struct


class DocumentValue(Struct):
    """A value in a YAML or JSON file.

    Looking up a missing key returns an absent (falsy) value, so that an invalid document can still
    be traversed.
    """

    file: str
    line: int
    content: dict[str, DocumentValue] | list[DocumentValue] | str | float | bool | None = None
    # A scalar's original text: `1.10` is the number 1.1, but the text "1.10".
    source_text: str = ""
    key_line: int | None = None
    is_literal_block: bool = False

    def __getitem__(self, key: str) -> DocumentValue:
        return self.entries.get(key, DocumentValue(self.file, self.line))

    def __bool__(self) -> bool:
        return self.content is not None

    @property
    def entries(self) -> dict[str, DocumentValue]:
        return self.content if isinstance(self.content, dict) else {}

    @property
    def elements(self) -> list[DocumentValue]:
        """The values of a list that are not absent. Any other value is a one-element list."""
        values = self.content if isinstance(self.content, list) else [self]
        return [value for value in values if value]

    @property
    def text(self) -> str:
        return self.source_text if self else ""

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(value.text for value in self.elements)

    @property
    def key_location(self) -> DocumentValue:
        """The location of this value's mapping key."""
        return DocumentValue(self.file, self.key_line or self.line)

    def locate_offset(self, offset: int) -> DocumentValue:
        """Return the location of the character at `offset`, which is exact in a literal block."""
        line_offset = 1 + self.source_text.count("\n", 0, offset) if self.is_literal_block else 0
        return DocumentValue(self.file, self.line + line_offset)

    def to_builtins(self) -> Any:
        if isinstance(self.content, dict):
            return {key: value.to_builtins() for key, value in self.content.items()}
        if isinstance(self.content, list):
            return [value.to_builtins() for value in self.content]
        return self.content

    def get_or_default[T](self, default: T) -> T:
        """Return the schema-validated content as built-in types, or `default` if it is absent."""
        data: T = self.to_builtins() if self else default
        return data
