"""Base exceptions, and the suspensions that stop a run until it resumes from its journal."""


class ProofbotError(Exception):
    """An operation failed. The message is shown to the user."""


class InputError(ProofbotError):
    """The user's input is invalid or missing. No cost was incurred."""


class MissingExtraError(InputError):
    def __init__(self, extra: str) -> None:
        super().__init__(
            f"This feature requires the extra proofbot[{extra}]. Reinstall Proofbot from its "
            f"clone, as '.[{extra}]'."
        )


class Suspension(Exception):
    """Unwinds `advance_run` without ending the run. The message says what it waits for."""

    # The Unix time of the next poll, if the run can resume without a user's action.
    resume_at: float | None = None


class PauseSuspension(Suspension):
    """The run resumes only after a user's action."""


class WaitSuspension(Suspension):
    """The run resumes after an external event, or at `resume_at`."""

    resume_at: float

    def __init__(self, reason: str, resume_at: float) -> None:
        super().__init__(reason)
        self.resume_at = resume_at
