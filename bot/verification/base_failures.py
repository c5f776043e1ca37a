"""Separates the failures that a change introduced from those that its base has too."""

from msgspec import Struct

from bot.verification.outcomes import CheckOutcome
from bot.verification.results import TestNames, summarize_names


class FailureComparison(Struct, frozen=True):
    """The failing tests of a check that fails on both a change and its base.

    `is_inherited` means that the change has added no failure.
    """

    is_inherited: bool
    new_tests: TestNames = TestNames()
    inherited_tests: TestNames = TestNames()


def compare_failures(current: CheckOutcome, base: CheckOutcome) -> FailureComparison:
    new_names = current.failed_names - base.failed_names
    inherited_names = current.failed_names & base.failed_names
    # A check that fails before its tests start, as on a compiler error, has a failure of its own.
    has_stopped_earlier = bool(base.failed_names and not current.failed_names)
    return FailureComparison(
        not (new_names or has_stopped_earlier),
        summarize_names(new_names),
        summarize_names(inherited_names),
    )
