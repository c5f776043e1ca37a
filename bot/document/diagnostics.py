"""Errors and warnings about a file, formatted like compiler diagnostics."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
lazy from difflib import get_close_matches

from msgspec import Struct

from bot.document.value import DocumentValue
from bot.errors import InputError

MAX_DIAGNOSTICS = 50
MAX_QUOTED_CHARS = 80

# An unknown name, and the valid names from which to suggest a correction.
type Misspelling = tuple[str, Iterable[str]]


class Diagnostic(Struct, frozen=True, order=True):
    file: str
    line: int
    message: str
    is_warning: bool = False

    def __str__(self) -> str:
        label = "warning: " if self.is_warning else ""
        return escape_unprintable(f"{self.file}:{self.line}: {label}{self.message}")


class InvalidDocumentError(InputError):
    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = list(diagnostics)


def build_document_error(location: DocumentValue, message: str) -> InvalidDocumentError:
    """Return the exception for an error at `location` that prevents further parsing."""
    return InvalidDocumentError([Diagnostic(location.file, location.line, message)])


class DiagnosticCollector:
    """Collects up to `MAX_DIAGNOSTICS` errors and as many warnings, without duplicates."""

    def __init__(self) -> None:
        self._diagnostics: set[Diagnostic] = set()
        self._counts = {False: 0, True: 0}

    def add_error(
        self, location: DocumentValue, message: str, misspelling: Misspelling | None = None
    ) -> None:
        self.add_diagnostic(location, message, misspelling, is_warning=False)

    def add_warning(
        self, location: DocumentValue, message: str, misspelling: Misspelling | None = None
    ) -> None:
        self.add_diagnostic(location, message, misspelling, is_warning=True)

    def add_diagnostic(
        self,
        location: DocumentValue,
        message: str,
        misspelling: Misspelling | None,
        *,
        is_warning: bool,
    ) -> None:
        if not self.is_full(is_warning=is_warning):
            self._counts[is_warning] += 1
            hint = format_suggestion(*misspelling) if misspelling else ""
            self._diagnostics.add(
                Diagnostic(location.file, location.line, message + hint, is_warning)
            )
            if self.is_full(is_warning=is_warning):
                note = f"there may be more {'warnings' if is_warning else 'errors'} than are listed"
                self._diagnostics.add(
                    Diagnostic(location.file, location.line, note, is_warning=True)
                )

    def is_full(self, *, is_warning: bool) -> bool:
        return self._counts[is_warning] >= MAX_DIAGNOSTICS

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Suppress an `InvalidDocumentError` raised in the block, and collect its diagnostics."""
        try:
            yield
        except InvalidDocumentError as error:
            for diagnostic in error.diagnostics:
                self.add_diagnostic(
                    DocumentValue(diagnostic.file, diagnostic.line),
                    diagnostic.message,
                    None,
                    is_warning=diagnostic.is_warning,
                )

    def list_diagnostics(self) -> list[Diagnostic]:
        return sorted(self._diagnostics)

    def raise_if_errors(self) -> None:
        """Raise `InvalidDocumentError` if any error was collected.

        The exception includes the warnings, because an unknown key often explains a missing one.
        """
        if not all(diagnostic.is_warning for diagnostic in self._diagnostics):
            raise InvalidDocumentError(self.list_diagnostics())


def find_closest_match(word: str, candidates: Iterable[str]) -> str | None:
    candidates_by_lowercase = {name.lower(): name for name in candidates}
    matches = get_close_matches(word[:MAX_QUOTED_CHARS].lower(), candidates_by_lowercase, n=1)
    return candidates_by_lowercase[matches[0]] if matches else None


def format_suggestion(word: str, candidates: Iterable[str]) -> str:
    """Return a "did you mean" message suffix, or "" if no candidate is similar to `word`."""
    closest_match = find_closest_match(word, candidates)
    return f"; did you mean {quote_text(closest_match)}?" if closest_match else ""


def quote_text(text: str) -> str:
    ellipsis = "…" if len(text) > MAX_QUOTED_CHARS else ""
    return f"'{escape_unprintable(text[:MAX_QUOTED_CHARS])}{ellipsis}'"


def escape_unprintable(text: str) -> str:
    """Escape line breaks and terminal control characters in `text`."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
