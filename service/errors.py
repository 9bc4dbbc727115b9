"""Failures that belong to the service."""

from pet.errors import LimitError, ModelFileError, PetError
from registry.errors import NotFoundError, UnavailableError


class NotReadyError(PetError):
    """The request cannot be answered now, and may be sent again."""


class CallerLeftError(PetError):
    """Nobody waits for the reply any more."""


class NoKeyError(PetError):
    """The request has no valid key."""


class ForbiddenError(PetError):
    """The caller lacks a right."""


class TooOftenError(PetError):
    """The caller is past its key's rate, and may try again in `seconds`."""

    def __init__(self, detail: str, seconds: int) -> None:
        super().__init__(detail)
        self.seconds = seconds


class HttpError(PetError):
    """A fault in the use of HTTP itself."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


OVERLOADED = "the service is overloaded; try again shortly"
_STATUSES = {
    400: CallerLeftError,
    401: NoKeyError,
    403: ForbiddenError,
    404: NotFoundError,
    413: LimitError,
    429: TooOftenError,
    503: NotReadyError | UnavailableError | ModelFileError,
    422: PetError,
}


def status_of(error: PetError) -> int:
    """A failure's status in HTTP, which the log and the metrics use for every transport."""
    if isinstance(error, HttpError):
        return error.status
    return next(status for status, kind in _STATUSES.items() if isinstance(error, kind))
