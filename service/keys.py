"""The file of named keys, which holds their hashes and rights. See docs/reference/formats.md."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal

from filelock import FileLock
from pydantic import Field

from pet.atomic import whole_file
from pet.errors import PetError, listed, quoted
from pet.json_text import parse_json
from pet.validation import Checked, validated

VARIABLE = "PET_KEYS_FILE"
Right = Literal["score", "choose", "describe", "metrics"]
Pattern = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.*?-]{1,100}$")]


class NamedKey(Checked):
    """What a key may do. `models` are names, in which * stands for any letters and ? for one."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,59}$")]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    models: Annotated[list[Pattern], Field(min_length=1)]
    may: Annotated[list[Right], Field(min_length=1)]
    rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None  # requests a second


class _KeysFile(Checked):
    format: Literal[1] = 1
    keys: list[NamedKey]


def hashed(key: bytes) -> str:
    """A key is 256 random bits, so it needs no salt or slow hash."""
    return sha256(key).hexdigest()


def read_keys(path: Path) -> list[NamedKey]:
    """The file's keys; none if it is empty. One that is absent or damaged raises `PetError`."""
    try:
        if not (text := path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()):
            return []
        keys = validated(_KeysFile, parse_json(text), "field").keys
    except OSError as error:
        raise PetError(f"the keys file {path} cannot be read: {error.strerror}") from None
    except PetError as error:
        raise PetError(f"the keys file {path} is damaged: {error}") from None
    for field in "name", "sha256":
        if len({getattr(key, field) for key in keys}) < len(keys):
            raise PetError(f"the keys file {path} is damaged: two keys have one {field}")
    return keys


def keys_file() -> Path:
    if not (given := os.environ.get(VARIABLE)):
        raise PetError(f"set {VARIABLE} to the file that holds the keys, here and for `pet serve`")
    return Path(given).expanduser()


@contextmanager
def _editing(path: Path) -> Iterator[dict[str, NamedKey]]:
    """The keys by name, which are written back unless there is an error."""
    with FileLock(f"{path}.lock"):
        keys = {key.name: key for key in read_keys(path)} if path.exists() else {}
        yield keys
        text = _KeysFile(keys=list(keys.values())).model_dump_json(indent=1, exclude_none=True)
        with whole_file(path) as file:
            file.write(text.encode())


def add_key(
    path: Path, name: str, models: Sequence[str], may: Sequence[str], rate: float | None = None
) -> tuple[str, NamedKey]:
    """Make a key, and store its hash. Returns the key itself, which is kept nowhere."""
    secret = f"pet_{secrets.token_urlsafe(32)}"
    fields: dict[str, Any] = {"name": name, "models": models, "may": may, "rate": rate}
    key = validated(NamedKey, fields | {"sha256": hashed(secret.encode())})
    if set(key.may) - {"metrics"} == {"choose"}:
        raise PetError("'choose' only widens 'score' or 'describe'; give one of them too")
    with _editing(path) as keys:
        if keys.setdefault(name, key) is not key:
            raise PetError(f"there is a key named {quoted(name)}; revoke it, or use another name")
    return secret, key


def revoke_key(path: Path, name: str) -> None:
    with _editing(path) as keys:
        if keys.pop(name, None) is None:
            raise PetError(
                f"there is no key named {quoted(name)}; there are {listed(keys) or 'none'}"
            )
