"""`pet demo`: the whole road, on the breast-cancer table that scikit-learn ships."""

import json
import os
import shlex
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from pet.errors import PetError
from pet_cli.commands.demo_loop import show_loop
from pet_cli.commands.serve import DEFAULT_PORT, chosen_port
from pet_cli.commands.train import run_job
from pet_cli.console import say, stored_metrics, tell

if TYPE_CHECKING:
    from registry.artifact import LoadedVersion

NAME = "breast-cancer-demo"
HOST = "127.0.0.1"
COSTS = {"biopsy": {"malignant": 1, "benign": 1}, "discharge": {"malignant": 20, "benign": 0}}
EXAMPLE_ROWS = [13, 19]


def _table() -> Any:
    """The ten mean measurements, so that a request fits on a line or two."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    table = data.data.filter(like="mean ").rename(columns=lambda name: name.removeprefix("mean "))
    return table.assign(diagnosis=data.target_names[data.target])


def _champion(table: Any) -> "LoadedVersion":
    from pet.training.table import Roles
    from registry.errors import NotFoundError
    from registry.loading import load_ref
    from registry.promotion import promote
    from registry.store import Store
    from registry.train import Job

    store = Store(create=True)
    try:
        loaded = load_ref(store, NAME)
        say(f"{loaded.version} is the champion from an earlier run.")
    except NotFoundError:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "breast-cancer.csv"
            table.drop(EXAMPLE_ROWS).sample(frac=1, random_state=0).to_csv(file, index=False)
            version = run_job(Job(file, NAME, Roles("diagnosis"))).version
        promote(NAME, version.number)
        say(f"Registered {version}, and made it the champion.")
        loaded = load_ref(store, NAME)
    return loaded


def _tell_decision(loaded: "LoadedVersion", row: dict[str, Any]) -> None:
    asked: dict[str, Any] = {"evidence": True, "reasons": {"class": "malignant"}}
    [result] = loaded.model.decide([row], COSTS, **asked).records()
    evidence = result["evidence"]
    chance = result["probabilities"]["malignant"]
    low, high = evidence["plausible_range"]["malignant"]
    costs = ", ".join(f"{name} {cost:.2f}" for name, cost in result["expected_costs"].items())
    reasons = ", ".join(
        "{feature} = {value:g} ({contribution:+.2f})".format(**reason)
        for reason in result["reasons"]["features"]
    )
    tell(
        "\nA decision for an unseen row, where a missed tumour costs as much as 20 biopsies:\n"
        f"  P(malignant)  {chance:.1%}, plausibly {low:.1%} to {high:.1%}\n"
        f"  evidence      leaves of {evidence['support']:.0f} training rows on average\n"
        f"  reasons       {reasons}\n"
        f"  action        {result['action']} (expected costs: {costs}), "
        f"{'the same' if evidence['action_is_stable'] else 'not the same'} across that range"
    )


def _tell_requests(port: int, rows: list[dict[str, Any]]) -> None:
    key = ' -H "Authorization: Bearer ${PET_API_KEYS%%,*}"' * bool(os.environ.get("PET_API_KEYS"))
    curl = f"curl -s{key} http://{HOST}:{port}/v1/models/{NAME}"
    bodies = {
        "score": {"rows": rows[:1]},
        "rank": {"rows": rows, "class": "malignant"},
        "leaves": {"rows": rows[:1]},
        "decide": {"rows": rows[:1], "costs": COSTS, "evidence": True},
    }
    tell(f"\nTry these in another terminal (Ctrl-C here stops the service):\n\n{curl}")
    for route, body in bodies.items():
        data = shlex.quote(json.dumps(body))
        tell(f"\n{curl}/{route} -H 'Content-Type: application/json' -d {data}")
    tell(f"\nThe model's report is at http://{HOST}:{port}/v1/models/{NAME}/report\n")


def demo(
    context: Context,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="Default: PET_PORT, or 8000 if free.")
    ] = None,
    loop: Annotated[bool, Option(help="First show logging, monitoring and a canary.")] = True,
) -> None:
    """Show a model's life after promotion, then serve an example and print requests to try."""
    from service.server import free_port, run

    port = chosen_port(port)
    if loop:
        show_loop(context.find_root().command)
        tell("\n# Now a real table, to serve.")
    table = _table()
    loaded = _champion(table)
    rows = table.drop(columns="diagnosis").loc[EXAMPLE_ROWS].to_dict("records")
    tell(stored_metrics(loaded))
    _tell_decision(loaded, rows[0])
    try:
        port = free_port(HOST, DEFAULT_PORT if port is None else port)
    except PetError:
        if port is not None:
            raise
        port = free_port(HOST, 0)
    with suppress(KeyboardInterrupt):
        run(HOST, port, when_listening=lambda: _tell_requests(port, rows))
