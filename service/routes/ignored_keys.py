"""Keys that mean nothing here. MLflow's and KServe's servers ignore them, so our routes do too."""

from collections.abc import Iterable
from typing import Any

from pet.errors import listed

OPTIONS = ("priors", "strict")


def sift(parameters: dict[str, Any], strays: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
    """The options among a request's parameters, and a warning on the rest and on the `strays`.

    Without the warning, a misspelt `priors` would pass for one that was applied.
    """
    options = {name: parameters[name] for name in OPTIONS if name in parameters}
    ignored = sorted({*strays, *(parameters.keys() - options.keys())})
    if not ignored:
        return options, []
    return options, [f"ignored {listed(ignored)}: the request's parameters take {listed(OPTIONS)}"]
