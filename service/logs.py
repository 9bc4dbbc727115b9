"""One JSON object a line, on standard error. No line holds a key, a password or a row's value."""

import logging
import os
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson

from registry.errors import redacted


def log(event: str, level: str = "info", **fields: Any) -> None:
    entry = {"time": datetime.now(UTC), "level": level, "event": event, **fields}
    with suppress(OSError):  # a full disk or closed pipe must not fail requests
        os.write(2, orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))


def trace(error: BaseException) -> list[str]:
    """Where it happened, without its message, which may quote a row."""
    frames = traceback.extract_tb(error.__traceback__)
    return [*(f"{f.filename}:{f.lineno} in {f.name}" for f in frames), type(error).__name__]


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        extra = {"trace": trace(error)} if error else {}
        message = redacted(record.getMessage()).encode(errors="replace").decode()
        log(record.name, record.levelname.lower(), message=message, **extra)


def capture_libraries() -> None:
    logging.basicConfig(handlers=[_Handler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("mlflow").handlers = [_Handler()]
