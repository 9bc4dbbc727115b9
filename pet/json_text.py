"""Reading JSON strictly."""

from typing import Any

import jiter

from pet.errors import PetError


def parse_json(text: bytes) -> Any:
    """The value of a JSON text.

    NaN is allowed, as a missing value; a repeated key is not.
    """
    try:
        return jiter.from_json(text, catch_duplicate_keys=True)
    except ValueError as error:
        raise PetError(f"not valid JSON: {str(error)[:200]}") from None
