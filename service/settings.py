"""The service's settings, read from the environment as PET_<NAME>. See docs/reference/http.md."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from pet.errors import PetError

GRACE_SECONDS = 60  # for the requests in progress, when the service is told to stop
IDLE_SECONDS = 75  # of a connection: above load balancers' usual 60, so that they close first


def _split(given: object) -> object:
    return [*filter(None, map(str.strip, given.split(",")))] if isinstance(given, str) else given


def _prefix(path: str) -> str:
    if not re.fullmatch(r"[\w./~-]*", path, re.ASCII):
        raise ValueError("give a path such as /pet, of letters, digits and the marks . / ~ _ -")
    return f"/{path.strip('/')}".rstrip("/")


LogLevel = Literal["debug", "info", "warning", "error", "critical"]
Texts = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PET_", env_ignore_empty=True, frozen=True)

    api_keys: Texts = Field(default=[], repr=False)
    keys_file: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    no_auth: bool = False
    allowed_hosts: Texts = []
    default_model: str | None = None
    root_path: Annotated[str, AfterValidator(_prefix)] = ""
    access_log: bool = True
    log_level: Annotated[LogLevel, BeforeValidator(str.lower)] = "info"
    decision_log: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    decision_log_required: bool = True

    max_body_bytes: PositiveInt = 128 * 2**20
    max_rows: PositiveInt = 1_000_000
    max_cells: PositiveInt = 20_000_000
    max_depth: int = Field(default=16, ge=5, le=100)
    max_reply_values: PositiveInt = 10_000_000
    max_leaves: PositiveInt = 1_000_000
    max_nodes: PositiveInt = 50_000_000
    max_nodes_per_row_and_tree: PositiveInt = 300
    max_queue: PositiveInt = 64
    max_large_queue: PositiveInt = 4
    max_connections: PositiveInt = 1000
    max_unread_bytes: PositiveInt = 256 * 2**20
    header_seconds: PositiveFloat = 10
    body_seconds: PositiveFloat = 60
    reply_seconds: PositiveFloat = 60

    poll_seconds: PositiveFloat = 1
    registry_seconds: PositiveInt = 5
    cache_dir: Path | None = None
    cache_models: PositiveInt = 64
    cache_bytes: PositiveInt = 4 * 2**30
    disk_bytes: PositiveInt = 8 * 2**30


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as failure:
        error = failure.errors()[0]
        raise PetError(f"PET_{str(error['loc'][0]).upper()}: {error['msg']}") from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
