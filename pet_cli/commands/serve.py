"""`pet serve`."""

from contextlib import suppress
from typing import Annotated

from typer import Option


def serve(
    host: Annotated[str, Option(envvar="PET_HOST", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, envvar="PET_PORT", help="0: any free.")] = 8000,
    workers: Annotated[int, Option(min=1, max=256, envvar="PET_WORKERS", help="Processes.")] = 1,
    no_auth: Annotated[
        bool, Option("--no-auth", help="Serve beyond this machine without PET_API_KEYS.")
    ] = False,
) -> None:
    """Serve every registered model over HTTP."""
    from service.server import run

    with suppress(KeyboardInterrupt):  # raised after the requests in flight have finished
        run(host, port, workers, no_auth)
