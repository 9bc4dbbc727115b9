"""`pet canary`."""

from typing import Annotated

from typer import Argument, Option

import registry
from pet.errors import PetError
from pet_cli import options as shared
from pet_cli.commands.promote import AllowBreaking, Reason, percent
from pet_cli.console import tell, tell_json


def canary(
    name: shared.Name,
    version: Annotated[
        str | None, Argument(help="The version's number, or an alias of it.")
    ] = None,
    share: Annotated[str | None, Option(help="Its part of the requests, as in 5%.")] = None,
    stop: Annotated[bool, Option("--stop", help="Send all requests to the champion.")] = False,
    allow_breaking: AllowBreaking = False,
    reason: Reason = None,
    as_json: shared.AsJson = False,
) -> None:
    """Give a version a share of the champion's requests."""
    if stop and version is None and share is None:
        move = registry.stop_canary(name, reason=reason)
        words = f"{name} has no canary."
        if move:
            words = f"{name} version {move.version} is no longer the canary."
    elif not stop and version is not None and share is not None:
        move = registry.canary(
            name, version, share=share, allow_breaking=allow_breaking, reason=reason
        )
        words = (
            f"{name} version {move.version} is now the canary, with "
            f"{percent(move.evidence['share'])} of the requests. The champion is version "
            f"{move.previous}."
        )
    else:
        raise PetError("give either a VERSION with --share, as in --share 5%, or --stop alone")
    if as_json:
        tell_json({"name": name, "changed": move is not None} | (move.to_dict() if move else {}))
    else:
        tell(words)
