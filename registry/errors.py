"""The registry's failures, and keeping its passwords out of them."""

import os
import re

from pet.errors import PetError

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|(?<=[?&;]password=)[^&\s]+", re.IGNORECASE)
_SECRETS = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")


class NotFoundError(PetError):
    """No such model, alias or version, or it is not a PET model."""


class UnavailableError(PetError):
    """The store did not answer, or refused."""


class ThrottledError(UnavailableError):
    """The store asks for fewer requests."""


def redacted(text: object) -> str:
    text = str(text)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        # A password with a slash in it would slip past the general pattern.
        if found := re.search(r"://(.+)@", os.environ.get(name, "")):
            text = text.replace(f"{found[1]}@", "")
    for secret in filter(None, map(os.environ.get, _SECRETS)):
        text = text.replace(secret, "***")
    return _CREDENTIALS.sub("", text)
