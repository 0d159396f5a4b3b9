"""Exceptions that are shown to the user without a traceback."""


class PassdownError(Exception):
    """An error that the user can fix. The message gives the cause and the fix."""


class TranscriptError(PassdownError):
    """A transcript is missing, or has no records that a parser recognizes."""


class DocumentError(PassdownError):
    """A Markdown file cannot be parsed safely, so it is not modified."""


class ChangedOnDiskError(PassdownError):
    """A file changed between being read and being replaced."""


class VaultUnavailableError(PassdownError):
    """The vault is not mounted. Jobs that need it stay queued."""


class GitError(PassdownError):
    """A git command failed. The message is git's error output."""


class RepositoryUnavailableError(PassdownError):
    """Git cannot start, is too old, or refuses the repository. Work that needs it waits."""


class ModelError(PassdownError):
    """The model gave no usable answer, so nothing was changed. It still used `tokens`."""

    def __init__(self, message: str, tokens: int = 0) -> None:
        super().__init__(message)
        self.tokens = tokens


class ModelUnavailableError(ModelError):
    """No call can succeed for now, whichever session it sends. Queued notes stay queued."""


class NotLoggedInError(ModelUnavailableError):
    """A client is installed, but is not logged in."""


class UsageLimitError(ModelUnavailableError):
    """The account's usage limit, or `crystallize.daily_cap`, is reached."""
