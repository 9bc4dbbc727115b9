"""`pet serve`."""

import os
from contextlib import suppress
from typing import Annotated

from typer import BadParameter, Option

DEFAULT_PORT = 8000
LOCAL_HOST = "127.0.0.1"

Port = Annotated[int | None, Option(min=0, max=65535)]


def chosen_port(given: int | None) -> int | None:
    """The port from `--port` or else PET_PORT, if either names one."""
    text = os.environ.get("PET_PORT", "").strip()
    # Kubernetes sets PET_PORT=tcp://address:port in every pod once a Service is named `pet`.
    if given is not None or not text or text.startswith(("tcp://", "udp://", "sctp://")):
        return given
    with suppress(ValueError):
        if 0 <= int(text) <= 65535:
            return int(text)
    raise BadParameter(f"{text!r} is not a number from 0 to 65535.", param_hint="PET_PORT")


def serve(
    host: Annotated[str, Option(envvar="PET_HOST")] = LOCAL_HOST,
    port: Port = None,
    workers: Annotated[int, Option(min=1, max=256, envvar="PET_WORKERS")] = 1,
    no_auth: bool = False,
) -> None:
    """Serve every registered model over HTTP.

    Args:
        host: Where to listen.
        port: Default: PET_PORT, or 8000. 0: any free.
        workers: Processes.
        no_auth: Serve beyond this machine without PET_API_KEYS.
    """
    from service.server import run

    port = chosen_port(port)
    with suppress(KeyboardInterrupt):  # raised after the requests in flight have finished
        run(host, DEFAULT_PORT if port is None else port, workers, no_auth)
