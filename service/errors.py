"""Failures that belong to the service. Each transport gives them its own status."""

from pet.errors import PetError


class NotReadyError(PetError):
    """The request cannot be answered now, and may be sent again."""


class CallerLeftError(PetError):
    """Nobody waits for the reply any more."""


class HttpError(PetError):
    """A fault in the use of HTTP itself."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


OVERLOADED = "the service is overloaded; try again shortly"
