"""newslm's exception type."""

from newslm.utils.logging import escape_controls


class NewslmError(Exception):
    """An error that the caller can correct. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return escape_controls(super().__str__())
