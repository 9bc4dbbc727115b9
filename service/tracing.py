"""OpenTelemetry traces: one span for each request, in its caller's trace.

The standard OTEL_* variables turn them on, and only then is the SDK imported. The provider is not
the global one, which MLflow and the host program may be using.
"""

import os
import threading
import time
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import pet
from pet.errors import PetError, quoted, to_install

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

FLUSH_SECONDS = 3  # that a collector which is down may delay a shutdown
PROTOCOL = "http/protobuf"
# The fields of the access log that a span has, and their names there. No other may leave.
_ATTRIBUTES = {
    "method": "http.request.method",
    "route": "http.route",
    "status": "http.response.status_code",
    "request_id": "pet.request_id",
    "caller": "pet.caller",
    "model": "pet.model",
    "version": "pet.version",
    "rows": "pet.rows",
    "rejects": "pet.rejects",
}


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp_variable(name: str) -> str:
    return _variable(f"EXPORTER_OTLP_TRACES_{name}") or _variable(f"EXPORTER_OTLP_{name}")


def _exporter(name: str) -> "SpanExporter":
    if name == "console":
        from opentelemetry.sdk.trace.export import ConsoleSpanExporter

        return ConsoleSpanExporter(formatter=lambda span: span.to_json(indent=None) + "\n")
    if name != "otlp":
        raise PetError(f"OTEL_TRACES_EXPORTER must be otlp, console or none, not {quoted(name)}")
    if (protocol := _otlp_variable("PROTOCOL")) not in ("", PROTOCOL):
        raise PetError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be {PROTOCOL}, not {quoted(protocol)}")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()


class Tracing:
    """One worker's spans. A thread exports them in batches, and drops those that cannot be sent."""

    def __init__(self, exporters: Collection[str]) -> None:
        from opentelemetry import propagate, trace
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create({"service.version": pet.__version__})
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "petserve"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in list(map(_exporter, exporters)):
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("petserve", pet.__version__)
        self._extract = propagate.extract
        self._kind = trace.SpanKind.SERVER
        self._failed = trace.StatusCode.ERROR

    def record(self, headers: dict[bytes, bytes], fields: dict[str, Any], seconds: float) -> str:
        """Make the span of a request that has just ended, and return its trace's id."""
        now = time.time_ns()
        carrier = {name.decode("latin-1"): text.decode("latin-1") for name, text in headers.items()}
        span = self._tracer.start_span(
            f"{fields['method']} {fields['route']}",
            self._extract(carrier),
            self._kind,
            {name: fields[field] for field, name in _ATTRIBUTES.items() if field in fields},
            start_time=now - round(seconds * 1e9),
        )
        if fields["status"] >= 500:
            span.set_status(self._failed)
        span.end(now)
        return f"{span.get_span_context().trace_id:032x}"

    def close(self) -> None:
        """Export the spans that wait. The SDK by itself would try for 30 seconds."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(FLUSH_SECONDS)


def start_tracing() -> Tracing | None:
    """Tracing, if the environment names an exporter or an endpoint."""
    named = _variable("TRACES_EXPORTER") or ("otlp" if _otlp_variable("ENDPOINT") else "none")
    exporters = {name.strip() for name in named.split(",")} - {"none", ""}
    if not exporters or _variable("SDK_DISABLED") == "true":
        return None
    try:
        return Tracing(exporters)
    except ImportError:
        raise PetError(f"traces need OpenTelemetry's exporter; {to_install('traces')}") from None
    except ValueError as error:
        raise PetError(f"an OTEL_* variable is invalid: {error}") from None


def check_tracing() -> None:
    """Refuse variables that no worker could follow."""
    if tracing := start_tracing():
        tracing.close()
