"""`pet serve` and `pet key`."""

import os
from contextlib import suppress
from typing import Annotated

from typer import Argument, BadParameter, Option

from pet.errors import PetError
from pet.report.text import table
from pet_cli.console import say, tell
from pet_cli.options import ColumnList, names

DEFAULT_PORT = 8000
LOCAL_HOST = "127.0.0.1"

Port = Annotated[int | None, Option(min=0, max=65535)]


def chosen_port(given: int | None, variable: str = "PET_PORT") -> int | None:
    """The port from its option or else its variable, if either names one."""
    text = os.environ.get(variable, "").strip()
    # Kubernetes sets PET_PORT=tcp://address:port in every pod once a Service is named `pet`.
    if given is not None or not text or text.startswith(("tcp://", "udp://", "sctp://")):
        return given
    with suppress(ValueError):
        if 0 <= int(text) <= 65535:
            return int(text)
    raise BadParameter(f"{text!r} is not a number from 0 to 65535.", param_hint=variable)


def serve(
    host: Annotated[str, Option(envvar="PET_HOST")] = LOCAL_HOST,
    port: Port = None,
    grpc_port: Port = None,
    workers: Annotated[int, Option(min=1, max=256, envvar="PET_WORKERS")] = 1,
    no_auth: bool = False,
) -> None:
    """Serve every registered model over HTTP.

    Args:
        host: Where to listen.
        port: Default: PET_PORT, or 8000. 0: any free.
        grpc_port: Serve gRPC too, on this port. Default: PET_GRPC_PORT, or none.
        workers: Processes.
        no_auth: Serve beyond this machine without keys.
    """
    from service.server import run

    port = chosen_port(port)
    grpc_port = chosen_port(grpc_port, "PET_GRPC_PORT")
    with suppress(KeyboardInterrupt):  # raised after the requests in flight have finished
        run(host, DEFAULT_PORT if port is None else port, workers, no_auth, grpc_port=grpc_port)


def key(
    name: Annotated[str | None, Argument()] = None,
    models: ColumnList = None,
    may: ColumnList = None,
    rate: float | None = None,
    revoke: bool = False,
) -> None:
    """Make, revoke or list the service's keys, in PET_KEYS_FILE.

    Args:
        name: The caller's name in logs and metrics. Without it, the keys are listed.
        models: The models that it may use, as in 'loans*'. Default: all.
        may: Any of score (the default), choose, describe and metrics.
        rate: The most requests a second, in each worker.
        revoke: End this key.
    """
    from service.keys import add_key, keys_file, read_keys, revoke_key

    path = keys_file()
    has_terms = models is not None or may is not None or rate is not None
    if name is None and (has_terms or revoke):
        raise PetError("give the key's name")
    if name is None:
        rows = [
            (k.name, ",".join(k.models), ",".join(k.may), k.rate or "") for k in read_keys(path)
        ]
        tell(table(("name", "models", "may", "rate"), rows))
    elif revoke:
        if has_terms:
            raise PetError("--revoke ends the whole key; give it alone")
        revoke_key(path, name)
        say(f"The key {name!r} is revoked.")
    else:
        rights = [right.lower() for right in names(["score"] if may is None else may)]
        secret, made = add_key(path, name, names(["*"] if models is None else models), rights, rate)
        print(secret)
        terms = f"{', '.join(made.may)} on the models {', '.join(made.models)}"
        say(f"The key {name!r} may {terms}. Keep it now: only its hash is stored.")
