"""The log: one JSON object a line, on standard error. It holds no key, password or row's value."""

import logging
import os
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson

from registry.errors import redacted

logger = logging.getLogger("service")


def _line(level: str, event: str, fields: dict[str, Any]) -> bytes:
    return orjson.dumps({"time": datetime.now(UTC), "level": level, "event": event, **fields})


def log(event: str, level: int = logging.INFO, **fields: Any) -> None:
    logger.log(level, event, extra={"fields": fields})


def log_request(fields: dict[str, Any]) -> None:
    """Write a line of the access log directly: a record and a handler would slow each request."""
    if logger.isEnabledFor(logging.INFO):
        try:  # noqa: SIM105  (`suppress` is slower)
            os.write(2, _line("info", "request", fields) + b"\n")
        except OSError:  # a full disk or closed pipe must not fail requests
            pass


def trace(error: BaseException) -> list[str]:
    """Where an error happened, without its message, which may quote a row."""
    frames = traceback.extract_tb(error.__traceback__)
    return [*(f"{f.filename}:{f.lineno} in {f.name}" for f in frames), type(error).__name__]


class JsonFormatter(logging.Formatter):
    """A record as one line. A library's record has its logger's name as the event."""

    def format(self, record: logging.LogRecord) -> str:
        event = record.msg
        fields = getattr(record, "fields", None)
        if record.name != logger.name or fields is None:
            message = redacted(record.getMessage()).encode(errors="replace").decode()
            event = record.name
            fields = {"message": message}
            if error := record.exc_info and record.exc_info[1]:
                fields["trace"] = trace(error)
        return _line(record.levelname.lower(), event, fields).decode()


def configure_logging(level: str) -> None:
    """Send every logger to standard error. Libraries stay at `warning` or above, since their
    lower levels may quote rows and credentials."""
    handler = logging.StreamHandler(open(2, "w", encoding="utf-8", closefd=False))  # noqa: SIM115
    handler.setFormatter(JsonFormatter())
    handler.setLevel(level.upper())
    logger.setLevel(level.upper())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("mlflow").handlers = [handler]
    for name in "opentelemetry.trace.span", "opentelemetry.baggage.propagation":
        logging.getLogger(name).setLevel(logging.ERROR)  # their warnings quote callers' headers
    logging.raiseExceptions = False  # its report of a failed write would quote the record
