"""Failures that belong to the service, each with its HTTP status."""

from pet.errors import PetError


class HttpError(PetError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def overloaded() -> HttpError:
    return HttpError(503, "the service is overloaded; try again shortly")
